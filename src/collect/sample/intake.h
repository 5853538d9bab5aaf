/*
 * Reads the ring of announcements. A thread of its own does so as soon as one is urgent, since a
 * file is best opened while its process lives. It only takes notes, and touches no file itself.
 */
#ifndef KT_COLLECT_SAMPLE_INTAKE_H
#define KT_COLLECT_SAMPLE_INTAKE_H

#include "collect/listener.h"
#include "collect/sample/jits.h"
#include "collect/sample/kernel_names.h"
#include "collect/sample/late.h"

/* Where announcements go, and where a drain looks them up. The sources' lock guards the last four.
 */
struct kt_announced {
    struct kt_dictionary dictionary;
    struct kt_runtimes *runtimes;
    struct kt_kernel_names kernel;
    struct kt_sources sources;
    struct kt_jits jits;
    struct kt_files *files;
    struct kt_late *late;
};

/* A zeroed one may be closed. */
struct kt_intake {
    struct kt_announced *announced;
    struct kt_listener *listener;
    _Atomic uint64_t bytes;
};

/* The arguments must outlive it. */
int kt_intake_open(struct kt_intake *intake, const struct kt_sample_program *program,
                   struct kt_announced *announced, struct kt_error *err);
void kt_intake_close(struct kt_intake *intake);

/* Takes all that is in the ring now. */
void kt_intake_catch_up(struct kt_intake *intake);

#endif
