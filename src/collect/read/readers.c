/* The queue of jobs, the accounts of tenants, and the thread that moves jobs through the lanes. */
#include "collect/read/readers.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/lock.h"
#include "collect/read/lane.h"

/* How long a job may hold up others. A file is best opened while its process lives. */
#define OPENER_PATIENCE_NS (300 * KT_NS_PER_MS)
#define PARSER_PATIENCE_NS KT_NS_PER_SECOND
#define SLOW_LANE_IDLE_NS (30 * KT_NS_PER_SECOND)
#define MEMORY_NS (60 * KT_NS_PER_SECOND) /* for how long a tenant's offence counts */
#define LAST_WAIT_NS (300 * KT_NS_PER_MS) /* for killed children, when the readers are freed */
#define NEVER UINT64_MAX

enum {
    OPENERS,
    PARSERS,
    KINDS
};
enum {
    USUAL,
    SLOW,
    SPEEDS
};

struct kt_queued_job {
    struct kt_job job; /* its subject is NULL if nobody waits for it */
    struct kt_culprit culprit;
    struct kt_queued_job *next;
    bool retried;
    char body[];
};

/* Each pair is when the first offence stops counting, and when the penalty for a second ends. */
struct account {
    uint64_t used_ns;
    uint64_t stalled_until, slow_until;
    uint64_t overran_until, refused_until;
};

struct kt_readers {
    struct kt_readers_options options;
    pthread_mutex_t *lock;
    pthread_cond_t turned;
    pthread_t thread;
    int wake_fd;
    struct kt_nursery nursery;
    struct kt_lane lanes[KINDS][SPEEDS];
    struct kt_queued_job *queue, **queue_end;
    struct kt_map accounts; /* by tenant */
    uint64_t now, accounts_aged_ns;
    struct kt_error *start_error; /* until the first children have been started */
    bool failed_to_start, woken, turning, closing;
};

static int kind_of(const struct kt_job *job)
{
    return job->kind < KT_EXAMINE ? OPENERS : PARSERS;
}

static const struct kt_culprit *culprit_of(struct kt_queued_job *queued)
{
    const struct kt_subject *subject = queued->job.subject;

    if (subject)
        queued->culprit = (struct kt_culprit){subject->id, queued->job.tenant ?: subject->tenant,
                                              subject->device};
    return &queued->culprit;
}

static struct account account_of(const struct kt_readers *readers, uint64_t tenant)
{
    const struct account *account = kt_map_get(&readers->accounts, tenant);

    return account ? *account : (struct account){0};
}

static void set_account(struct kt_readers *readers, uint64_t tenant, const struct account *value)
{
    struct account *account = kt_map_get(&readers->accounts, tenant) ?: malloc(sizeof(*account));

    if (account && kt_map_put(&readers->accounts, tenant, account))
        *account = *value;
    else
        free(account);
}

static bool age_account(uint64_t tenant, void *value, void *context)
{
    const struct kt_readers *readers = context;
    struct account *account = value;

    (void)tenant;
    account->used_ns /= 4;
    if (account->used_ns > KT_NS_PER_MS ||
        KT_MAX(account->stalled_until, account->overran_until) > readers->now)
        return false;
    free(account);
    return true;
}

bool kt_readers_mistrust(const struct kt_readers *readers, uint64_t tenant)
{
    return account_of(readers, tenant).slow_until > readers->now;
}

static int speed_of(const struct kt_readers *readers, struct kt_queued_job *queued)
{
    /* A subject that is slow to parse is not for that reason slow to find. */
    const bool slow = queued->job.subject && queued->job.subject->slow && kind_of(&queued->job);

    return slow || queued->retried || kt_readers_mistrust(readers, culprit_of(queued)->tenant);
}

void kt_readers_wake(struct kt_readers *readers)
{
    if (!readers->woken)
        eventfd_write(readers->wake_fd, 1);
    readers->woken = true;
}

static void enqueue(struct kt_readers *readers, struct kt_queued_job *queued)
{
    queued->next = NULL;
    *readers->queue_end = queued;
    readers->queue_end = &queued->next;
}

static struct kt_queued_job *dequeue(struct kt_readers *readers, struct kt_queued_job **link)
{
    struct kt_queued_job *queued = *link;

    *link = queued->next;
    if (!*link)
        readers->queue_end = link;
    return queued;
}

static struct kt_queued_job *copy_job(const struct kt_job *job, struct kt_culprit culprit)
{
    struct kt_queued_job *queued = malloc(sizeof(*queued) + job->body.size);

    if (!queued)
        return NULL;
    *queued = (struct kt_queued_job){.job = *job, .culprit = culprit};
    queued->job.body.data = queued->body;
    if (job->body.size)
        memcpy(queued->body, job->body.data, job->body.size);
    return queued;
}

static void free_job(struct kt_queued_job *queued)
{
    if (queued && queued->job.kind == KT_CLOSE)
        kt_packet_close(&queued->job.fds);
    free(queued);
}

bool kt_readers_submit(struct kt_readers *readers, const struct kt_job *job)
{
    struct kt_queued_job *queued = copy_job(job, (struct kt_culprit){0});

    if (!queued)
        return false;
    job->subject->jobs++;
    enqueue(readers, queued);
    kt_readers_wake(readers);
    return true;
}

static void close_for(struct kt_readers *readers, struct kt_culprit culprit, int *fds)
{
    const struct kt_job job = {.kind = KT_CLOSE, .fds = {fds[0], fds[1]}};
    struct kt_queued_job *queued = fds[0] < 0 ? NULL : copy_job(&job, culprit);

    if (queued) {
        fds[0] = fds[1] = -1;
        enqueue(readers, queued);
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

    for (struct kt_queued_job **link = &readers->queue; subject->jobs && *link;) {
        if ((*link)->job.subject == subject)
            free_job(dequeue(readers, link));
        else
            link = &(*link)->next;
    }
    subject->jobs = 0;
    for (int i = 0; i < KINDS * SPEEDS; i++) {
        struct kt_lane *lane = &readers->lanes[i / SPEEDS][i % SPEEDS];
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
    free_job(queued);
}

static void fail(struct kt_readers *readers, struct kt_queued_job *queued, enum kt_job_end end,
                 const char *why)
{
    finish(readers, queued, &(struct kt_job_result){.end = end, .why = why, .fds = {-1, -1}});
}

/* Takes the lane's job off it, and charges its tenant. */
static struct kt_queued_job *vacate(struct kt_readers *readers, struct kt_lane *lane)
{
    struct account account = account_of(readers, lane->culprit.tenant);

    account.used_ns += readers->now - KT_MIN(readers->now, lane->since_ns);
    set_account(readers, lane->culprit.tenant, &account);
    lane->since_ns = readers->now;
    return KT_TAKE(lane->job);
}

/* Queues the job for the slow lane. One that nobody waits for has ended with its reader. */
static void retry(struct kt_readers *readers, struct kt_queued_job *queued)
{
    queued->retried = true;
    if (queued->job.subject)
        enqueue(readers, queued);
    else
        free_job(queued);
}

static void take_reply(struct kt_readers *readers, struct kt_lane *lane, int speed)
{
    struct kt_job_result result;
    bool spent;

    if (!kt_lane_receive(lane, readers->options.reply_bytes, &result, &spent))
        return;

    struct kt_queued_job *queued = lane->job ? vacate(readers, lane) : NULL;
    if (queued && spent && !queued->retried && (speed == USUAL || result.end == KT_JOB_FAILED)) {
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

static void note_offence(uint64_t now, uint64_t *first_until, uint64_t *penalty_until)
{
    if (*first_until > now)
        *penalty_until = now + MEMORY_NS;
    *first_until = now + MEMORY_NS;
}

/* The job keeps its reader if the slow lane is free, and otherwise starts again there later. */
static void move_aside(struct kt_readers *readers, struct kt_lane lanes[SPEEDS])
{
    struct kt_lane *usual = &lanes[USUAL];
    struct account account = account_of(readers, usual->culprit.tenant);

    if (readers->options.strict) {
        note_offence(readers->now, &account.stalled_until, &account.slow_until);
        set_account(readers, usual->culprit.tenant, &account);
    }
    if (usual->job->job.subject && usual->opener.pid)
        usual->job->job.subject->slow = true;
    if (lanes[SLOW].job || (lanes[SLOW].reader.pid && usual->opener.pid)) {
        retry(readers, vacate(readers, usual));
        kt_lane_stop(usual, &readers->nursery);
        return;
    }
    kt_lane_stop(&lanes[SLOW], &readers->nursery);
    lanes[SLOW] = *usual;
    *usual = (struct kt_lane){0};
    if (lanes[SLOW].opener.pid)
        kt_child_limit(&lanes[SLOW].reader, readers->options.slow_bytes,
                       readers->options.slow_bytes);
}

static void abandon(struct kt_readers *readers, struct kt_lane *lane)
{
    struct kt_queued_job *queued = vacate(readers, lane);
    struct account account = account_of(readers, lane->culprit.tenant);

    if (readers->options.strict) {
        note_offence(readers->now, &account.overran_until, &account.refused_until);
        set_account(readers, lane->culprit.tenant, &account);
    }
    kt_lane_stop(lane, &readers->nursery);
    fail(readers, queued, KT_JOB_TOO_SLOW, "reading it took too long");
}

/* The next job for a lane, or NULL. What a file is must be known before anything else is done. */
static struct kt_queued_job **choose(struct kt_readers *readers, int kind, int speed,
                                     const struct kt_culprit *except)
{
    struct kt_queued_job **best = NULL;
    uint64_t least = NEVER;

    for (struct kt_queued_job **link = &readers->queue; *link; link = &(*link)->next) {
        if (kind_of(&(*link)->job) != kind || speed_of(readers, *link) != speed)
            continue;

        const struct kt_culprit *culprit = culprit_of(*link);
        const uint64_t rank =
            2 * account_of(readers, culprit->tenant).used_ns + ((*link)->job.kind != KT_EXAMINE);
        if (rank < least &&
            !(except && except->subject == culprit->subject && except->tenant == culprit->tenant)) {
            best = link;
            least = rank;
        }
    }
    return best;
}

static struct kt_queued_job *next_job(struct kt_readers *readers, int kind, int speed)
{
    struct kt_lane *lane = &readers->lanes[kind][speed];

    if (lane->unwanted.count)
        return copy_job(&(struct kt_job){.kind = KT_FORGET, .fds = {-1, -1}},
                        lane->unwanted.items[--lane->unwanted.count]);

    struct kt_queued_job **link = choose(readers, kind, speed, NULL);
    return link ? dequeue(readers, link) : NULL;
}

static int start_lane(struct kt_readers *readers, int kind, int speed, struct kt_error *err)
{
    return kt_lane_start(&readers->lanes[kind][speed], &readers->nursery, kind == PARSERS,
                         speed == SLOW ? readers->options.slow_bytes : readers->options.usual_bytes,
                         err);
}

static void fill_lane(struct kt_readers *readers, int kind, int speed)
{
    struct kt_lane *lane = &readers->lanes[kind][speed];
    struct kt_error err;

    for (struct kt_queued_job *queued; !lane->job && (queued = next_job(readers, kind, speed));) {
        const struct kt_culprit *culprit = culprit_of(queued);
        if (queued->job.subject &&
            (account_of(readers, culprit->tenant).refused_until > readers->now ||
             kt_nursery_is_stuck_on(&readers->nursery, culprit, readers->now))) {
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
static uint64_t due_ns(struct kt_readers *readers, int kind, int speed, bool *stalls)
{
    const struct kt_lane *lane = &readers->lanes[kind][speed];

    *stalls = lane->job && speed == USUAL && choose(readers, kind, USUAL, &lane->culprit);
    if (*stalls)
        return lane->since_ns + (kind == OPENERS ? OPENER_PATIENCE_NS : PARSER_PATIENCE_NS);
    if (lane->job)
        return lane->since_ns + readers->options.deadline_ns;
    return speed == SLOW && lane->reader.pid ? lane->since_ns + SLOW_LANE_IDLE_NS : NEVER;
}

/* Replies come before deadlines, since we may have been the ones who were stopped. */
static void attend(struct kt_readers *readers, const struct pollfd sockets[KINDS * SPEEDS])
{
    readers->now = kt_clock_ns(CLOCK_MONOTONIC);
    for (int i = 0; i < KINDS * SPEEDS; i++) {
        struct kt_lane *lane = &readers->lanes[i / SPEEDS][i % SPEEDS];
        if (lane->reader.pid && (lane->job || sockets[i].revents))
            take_reply(readers, lane, i % SPEEDS);
    }
    for (int i = 0; i < KINDS * SPEEDS; i++) {
        struct kt_lane *lane = &readers->lanes[i / SPEEDS][i % SPEEDS];
        bool stalls;
        if (due_ns(readers, i / SPEEDS, i % SPEEDS, &stalls) > readers->now)
            continue;
        if (stalls)
            move_aside(readers, readers->lanes[i / SPEEDS]);
        else if (lane->job)
            abandon(readers, lane);
        else
            kt_lane_stop(lane, &readers->nursery);
    }
    kt_nursery_reap(&readers->nursery, 0);
    if (readers->now - readers->accounts_aged_ns > MEMORY_NS / 4) {
        kt_map_sweep(&readers->accounts, age_account, readers);
        readers->accounts_aged_ns = readers->now;
    }
}

/* Starts what can be started. Returns the milliseconds that the thread may sleep, or -1. */
static int dispatch(struct kt_readers *readers, struct pollfd sockets[KINDS * SPEEDS],
                    uint64_t until_ns)
{
    for (int i = 0; i < KINDS * SPEEDS; i++)
        fill_lane(readers, i / SPEEDS, i % SPEEDS);
    for (int i = 0; i < KINDS * SPEEDS; i++) {
        const struct kt_child *reader = &readers->lanes[i / SPEEDS][i % SPEEDS].reader;
        bool stalls;
        const uint64_t due = due_ns(readers, i / SPEEDS, i % SPEEDS, &stalls);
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
    return readers->nursery.program < 0 || start_lane(readers, OPENERS, USUAL, err) ||
           start_lane(readers, PARSERS, USUAL, err);
}

static void *run(void *argument)
{
    struct kt_readers *readers = argument;
    struct pollfd watched[2 + KINDS * SPEEDS] = {{readers->wake_fd, POLLIN, 0},
                                                 {readers->options.watched_fd, POLLIN, 0}};
    uint64_t until_ns = NEVER;
    eventfd_t ignored;

    pthread_mutex_lock(readers->lock);
    readers->failed_to_start = start_children(readers, readers->start_error);
    readers->start_error = NULL;
    while (!readers->closing) {
        const int timeout = dispatch(readers, watched + 2, until_ns);
        readers->turning = false;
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
    for (int i = 0; i < KINDS * SPEEDS; i++) {
        kt_lane_stop(&readers->lanes[i / SPEEDS][i % SPEEDS], &readers->nursery);
        free_job(KT_TAKE(readers->lanes[i / SPEEDS][i % SPEEDS].job));
    }
    pthread_mutex_unlock(readers->lock);
    return NULL;
}

static bool is_busy(struct kt_readers *readers, bool for_all, uint64_t now)
{
    bool busy = readers->woken || readers->turning || (for_all && readers->queue);

    for (int i = 0; i < KINDS * SPEEDS; i++) {
        const struct kt_lane *lane = &readers->lanes[i / SPEEDS][i % SPEEDS];
        busy |= lane->job &&
                (for_all ? lane->job->job.subject != NULL
                         : i % SPEEDS == USUAL && lane->since_ns + OPENER_PATIENCE_NS > now);
    }
    return busy;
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

    for (int i = 0; i < KINDS * SPEEDS; i++) {
        const struct kt_lane *lane = &readers->lanes[i / SPEEDS][i % SPEEDS];
        total += kt_child_cpu_ns(&lane->reader) + kt_child_cpu_ns(&lane->opener);
    }
    return total;
}

static void free_parts(struct kt_readers *readers)
{
    while (readers->queue)
        free_job(dequeue(readers, &readers->queue));
    kt_nursery_reap(&readers->nursery, kt_clock_ns(CLOCK_MONOTONIC) + LAST_WAIT_NS);
    KT_VEC_EACH (killed, &readers->nursery.killed)
        close(killed->child.pidfd);
    kt_vec_free(&readers->nursery.killed);
    kt_close_descriptor(&readers->nursery.program);
    kt_close_descriptor(&readers->nursery.identify_lock);
    kt_close_descriptor(&readers->wake_fd);
    kt_map_free(&readers->accounts, free);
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
        .queue_end = &made->queue,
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
