/*
 * Hands jobs to readers, from a thread of its own, and gives up on those that take too long.
 *
 * Openers and parsers each have two lanes, and a lane does one job at a time. Jobs go to the usual
 * lane, from the tenant that has had the least time. A job that holds others up there is moved to
 * the slow lane, where the later jobs of its subject go too, and those of a tenant that does so
 * twice. A job that reaches its deadline fails, and its reader is killed.
 *
 * The lock guards the jobs, and all that their callbacks touch. The caller holds it, except where
 * noted.
 */
#ifndef KT_COLLECT_READ_READERS_H
#define KT_COLLECT_READ_READERS_H

#include <pthread.h>

#include "base/error.h"
#include "collect/read/protocol.h"

/* A file or a process on which jobs are done. It must stay in place until it is forgotten. */
struct kt_subject {
    uint64_t id;
    uint64_t tenant;
    uint32_t device; /* of its file system; or 0 */
    uint32_t jobs;   /* that are not done */
    bool slow;
};

enum kt_job_end {
    KT_JOB_DONE,
    KT_JOB_FAILED,   /* the reader says why, or it crashed */
    KT_JOB_TOO_SLOW, /* it reached its deadline */
    KT_JOB_TOO_LARGE,
    KT_JOB_REFUSED, /* for now: its tenant has caused trouble, or no reader could be started */
};

struct kt_job_result {
    enum kt_job_end end;
    const char *why;                /* unless it is done */
    struct kt_bytes reply;          /* from a parser, it is untrusted */
    int fds[KT_PACKET_DESCRIPTORS]; /* the callback may take them */
};

struct kt_job {
    enum kt_request_kind kind;
    struct kt_subject *subject;
    uint64_t tenant;                /* 0 for the subject's, whichever that is by then */
    struct kt_bytes body;           /* copied */
    int fds[KT_PACKET_DESCRIPTORS]; /* borrowed until it is done, or its subject forgotten */
    void (*done)(struct kt_subject *subject, struct kt_job_result *result);
};

struct kt_readers_options {
    struct kt_reader_setup setup;
    int identify_program;
    uint64_t usual_bytes, slow_bytes; /* the memory of each lane's parser */
    uint64_t reply_bytes;             /* the most that is accepted */
    uint64_t deadline_ns;             /* of a job */
    bool strict;                      /* tenants that cause trouble are refused for a while */
    int watched_fd;                   /* the thread also wakes when this is readable */
    /* Runs on the thread, without the lock, after each waking. Returns when it next wants to. */
    uint64_t (*on_turn)(void *context, bool watched_is_readable);
    void *context;
};

struct kt_readers;

/* These three are called without the lock, which must outlive the readers. */
int kt_readers_open(const struct kt_readers_options *options, pthread_mutex_t *lock,
                    struct kt_readers **readers, struct kt_error *err);
/* Ends the thread and the children. Jobs are still accepted, and never done. */
void kt_readers_stop(struct kt_readers *readers);
void kt_readers_free(struct kt_readers *readers);

/* The callback runs later, on the thread. False when memory runs out. */
bool kt_readers_submit(struct kt_readers *readers, const struct kt_job *job);

/* Drops the subject's jobs, without their callbacks, and has the parsers close its files. */
void kt_readers_forget(struct kt_readers *readers, struct kt_subject *subject);

/* Has an opener close descriptors, in case one is the last use of a mount. Sets them to -1. */
void kt_readers_close(struct kt_readers *readers, const struct kt_subject *subject,
                      int fds[KT_PACKET_DESCRIPTORS]);

/* Has the thread take a turn. */
void kt_readers_wake(struct kt_readers *readers);

/*
 * Waits until no job is left, and returns true; or until the time. Unless `for_all`, it does not
 * wait for jobs that have already proved slow.
 */
bool kt_readers_wait(struct kt_readers *readers, bool for_all, uint64_t until_ns);

/* Whether the tenant's jobs go to the slow lane, or are refused. */
bool kt_readers_mistrust(const struct kt_readers *readers, uint64_t tenant);

/* The CPU time of all the children, past and present. */
uint64_t kt_readers_cpu_ns(const struct kt_readers *readers);

/* Their resident memory, without the libraries that they share with us; up to a minute old. */
uint64_t kt_readers_bytes(struct kt_readers *readers);

#endif
