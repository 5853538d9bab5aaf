/*
 * A query at work. It runs in a child process, so that it can be cancelled at any moment, and so
 * that the kernel holds it to its memory. The answer goes to a file in memory.
 */
#ifndef KT_FLEET_EXPLORER_JOB_H
#define KT_FLEET_EXPLORER_JOB_H

#include <sys/types.h>

#include "fleet/explorer/answers.h"

#define KT_JOB_NOTICE_BYTES 4096

/* What the child tells the server, in memory that they share. */
struct kt_job_news {
    struct kt_progress progress;
    bool is_answered, has_failed;
    struct kt_error err;
    char notices[KT_JOB_NOTICE_BYTES]; /* a line each */
    size_t unsaid;                     /* further notices, for which there was no room */
};

struct kt_job {
    struct kt_question question;
    struct kt_job_news *news;
    pid_t child; /* 0 before it starts, and after it has ended */
    int answer;  /* the file; -1 before it starts */
};

/* Fills a zeroed job, which the caller frees even on failure. */
int kt_job_init(struct kt_job *job, struct kt_error *err);

/* The calling process must have no other thread. It must reap the child, and say when it has. */
int kt_job_start(struct kt_job *job, struct kt_archive *archive, kt_answerer *answerer,
                 uint64_t max_bytes, struct kt_error *err);
int kt_job_ended(struct kt_job *job, int wait_status, struct kt_error *err);

/* Kills the child, if it still runs. */
void kt_job_cancel(struct kt_job *job);
void kt_job_free(struct kt_job *job);

#endif
