#include "collect/sample/intake.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/lock.h"

#define RING_HEADER_BYTES 8

struct kt_intake {
    struct kt_announced *announced;
    struct ring_buffer *ring;
    pthread_mutex_t lock; /* for the ring and `bytes` */
    uint64_t bytes;
    int events_fd, closing_fd;
    pthread_t thread;
    bool started;
};

static int take(void *context, void *record, size_t size)
{
    struct kt_intake *intake = context;
    struct kt_announced *announced = intake->announced;

    intake->bytes += RING_HEADER_BYTES + size;
    switch (*(const uint32_t *)record) {
    case KT_RECORD_CONTEXT:
        kt_dictionary_add_context(&announced->dictionary, record);
        break;
    case KT_RECORD_STACK:
        kt_dictionary_add_stack(&announced->dictionary, record);
        break;
    case KT_RECORD_FILE:
        kt_files_take(announced->files, record, size);
        break;
    case KT_RECORD_JIT:
        kt_jits_take(&announced->jits, record);
        break;
    case KT_RECORD_RUNTIME:
        kt_runtimes_take(announced->runtimes, record, size);
        break;
    default:
        kt_late_take(announced->late, record, size);
    }
    return 0;
}

uint64_t kt_intake_catch_up(struct kt_intake *intake)
{
    KT_LOCK(&intake->lock);

    ring_buffer__consume(intake->ring);
    return intake->bytes;
}

static void *run(void *argument)
{
    struct kt_intake *intake = argument;

    for (;;) {
        struct epoll_event event = {.data.fd = -1};
        epoll_wait(intake->events_fd, &event, 1, -1);
        if (event.data.fd == intake->closing_fd)
            return NULL;
        kt_intake_catch_up(intake);
    }
}

/* Edge-triggered, so that records which ask for no wake-up cause none. */
static bool watch(const struct kt_intake *intake, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.fd = fd};

    return !epoll_ctl(intake->events_fd, EPOLL_CTL_ADD, fd, &event);
}

static int start(struct kt_intake *intake, int ring_fd, struct kt_error *err)
{
    intake->events_fd = epoll_create1(EPOLL_CLOEXEC);
    intake->closing_fd = eventfd(0, EFD_CLOEXEC);
    intake->ring = ring_buffer__new(ring_fd, take, intake, NULL);
    if (!intake->ring || !watch(intake, ring_fd) || !watch(intake, intake->closing_fd))
        return kt_bpf_fail(err, errno, "read the sampler's ring");

    const int failure = kt_thread_start(&intake->thread, run, intake);
    intake->started = !failure;
    return failure ? kt_fail_errno(err, failure, "cannot start a thread") : 0;
}

int kt_intake_open(const struct kt_sample_program *program, struct kt_announced *announced,
                   struct kt_intake **intake, struct kt_error *err)
{
    struct kt_intake *made = calloc(1, sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    made->announced = announced;
    if (start(made, bpf_map__fd(program->ring), err)) {
        kt_intake_free(made);
        return -1;
    }
    *intake = made;
    return 0;
}

void kt_intake_free(struct kt_intake *intake)
{
    if (!intake)
        return;
    if (intake->started) {
        eventfd_write(intake->closing_fd, 1);
        pthread_join(intake->thread, NULL);
    }
    ring_buffer__free(intake->ring);
    kt_close_descriptor(&intake->events_fd);
    kt_close_descriptor(&intake->closing_fd);
    free(intake);
}
