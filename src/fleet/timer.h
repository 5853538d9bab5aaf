/* A descriptor that becomes readable after a time, and stays so until it is set again. */
#ifndef KT_FLEET_TIMER_H
#define KT_FLEET_TIMER_H

#include <errno.h>
#include <sys/timerfd.h>

#include "base/error.h"
#include "base/util.h"

static inline struct timespec kt_timespec_of(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / KT_NS_PER_SECOND), (long)(ns % KT_NS_PER_SECOND)};
}

/* Returns the descriptor, or -1. */
static inline int kt_timer_open(struct kt_error *err)
{
    const int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);

    return fd < 0 ? kt_fail_errno(err, errno, "cannot make a timer") : fd;
}

static inline void kt_timer_set(int fd, uint64_t after_ns)
{
    /* A time of zero would disarm it. */
    const struct itimerspec time = {.it_value = kt_timespec_of(KT_MAX(after_ns, 1))};

    timerfd_settime(fd, 0, &time, NULL);
}

#endif
