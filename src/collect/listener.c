/* The thread sleeps in epoll on the ring and on an eventfd that ends it. */
#include "collect/listener.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/lock.h"

struct kt_listener {
    struct ring_buffer *ring;
    pthread_mutex_t lock; /* for the ring */
    int events_fd, closing_fd;
    pthread_t thread;
    bool started;
};

KT_DEFINE_CLEANUP(struct kt_listener, kt_listener_free)

void kt_listener_catch_up(struct kt_listener *listener)
{
    KT_LOCK(&listener->lock);

    ring_buffer__consume(listener->ring);
}

static void *run(void *argument)
{
    struct kt_listener *listener = argument;

    for (;;) {
        struct epoll_event event = {.data.fd = -1};
        epoll_wait(listener->events_fd, &event, 1, -1);
        if (event.data.fd == listener->closing_fd)
            return NULL;
        kt_listener_catch_up(listener);
    }
}

/* Edge-triggered, so that records which ask for no wake-up cause none. */
static bool watch(const struct kt_listener *listener, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.fd = fd};

    return !epoll_ctl(listener->events_fd, EPOLL_CTL_ADD, fd, &event);
}

int kt_listener_open(const struct bpf_map *ring, ring_buffer_sample_fn take, void *context,
                     struct kt_listener **listener, struct kt_error *err)
{
    KT_CLEANUP(kt_listener_freep) struct kt_listener *made = calloc(1, sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    made->events_fd = epoll_create1(EPOLL_CLOEXEC);
    made->closing_fd = eventfd(0, EFD_CLOEXEC);
    made->ring = ring_buffer__new(bpf_map__fd(ring), take, context, NULL);
    if (!made->ring || !watch(made, bpf_map__fd(ring)) || !watch(made, made->closing_fd))
        return kt_bpf_fail(err, errno, "read a ring buffer");

    const int failure = kt_thread_start(&made->thread, run, made);
    if (failure)
        return kt_fail_errno(err, failure, "cannot start a thread");
    made->started = true;
    *listener = KT_TAKE(made);
    return 0;
}

void kt_listener_free(struct kt_listener *listener)
{
    if (!listener)
        return;
    if (listener->started) {
        eventfd_write(listener->closing_fd, 1);
        pthread_join(listener->thread, NULL);
    }
    ring_buffer__free(listener->ring);
    kt_close_descriptor(&listener->events_fd);
    kt_close_descriptor(&listener->closing_fd);
    free(listener);
}
