/* The watcher's loop: look, rest, and wait for a change. What changed is never examined. */
#include "fleet/pods/watcher.h"

#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/lock.h"

#define PATIENCE_SECONDS 1
/* A rest is this many times the CPU time of the look before it, within the two bounds. */
#define REST_FACTOR 100
#define SHORTEST_REST_MS 10
#define LONGEST_REST_MS 500
/* The period while inotify is out of instances or watches, as it often is on a full node. */
#define BLIND_PERIOD_MS 250

struct kt_watcher {
    kt_watcher_look *look;
    void *context;
    pthread_t thread;
    sem_t has_looked;
    int stop_fd, wake_fd, changes_fd;
    bool is_blind; /* the last look could not watch all that it wanted to */
    atomic_bool is_stopping;
};

static void watcher_free(struct kt_watcher *watcher)
{
    kt_close_descriptor(&watcher->stop_fd);
    kt_close_descriptor(&watcher->wake_fd);
    kt_close_descriptor(&watcher->changes_fd);
    sem_destroy(&watcher->has_looked);
    free(watcher);
}

static void empty(int fd)
{
    char events[4096];

    /* The bound is for a flood. What is left brings on the next look. */
    for (int reads = 0; reads < 1024 && read(fd, events, sizeof(events)) > 0; reads++)
        continue;
}

static void *run(void *argument)
{
    struct kt_watcher *watcher = argument;

    pthread_setname_np(pthread_self(), "ktally-watch");
    for (bool first = true; !watcher->is_stopping; first = false) {
        const uint64_t start_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        watcher->is_blind = false;
        const int period_ms = watcher->look(watcher, watcher->context);
        const uint64_t rest_ms =
            (kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) * REST_FACTOR / KT_NS_PER_MS;
        struct pollfd ends[] = {{watcher->stop_fd, .events = POLLIN},
                                {watcher->wake_fd, .events = POLLIN},
                                {watcher->changes_fd, .events = POLLIN}};

        if (first)
            sem_post(&watcher->has_looked);
        poll(ends, 1, (int)KT_MIN(KT_MAX(rest_ms, SHORTEST_REST_MS), LONGEST_REST_MS));
        poll(ends, KT_COUNT_OF(ends),
             watcher->is_blind ? KT_MIN(period_ms, BLIND_PERIOD_MS) : period_ms);
        empty(watcher->wake_fd);
        empty(watcher->changes_fd);
    }
    return NULL;
}

/* The calendar's clock, since the sanitizers know no wait on another. */
static struct timespec end_of_patience(void)
{
    struct timespec end;

    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += PATIENCE_SECONDS;
    return end;
}

int kt_watcher_start(kt_watcher_look *look, void *context, struct kt_watcher **watcher,
                     struct kt_error *err)
{
    struct kt_watcher *made = malloc(sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    *made =
        (struct kt_watcher){look, context, .stop_fd = eventfd(0, EFD_CLOEXEC),
                            .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .changes_fd = -1};
    sem_init(&made->has_looked, 0, 0);
    *watcher = made;

    const int failure =
        made->stop_fd < 0 || made->wake_fd < 0 ? errno : kt_thread_start(&made->thread, run, made);
    if (failure) {
        watcher_free(KT_TAKE(*watcher));
        return kt_fail_errno(err, failure, "cannot start a thread to follow containers");
    }
    const struct timespec end = end_of_patience();
    TEMP_FAILURE_RETRY(sem_timedwait(&made->has_looked, &end));
    return 0;
}

bool kt_watcher_stop(struct kt_watcher *watcher)
{
    const struct timespec end = end_of_patience();

    if (!watcher)
        return true;
    watcher->is_stopping = true;
    eventfd_write(watcher->stop_fd, 1);
    if (pthread_timedjoin_np(watcher->thread, NULL, &end))
        return false;
    watcher_free(watcher);
    return true;
}

void kt_watcher_wake(struct kt_watcher *watcher)
{
    eventfd_write(watcher->wake_fd, 1);
}

int kt_watcher_watch(struct kt_watcher *watcher, const char *folder, uint32_t events)
{
    const uint32_t flags = IN_ONLYDIR | IN_MASK_ADD;
    char path[PATH_MAX], *above = path;

    if (watcher->changes_fd < 0)
        watcher->changes_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    const int id = inotify_add_watch(watcher->changes_fd, folder, events | flags);
    size_t missing = 0; /* the length of the outermost path that was not there */
    int nearest = id;

    snprintf(path, sizeof(path), "%s", folder);
    while (nearest < 0 && errno == ENOENT && strlen(above) > 1) {
        missing = strlen(above);
        above = dirname(above);
        nearest = inotify_add_watch(watcher->changes_fd, above, IN_CREATE | IN_MOVED_TO | flags);
    }
    watcher->is_blind |= nearest < 0 && (errno == EBADF || errno == ENOSPC);
    /* That may have come before its parent was watched. */
    snprintf(path, sizeof(path), "%.*s", (int)missing, folder);
    if (missing && !access(path, F_OK))
        kt_watcher_wake(watcher);
    return id;
}

void kt_watcher_forget(struct kt_watcher *watcher, int id)
{
    inotify_rm_watch(watcher->changes_fd, id);
}

bool kt_watcher_is_stopping(const struct kt_watcher *watcher)
{
    return watcher->is_stopping;
}
