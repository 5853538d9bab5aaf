/* Mutexes that are held to the end of a scope, and threads that take no signals. */
#ifndef KT_BASE_LOCK_H
#define KT_BASE_LOCK_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

#include "base/util.h"

#define KT_LOCK(mutex)                                                                             \
    __attribute__((unused)) KT_CLEANUP(kt_unlock) pthread_mutex_t *const kt_held = kt_lock(mutex)

static inline pthread_mutex_t *kt_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void kt_unlock(pthread_mutex_t *const *mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* A signal that the program has blocked, and that has come, asks it to end. */
static inline bool kt_is_told_to_end(void)
{
    sigset_t pending;

    return !sigpending(&pending) &&
           (sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT) ||
            sigismember(&pending, SIGHUP));
}

/* Like pthread_create, but signals stay with the program's own threads. */
static inline int kt_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

#endif
