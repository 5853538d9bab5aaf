/* Scope-bound cleanup, and small helpers that every module uses. */
#ifndef KT_BASE_UTIL_H
#define KT_BASE_UTIL_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define KT_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KT_MAX(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for qsort. */
#define KT_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define KT_NS_PER_MS 1000000ULL
#define KT_NS_PER_SECOND 1000000000ULL

struct kt_bytes {
    void *data;
    size_t size;
};

static inline void kt_bytes_free(struct kt_bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct kt_bytes){0};
}

/* Calls `function(&variable)` when the variable leaves its scope. */
#define KT_CLEANUP(function) __attribute__((cleanup(function)))
#define KT_AUTO_FREE KT_CLEANUP(kt_free_pointer)
#define KT_AUTO_CLOSE KT_CLEANUP(kt_close_descriptor)
#define KT_AUTO_FCLOSE KT_CLEANUP(kt_close_stream)

/* Defines `free_functionp`, for `KT_CLEANUP(free_functionp) type *variable`. */
#define KT_DEFINE_CLEANUP(type, free_function)                                                     \
    __attribute__((unused)) static inline void free_function##p(__typeof__(type) **pointer)        \
    {                                                                                              \
        if (*pointer)                                                                              \
            free_function(*pointer);                                                               \
    }

/* Yields a pointer and clears its variable, so that the cleanup leaves it alone. */
#define KT_TAKE(variable) ((__typeof__(variable))kt_take_pointer(&(variable)))

static inline void *kt_take_pointer(void *variable)
{
    void *pointer;
    void *const none = NULL;

    __builtin_memcpy(&pointer, variable, sizeof(pointer));
    __builtin_memcpy(variable, &none, sizeof(none));
    return pointer;
}

static inline int kt_take_descriptor(int *variable)
{
    const int fd = *variable;

    *variable = -1;
    return fd;
}

static inline void kt_free_pointer(void *variable)
{
    free(kt_take_pointer(variable));
}

static inline void kt_close_descriptor(int *variable)
{
    if (*variable >= 0)
        close(kt_take_descriptor(variable));
}

static inline void kt_close_stream(FILE **variable)
{
    if (*variable)
        fclose(*variable);
}

static inline uint64_t kt_clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * KT_NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

#endif
