/* The thread that moves jobs from the queue through the lanes, and watches the time. */
#include "collect/read/readers.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/lock.h"
#include "collect/read/queue.h"

/* How long a job may hold up others. A file is best opened while its process lives. */
#define OPENER_PATIENCE_NS (300 * KT_NS_PER_MS)
#define PARSER_PATIENCE_NS KT_NS_PER_SECOND
#define SLOW_LANE_IDLE_NS (30 * KT_NS_PER_SECOND)
#define LAST_WAIT_NS (300 * KT_NS_PER_MS) /* for killed children, when the readers are freed */
#define WEIGHING_NS (45 * KT_NS_PER_SECOND)
#define NEVER UINT64_MAX
#define LANES (KT_READER_KINDS * KT_LANE_SPEEDS)

struct kt_readers {
    struct kt_readers_options options;
    pthread_mutex_t *lock;
    pthread_cond_t turned;
    pthread_t thread;
    int wake_fd;
    struct kt_nursery nursery;
    struct kt_lane lanes[LANES]; /* the two of each kind together */
    struct kt_queue queue;
    uint64_t bytes, weighed_ns;   /* the children's memory, and when it was read */
    struct kt_error *start_error; /* until the first children have been started */
    bool failed_to_start, woken, turning, closing;
};

bool kt_readers_mistrust(const struct kt_readers *readers, uint64_t tenant)
{
    return kt_queue_penalises(&readers->queue, tenant, KT_STALLED) ||
           kt_queue_penalises(&readers->queue, tenant, KT_OVERRAN);
}

void kt_readers_wake(struct kt_readers *readers)
{
    if (!readers->woken)
        eventfd_write(readers->wake_fd, 1);
    readers->woken = true;
}

bool kt_readers_submit(struct kt_readers *readers, const struct kt_job *job)
{
    struct kt_queued_job *queued = kt_queued_job_new(job, (struct kt_culprit){0});

    if (!queued)
        return false;
    job->subject->jobs++;
    kt_queue_add(&readers->queue, queued);
    kt_readers_wake(readers);
    return true;
}

static void close_for(struct kt_readers *readers, struct kt_culprit culprit, int *fds)
{
    const struct kt_job job = {.kind = KT_CLOSE, .fds = {fds[0], fds[1]}};
    struct kt_queued_job *queued = fds[0] < 0 ? NULL : kt_queued_job_new(&job, culprit);

    if (queued) {
        fds[0] = fds[1] = -1;
        kt_queue_add(&readers->queue, queued);
        kt_readers_wake(readers);
    }
    kt_close_descriptor(&fds[0]);
    kt_close_descriptor(&fds[1]);
}

void kt_readers_close(struct kt_readers *readers, const struct kt_subject *subject,
                      int fds[KT_PACKET_DESCRIPTORS])
{
    close_for(readers, (struct kt_culprit){subject->id, subject->tenant, subject->device}, fds);
}

void kt_readers_forget(struct kt_readers *readers, struct kt_subject *subject)
{
    const struct kt_culprit culprit = {subject->id, subject->tenant, subject->device};

    for (struct kt_queued_job **link = &readers->queue.first; subject->jobs && *link;) {
        if ((*link)->job.subject == subject)
            kt_queued_job_free(kt_queue_remove(&readers->queue, link));
        else
            link = &(*link)->next;
    }
    subject->jobs = 0;
    for (int i = 0; i < LANES; i++) {
        struct kt_lane *lane = &readers->lanes[i];
        if (lane->job && lane->job->job.subject == subject)
            lane->job->job.subject = NULL;
        if (kt_map_remove(&lane->subjects, subject->id) && kt_vec_push(&lane->unwanted, culprit))
            kt_readers_wake(readers);
    }
}

static void finish(struct kt_readers *readers, struct kt_queued_job *queued,
                   struct kt_job_result *result)
{
    if (queued->job.subject) {
        queued->job.subject->jobs--;
        queued->job.done(queued->job.subject, result);
    }
    close_for(readers, queued->culprit, result->fds);
    kt_queued_job_free(queued);
}

static void fail(struct kt_readers *readers, struct kt_queued_job *queued, enum kt_job_end end,
                 const char *why)
{
    finish(readers, queued, &(struct kt_job_result){.end = end, .why = why, .fds = {-1, -1}});
}

/* Takes the lane's job off it, and charges its tenant. */
static struct kt_queued_job *vacate(struct kt_readers *readers, struct kt_lane *lane)
{
    kt_queue_charge(&readers->queue, lane->culprit.tenant,
                    readers->queue.now_ns - KT_MIN(readers->queue.now_ns, lane->since_ns));
    lane->since_ns = readers->queue.now_ns;
    return KT_TAKE(lane->job);
}

/* Queues the job for the slow lane. One that nobody waits for has ended with its reader. */
static void retry(struct kt_readers *readers, struct kt_queued_job *queued)
{
    queued->retried = true;
    if (queued->job.subject)
        kt_queue_add(&readers->queue, queued);
    else
        kt_queued_job_free(queued);
}

static void take_reply(struct kt_readers *readers, struct kt_lane *lane, enum kt_lane_speed speed)
{
    struct kt_job_result result;
    bool spent;

    if (!kt_lane_receive(lane, readers->options.reply_bytes, &result, &spent))
        return;

    struct kt_queued_job *queued = lane->job ? vacate(readers, lane) : NULL;
    if (queued && spent && !queued->retried && (speed == KT_USUAL || result.end == KT_JOB_FAILED)) {
        if (queued->job.subject && result.end == KT_JOB_TOO_LARGE)
            queued->job.subject->slow = true;
        retry(readers, queued);
    } else if (queued) {
        finish(readers, queued, &result);
    }
    kt_vec_free(&lane->reply);
    if (spent || !queued)
        kt_lane_stop(lane, &readers->nursery);
}

/* The job keeps its reader if the slow lane is free, and otherwise starts again there later. */
static void move_aside(struct kt_readers *readers, struct kt_lane lanes[KT_LANE_SPEEDS])
{
    struct kt_lane *usual = &lanes[KT_USUAL];

    if (readers->options.strict)
        kt_queue_blame(&readers->queue, usual->culprit.tenant, KT_STALLED);
    if (usual->job->job.subject && usual->opener.pid)
        usual->job->job.subject->slow = true;
    if (lanes[KT_SLOW].job || (lanes[KT_SLOW].reader.pid && usual->opener.pid)) {
        retry(readers, vacate(readers, usual));
        kt_lane_stop(usual, &readers->nursery);
        return;
    }
    kt_lane_stop(&lanes[KT_SLOW], &readers->nursery);
    lanes[KT_SLOW] = *usual;
    *usual = (struct kt_lane){0};
    if (lanes[KT_SLOW].opener.pid)
        kt_child_limit(&lanes[KT_SLOW].reader, readers->options.slow_bytes,
                       readers->options.slow_bytes);
}

/* A job that its reader never began is not at fault, and its file may be every tenant's libc. */
static void abandon(struct kt_readers *readers, struct kt_lane *lane)
{
    const bool blameless =
        lane->job->job.subject && !lane->job->retried && kt_lane_ignores_job(lane);
    struct kt_queued_job *queued = vacate(readers, lane);

    kt_lane_stop(lane, &readers->nursery);
    if (blameless) {
        queued->job.subject->slow = false;
        retry(readers, queued);
        return;
    }
    if (readers->options.strict)
        kt_queue_blame(&readers->queue, lane->culprit.tenant, KT_OVERRAN);
    fail(readers, queued, KT_JOB_TOO_SLOW, "reading it took too long");
}

static struct kt_queued_job *next_job(struct kt_readers *readers, enum kt_reader_kind kind,
                                      enum kt_lane_speed speed)
{
    struct kt_lane *lane = &readers->lanes[kind * KT_LANE_SPEEDS + speed];

    if (lane->unwanted.count)
        return kt_queued_job_new(&(struct kt_job){.kind = KT_FORGET, .fds = {-1, -1}},
                                 lane->unwanted.items[--lane->unwanted.count]);

    struct kt_queued_job **link = kt_queue_choose(&readers->queue, kind, speed, NULL);
    return link ? kt_queue_remove(&readers->queue, link) : NULL;
}

static int start_lane(struct kt_readers *readers, enum kt_reader_kind kind,
                      enum kt_lane_speed speed, struct kt_error *err)
{
    return kt_lane_start(
        &readers->lanes[kind * KT_LANE_SPEEDS + speed], &readers->nursery, kind == KT_PARSERS,
        speed == KT_SLOW ? readers->options.slow_bytes : readers->options.usual_bytes, err);
}

static void fill_lane(struct kt_readers *readers, enum kt_reader_kind kind,
                      enum kt_lane_speed speed)
{
    struct kt_lane *lane = &readers->lanes[kind * KT_LANE_SPEEDS + speed];
    struct kt_error err;

    for (struct kt_queued_job *queued; !lane->job && (queued = next_job(readers, kind, speed));) {
        const struct kt_culprit *culprit = kt_queued_job_culprit(queued);
        if (queued->job.subject &&
            (kt_queue_penalises(&readers->queue, culprit->tenant, KT_OVERRAN) ||
             kt_nursery_is_stuck_on(&readers->nursery, culprit, readers->queue.now_ns))) {
            fail(readers, queued, KT_JOB_REFUSED,
                 "other files of its cgroup could not be read in time");
        } else if (start_lane(readers, kind, speed, &err)) {
            fail(readers, queued, KT_JOB_REFUSED, err.message);
        } else {
            lane->job = queued;
            lane->culprit = *culprit;
            lane->since_ns = kt_clock_ns(CLOCK_MONOTONIC);
            /* A reader that is gone, or that cannot be told, is noticed by the end of its socket.
             */
            if (!kt_lane_send(lane, &queued->job))
                shutdown(lane->reader.socket, SHUT_RDWR);
        }
    }
}

/* When the lane next needs attention. `stalls` says that the reason is a job that holds up others.
 */
static uint64_t due_ns(struct kt_readers *readers, enum kt_reader_kind kind,
                       enum kt_lane_speed speed, bool *stalls)
{
    const struct kt_lane *lane = &readers->lanes[kind * KT_LANE_SPEEDS + speed];

    *stalls = lane->job && speed == KT_USUAL &&
              kt_queue_choose(&readers->queue, kind, KT_USUAL, &lane->culprit);
    if (*stalls)
        return lane->since_ns + lane->excused_ns +
               (kind == KT_OPENERS ? OPENER_PATIENCE_NS : PARSER_PATIENCE_NS);
    if (lane->job)
        return lane->since_ns + lane->excused_ns + readers->options.deadline_ns;
    return speed == KT_SLOW && lane->reader.pid ? lane->since_ns + SLOW_LANE_IDLE_NS : NEVER;
}

/* Replies come before deadlines, since we may have been the ones who were stopped. */
static void attend(struct kt_readers *readers, const struct pollfd sockets[LANES])
{
    kt_queue_age(&readers->queue);
    for (int i = 0; i < LANES; i++) {
        struct kt_lane *lane = &readers->lanes[i];
        if (lane->reader.pid && (lane->job || sockets[i].revents))
            take_reply(readers, lane, i % KT_LANE_SPEEDS);
    }
    for (int i = 0; i < LANES; i++) {
        struct kt_lane *lane = &readers->lanes[i];
        bool stalls;
        const uint64_t due = due_ns(readers, i / KT_LANE_SPEEDS, i % KT_LANE_SPEEDS, &stalls);
        if (due > readers->queue.now_ns)
            continue;
        if (lane->job && kt_lane_is_starved(lane, due - lane->since_ns - lane->excused_ns))
            lane->excused_ns += readers->queue.now_ns - due + OPENER_PATIENCE_NS;
        else if (stalls)
            move_aside(readers, lane);
        else if (lane->job)
            abandon(readers, lane);
        else
            kt_lane_stop(lane, &readers->nursery);
    }
    kt_nursery_reap(&readers->nursery, 0);
}

/* Starts what can be started. Returns the milliseconds that the thread may sleep, or -1. */
static int dispatch(struct kt_readers *readers, struct pollfd sockets[LANES], uint64_t until_ns)
{
    for (int i = 0; i < LANES; i++)
        fill_lane(readers, i / KT_LANE_SPEEDS, i % KT_LANE_SPEEDS);
    for (int i = 0; i < LANES; i++) {
        const struct kt_child *reader = &readers->lanes[i].reader;
        bool stalls;
        const uint64_t due = due_ns(readers, i / KT_LANE_SPEEDS, i % KT_LANE_SPEEDS, &stalls);
        sockets[i] = (struct pollfd){.fd = reader->pid ? reader->socket : -1, .events = POLLIN};
        until_ns = KT_MIN(until_ns, due);
    }

    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);
    if (readers->nursery.killed.count)
        until_ns = KT_MIN(until_ns, now + KT_NS_PER_SECOND);
    return until_ns == NEVER ? -1
           : until_ns <= now ? 0
                             : (int)((until_ns - now) / KT_NS_PER_MS) + 1;
}

static int start_children(struct kt_readers *readers, struct kt_error *err)
{
    readers->nursery.program = kt_child_program(err);
    return readers->nursery.program < 0 || start_lane(readers, KT_OPENERS, KT_USUAL, err) ||
           start_lane(readers, KT_PARSERS, KT_USUAL, err);
}

static bool is_busy(struct kt_readers *readers, bool for_all, uint64_t now)
{
    bool busy = readers->woken || readers->turning || (for_all && readers->queue.first);

    for (int i = 0; i < LANES; i++) {
        const struct kt_lane *lane = &readers->lanes[i];
        busy |= lane->job && (for_all ? lane->job->job.subject != NULL
                                      : i % KT_LANE_SPEEDS == KT_USUAL &&
                                            lane->since_ns + OPENER_PATIENCE_NS > now);
    }
    return busy;
}

static void *run(void *argument)
{
    struct kt_readers *readers = argument;
    struct pollfd watched[2 + LANES] = {{readers->wake_fd, POLLIN, 0},
                                        {readers->options.watched_fd, POLLIN, 0}};
    uint64_t until_ns = NEVER;
    eventfd_t ignored;

    pthread_mutex_lock(readers->lock);
    readers->failed_to_start = start_children(readers, readers->start_error);
    readers->start_error = NULL;
    pthread_cond_broadcast(&readers->turned);
    while (!readers->closing) {
        const int timeout = dispatch(readers, watched + 2, until_ns);
        readers->turning = false;
        if (!is_busy(readers, false, kt_clock_ns(CLOCK_MONOTONIC)))
            pthread_cond_broadcast(&readers->turned);
        pthread_mutex_unlock(readers->lock);
        poll(watched, KT_COUNT_OF(watched), timeout);

        pthread_mutex_lock(readers->lock);
        if (readers->closing)
            break;
        readers->turning = true;
        attend(readers, watched + 2);
        if (readers->woken)
            eventfd_read(readers->wake_fd, &ignored);
        readers->woken = false;
        pthread_mutex_unlock(readers->lock);
        until_ns = readers->options.on_turn(readers->options.context, watched[1].revents);
        pthread_mutex_lock(readers->lock);
    }
    for (int i = 0; i < LANES; i++) {
        kt_lane_stop(&readers->lanes[i], &readers->nursery);
        kt_queued_job_free(KT_TAKE(readers->lanes[i].job));
    }
    pthread_mutex_unlock(readers->lock);
    return NULL;
}

bool kt_readers_wait(struct kt_readers *readers, bool for_all, uint64_t until_ns)
{
    const struct timespec until = {(time_t)(until_ns / KT_NS_PER_SECOND),
                                   (long)(until_ns % KT_NS_PER_SECOND)};

    while (is_busy(readers, for_all, kt_clock_ns(CLOCK_MONOTONIC)))
        if (pthread_cond_clockwait(&readers->turned, readers->lock, CLOCK_MONOTONIC, &until))
            return false;
    return true;
}

uint64_t kt_readers_cpu_ns(const struct kt_readers *readers)
{
    uint64_t total = readers->nursery.past_cpu_ns;

    for (int i = 0; i < LANES; i++) {
        const struct kt_lane *lane = &readers->lanes[i];
        total += kt_child_cpu_ns(&lane->reader) + kt_child_cpu_ns(&lane->opener);
    }
    return total;
}

uint64_t kt_readers_bytes(struct kt_readers *readers)
{
    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);

    if (readers->weighed_ns && now - readers->weighed_ns < WEIGHING_NS)
        return readers->bytes;
    readers->weighed_ns = now;
    readers->bytes = 0;
    for (int i = 0; i < LANES; i++)
        readers->bytes +=
            kt_child_bytes(&readers->lanes[i].reader) + kt_child_bytes(&readers->lanes[i].opener);
    return readers->bytes;
}

static void free_parts(struct kt_readers *readers)
{
    kt_queue_free(&readers->queue);
    kt_nursery_reap(&readers->nursery, kt_clock_ns(CLOCK_MONOTONIC) + LAST_WAIT_NS);
    KT_VEC_EACH (killed, &readers->nursery.killed)
        close(killed->child.pidfd);
    kt_vec_free(&readers->nursery.killed);
    kt_close_descriptor(&readers->nursery.program);
    kt_close_descriptor(&readers->nursery.identify_lock);
    kt_close_descriptor(&readers->wake_fd);
    free(readers);
}

int kt_readers_open(const struct kt_readers_options *options, pthread_mutex_t *lock,
                    struct kt_readers **readers, struct kt_error *err)
{
    struct kt_readers *made = malloc(sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    *made = (struct kt_readers){
        .options = *options,
        .lock = lock,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .nursery = {&made->options, -1, memfd_create("ktally-lock", MFD_CLOEXEC)},
        .start_error = err};

    const int failure = made->wake_fd < 0 || made->nursery.identify_lock < 0
                            ? errno
                            : kt_thread_start(&made->thread, run, made);
    if (failure) {
        free_parts(made);
        return kt_fail_errno(err, failure, "cannot start a thread");
    }
    pthread_mutex_lock(lock);
    while (made->start_error)
        pthread_cond_wait(&made->turned, lock);
    pthread_mutex_unlock(lock);
    if (made->failed_to_start) {
        kt_readers_free(made);
        return -1;
    }
    *readers = made;
    return 0;
}

void kt_readers_stop(struct kt_readers *readers)
{
    pthread_mutex_lock(readers->lock);
    const bool running = !readers->closing;
    readers->closing = true;
    kt_readers_wake(readers);
    pthread_mutex_unlock(readers->lock);
    if (running)
        pthread_join(readers->thread, NULL);
}

void kt_readers_free(struct kt_readers *readers)
{
    if (!readers)
        return;
    kt_readers_stop(readers);
    free_parts(readers);
}
