/*
 * Takes batches from a queue and gives them to its sink. A failure is tried again after a growing
 * pause. A refused batch is sent again one interval at a time, to find the one at fault.
 */
#include "fleet/sinks/delivery.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/lock.h"

#define FIRST_PAUSE_NS (500 * KT_NS_PER_MS)
#define LONGEST_PAUSE_NS (60 * KT_NS_PER_SECOND)
/* Of compressed files. It bounds the memory that catching up takes. */
#define MAX_BATCH_BYTES (1 << 20)

struct kt_delivery {
    struct kt_delivery_options options;
    const struct kt_sink *sink;
    void *state;
    struct kt_store *store;
    struct kt_http *http;
    pthread_t thread;
    bool started;
    _Atomic uint64_t failures, unknown;

    pthread_mutex_t mutex; /* guards the next two */
    pthread_cond_t changed;
    bool finishing;
    uint64_t deadline_ns;

    /* The thread's own. */
    struct kt_interval batch[KT_MAX_BATCH];
    size_t wanted;     /* intervals that make a batch worth sending now */
    uint64_t suspects; /* up to this sequence number, intervals go one by one */
    unsigned failures_in_a_row;
    uint64_t resume_ns;     /* our own backoff */
    uint64_t not_before_ns; /* the server's Retry-After */
};

KT_DEFINE_CLEANUP(struct kt_delivery, kt_delivery_free)

uint64_t kt_backoff_ns(unsigned failures, uint32_t random)
{
    const uint64_t most = KT_MIN(FIRST_PAUSE_NS << KT_MIN(failures - 1, 16), LONGEST_PAUSE_NS);

    return most - (uint64_t)((double)most / 2 * random / UINT32_MAX);
}

static size_t fit_batch(const struct kt_delivery *delivery, size_t count)
{
    uint64_t bytes = kt_interval_bytes(&delivery->batch[0]);
    size_t fitted = 1;

    while (delivery->batch[0].sequence > delivery->suspects && fitted < count &&
           (bytes += kt_interval_bytes(&delivery->batch[fitted])) <= MAX_BATCH_BYTES)
        fitted++;
    return fitted;
}

/* Sleeps until there is a batch to send, and returns its size; 0 when the work is over. */
static size_t await_batch(struct kt_delivery *delivery, bool *last_chance)
{
    const size_t limit = KT_MIN(delivery->sink->max_batch, KT_MAX_BATCH);
    size_t count;

    pthread_mutex_lock(&delivery->mutex);
    for (;;) {
        const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);
        const uint64_t ready = delivery->finishing ? delivery->not_before_ns : delivery->resume_ns;
        const struct timespec until = {(time_t)(ready / KT_NS_PER_SECOND),
                                       (long)(ready % KT_NS_PER_SECOND)};
        count = kt_store_peek(delivery->store, delivery->options.sink, delivery->batch, limit);
        if (delivery->finishing && (!count || KT_MAX(now, ready) >= delivery->deadline_ns)) {
            count = 0;
            break;
        }
        if (now < ready)
            pthread_cond_clockwait(&delivery->changed, &delivery->mutex, CLOCK_MONOTONIC, &until);
        else if (count < KT_MIN(delivery->wanted, limit) && !delivery->finishing)
            pthread_cond_wait(&delivery->changed, &delivery->mutex);
        else
            break;
    }
    *last_chance = delivery->finishing;
    pthread_mutex_unlock(&delivery->mutex);
    return count;
}

static void back_off(struct kt_delivery *delivery, const struct kt_error *cause)
{
    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);
    const uint64_t asked = kt_http_retry_after_ns(delivery->http);
    const unsigned failures = ++delivery->failures_in_a_row;

    delivery->failures++;
    delivery->not_before_ns = now + asked;
    delivery->resume_ns = now + asked + kt_backoff_ns(failures, arc4random());
    /* Speaks at each power of two, so that a long outage does not fill the log. */
    if (!(failures & (failures - 1)))
        kt_notice(&delivery->options.notices, "%s; the data waits in the store", cause->message);
}

static int settle(struct kt_delivery *delivery, size_t count, enum kt_outcome outcome,
                  struct kt_error *err)
{
    const int sink = delivery->options.sink;
    const struct kt_interval *last = &delivery->batch[count - 1];

    if (delivery->failures_in_a_row && outcome == KT_DONE)
        kt_notice(&delivery->options.notices, "%s takes data again", delivery->sink->url.name);
    delivery->failures_in_a_row = 0;
    if (outcome == KT_DONE)
        return kt_store_mark_sent(delivery->store, sink, last, err);
    if (count > 1) {
        delivery->suspects = last->sequence;
        return 0;
    }
    kt_notice(&delivery->options.notices, "interval %llu is set aside in refused-%s: %s",
              (unsigned long long)last->sequence, delivery->sink->url.name, err->message);
    return kt_store_set_aside(delivery->store, sink, last, err);
}

static enum kt_urgency urgency_of(void *context)
{
    struct kt_delivery *delivery = context;
    const struct kt_store_stats stats = kt_store_stats(delivery->store);
    KT_LOCK(&delivery->mutex);

    if (delivery->finishing)
        return KT_URGENCY_STOPPING;
    return stats.queues[delivery->options.sink].waiting >= delivery->wanted ? KT_URGENCY_BATCH
                                                                            : KT_URGENCY_NONE;
}

static void tend(struct kt_delivery *delivery)
{
    const struct kt_pause pause = {&delivery->options.endpoint, kt_store_folder(delivery->store),
                                   &delivery->options.notices, urgency_of, delivery};

    if (delivery->sink->tend && urgency_of(delivery) != KT_URGENCY_STOPPING)
        delivery->sink->tend(delivery->state, delivery->http, &pause);
}

static void *deliver(void *context)
{
    struct kt_delivery *delivery = context;
    struct kt_error err;
    bool last_chance;

    for (size_t waiting; (waiting = await_batch(delivery, &last_chance));) {
        const struct kt_batch batch = {kt_store_folder(delivery->store), delivery->batch,
                                       fit_batch(delivery, waiting),     delivery->store,
                                       delivery->options.sink,           &delivery->unknown,
                                       &delivery->options.notices};
        const enum kt_outcome outcome =
            delivery->sink->send(delivery->state, delivery->http, &batch, &err);
        if (outcome == KT_TRY_AGAIN)
            back_off(delivery, &err);
        else if (settle(delivery, batch.count, outcome, &err))
            kt_notice(&delivery->options.notices, "%s", err.message);
        if (outcome == KT_TRY_AGAIN && last_chance)
            break;
        const bool caught_up = outcome == KT_DONE && batch.count == waiting;
        delivery->wanted = caught_up ? delivery->options.batch : 1;
        if (caught_up)
            tend(delivery);
    }
    return NULL;
}

int kt_delivery_start(struct kt_store *store, const struct kt_delivery_options *options,
                      struct kt_delivery **delivery, struct kt_error *err)
{
    KT_CLEANUP(kt_delivery_freep) struct kt_delivery *made = malloc(sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    /* The first interval goes alone, so that a wrong setting shows at once. */
    *made = (struct kt_delivery){.options = *options,
                                 .sink = kt_sinks[options->sink],
                                 .state = calloc(1, kt_sinks[options->sink]->state_size),
                                 .store = store,
                                 .mutex = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER,
                                 .wanted = 1};
    if (!made->state)
        return kt_fail_memory(err);
    if (kt_http_open(made->sink, &options->endpoint, &made->http, err))
        return -1;
    const int cause = kt_thread_start(&made->thread, deliver, made);
    if (cause)
        return kt_fail_errno(err, cause, "cannot start a thread");
    made->started = true;
    pthread_setname_np(made->thread, made->sink->url.name);
    *delivery = KT_TAKE(made);
    return 0;
}

void kt_delivery_wake(struct kt_delivery *delivery)
{
    pthread_mutex_lock(&delivery->mutex);
    pthread_cond_signal(&delivery->changed);
    pthread_mutex_unlock(&delivery->mutex);
}

void kt_delivery_finish(struct kt_delivery *delivery, uint64_t deadline_ns)
{
    pthread_mutex_lock(&delivery->mutex);
    if (!delivery->finishing) {
        delivery->finishing = true;
        delivery->deadline_ns = deadline_ns;
        kt_http_set_deadline(delivery->http, deadline_ns);
        pthread_cond_signal(&delivery->changed);
    }
    pthread_mutex_unlock(&delivery->mutex);
}

void kt_delivery_free(struct kt_delivery *delivery)
{
    if (!delivery)
        return;
    if (delivery->started) {
        kt_delivery_finish(delivery, 0);
        pthread_join(delivery->thread, NULL);
    }
    if (delivery->state && delivery->sink->release)
        delivery->sink->release(delivery->state);
    free(delivery->state);
    kt_http_free(delivery->http);
    free(delivery);
}

struct kt_delivery_stats kt_delivery_stats(const struct kt_delivery *delivery)
{
    return (struct kt_delivery_stats){delivery->failures, delivery->unknown,
                                      kt_http_bytes_sent(delivery->http)};
}
