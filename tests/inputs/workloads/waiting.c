/*
 * Waits whose reasons, lengths and causes are known: waiting SCENE [MILLISECONDS].
 *
 *   reasons     one thread each sleeps, waits for a mutex, and polls; the main one writes to a disk
 *   lock        a victim wants a mutex that one thread holds for long, and another only briefly
 *   pipe        a child waits for what its parent writes
 *   lifetimes   threads of several habits; prints each one's id and the bounds of its lifetime
 *   naps        short naps in two functions, and a rare long one; prints the time spent in each
 *   switches    two processes on one CPU take 100,000 turns a second
 *   spin        computes until the time is over
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "burn.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int64_t length_ns, end_ns;

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

FRAME(void spin_until(int64_t until_ns))
{
    while (now_ns() < until_ns)
        for (volatile int i = 0; i < 2000; i++)
            ;
}

FRAME(void *sleeping(void *unused))
{
    usleep((useconds_t)(length_ns / 1000));
    return unused;
}

FRAME(void *locking(void *unused))
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    return unused;
}

FRAME(void *polling(void *unused))
{
    poll(NULL, 0, (int)(length_ns / 1000000));
    return unused;
}

FRAME(int syncing(void))
{
    static const char block[1 << 16] = {1};
    const int fd = open("synced", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    while (now_ns() < end_ns)
        if (pwrite(fd, block, sizeof(block), 0) < 0 || fsync(fd) || usleep(5000))
            return 1;
    return close(fd);
}

static int reasons(void)
{
    void *(*const habits[])(void *) = {sleeping, locking, polling};
    pthread_t threads[3];

    pthread_mutex_lock(&mutex);
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, habits[i], NULL);

    const int status = syncing();
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    return status;
}

/* Counts the long holds, so that the victim asks for the mutex once in each. */
static atomic_int holds, served;

FRAME(void *hold_long(void *unused))
{
    pthread_setname_np(pthread_self(), "hoarder");
    while (now_ns() < end_ns) {
        pthread_mutex_lock(&mutex);
        holds++;
        usleep(100000);
        pthread_mutex_unlock(&mutex);
        while (served != holds)
            usleep(1000);
    }
    holds = -1;
    return unused;
}

FRAME(void *hold_briefly(void *unused))
{
    while (holds >= 0) {
        if (!pthread_mutex_trylock(&mutex))
            pthread_mutex_unlock(&mutex);
        usleep(500);
    }
    return unused;
}

FRAME(void victim(void))
{
    for (int hold; (hold = holds) >= 0; usleep(500)) {
        locking(NULL);
        served = hold;
    }
}

static int lock(void)
{
    pthread_t hoarder, other;

    pthread_create(&hoarder, NULL, hold_long, NULL);
    pthread_create(&other, NULL, hold_briefly, NULL);
    victim();
    return pthread_join(hoarder, NULL) || pthread_join(other, NULL);
}

FRAME(void consume(int fd))
{
    for (char byte; read(fd, &byte, 1) > 0;)
        ;
}

FRAME(void produce(int fd))
{
    while (now_ns() < end_ns && !usleep(20000) && write(fd, "", 1) == 1)
        ;
}

static int use_pipe(void)
{
    int ends[2];

    if (pipe(ends))
        return 1;

    const pid_t child = fork();
    if (!child) {
        close(ends[1]);
        consume(ends[0]);
        _exit(0);
    }
    pthread_setname_np(pthread_self(), "producer");
    produce(ends[1]);
    close(ends[1]);
    return waitpid(child, NULL, 0) != child;
}

struct life {
    int64_t busy_ns, idle_ns;
    int64_t created_ns, began_ns, ended_ns;
    pid_t tid;
    pthread_t thread;
};

FRAME(void *live(void *argument))
{
    struct life *life = argument;

    life->began_ns = now_ns();
    life->tid = gettid();
    while (now_ns() < end_ns) {
        spin_until(now_ns() + life->busy_ns);
        if (life->idle_ns)
            usleep((useconds_t)(life->idle_ns / 1000));
    }
    life->ended_ns = now_ns();
    return NULL;
}

static int lifetimes(void)
{
    struct life lives[] = {{.busy_ns = 1000000},
                           {.busy_ns = 3000000, .idle_ns = 3000000},
                           {.busy_ns = 100000, .idle_ns = 100000},
                           {.busy_ns = 1000, .idle_ns = 300000000}};

    for (size_t i = 0; i < sizeof(lives) / sizeof(*lives); i++) {
        lives[i].created_ns = now_ns();
        pthread_create(&lives[i].thread, NULL, live, &lives[i]);
    }
    for (size_t i = 0; i < sizeof(lives) / sizeof(*lives); i++) {
        /* A thread is joined a little before it has quite ended. */
        pthread_join(lives[i].thread, NULL);
        while (!tgkill(getpid(), lives[i].tid, 0))
            usleep(200);
        printf("%d %ld %ld\n", lives[i].tid, lives[i].ended_ns - lives[i].began_ns,
               now_ns() - lives[i].created_ns);
    }
    return 0;
}

/* They differ, so that the compiler keeps them apart. */
FRAME(void nap_briefly(void))
{
    usleep(100);
}

FRAME(void nap_longer(void))
{
    usleep(900);
}

FRAME(void stall(void))
{
    usleep(400000);
}

static int64_t time_of(void (*nap)(void))
{
    const int64_t began = now_ns();

    nap();
    return now_ns() - began;
}

static int naps(void)
{
    int64_t brief = 0, longer = 0, stalled = 0;

    while (now_ns() < end_ns) {
        brief += time_of(nap_briefly);
        longer += time_of(nap_longer);
        if (!stalled && now_ns() > end_ns - length_ns / 2)
            stalled = time_of(stall);
    }
    printf("%ld %ld %ld\n", brief, longer, stalled);
    return 0;
}

static int switches(void)
{
    const int64_t round_ns = 20000;
    int there[2], back[2];
    char byte = 0;

    if (pipe(there) || pipe(back))
        return 1;
    if (!fork()) {
        close(there[1]);
        while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
            ;
        _exit(0);
    }
    for (int64_t due_ns = now_ns(); due_ns < end_ns; due_ns += round_ns) {
        while (now_ns() < due_ns)
            ;
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
            return 1;
    }
    return 0;
}

static int spin(void)
{
    spin_until(end_ns);
    return 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*play)(void);
    } scenes[] = {
        {"reasons", reasons}, {"lock", lock},         {"pipe", use_pipe}, {"lifetimes", lifetimes},
        {"naps", naps},       {"switches", switches}, {"spin", spin}};

    length_ns = (argc > 2 ? strtol(argv[2], NULL, 10) : 1000) * 1000000;
    end_ns = now_ns() + length_ns;
    for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(*scenes); i++)
        if (!strcmp(argv[1], scenes[i].name))
            return scenes[i].play();
    return 2;
}
