/* A reader that does one job at a time, and the children that were killed and have yet to die. */
#ifndef KT_COLLECT_READ_LANE_H
#define KT_COLLECT_READ_LANE_H

#include "base/map.h"
#include "base/vec.h"
#include "collect/read/child.h"
#include "collect/read/readers.h"

/* Whom a job is for. It outlasts the subject. */
struct kt_culprit {
    uint64_t subject, tenant;
    uint32_t device;
};

struct kt_killed {
    struct kt_child child;
    struct kt_culprit culprit;
    uint64_t killed_ns;
};

/* What all lanes share. */
struct kt_nursery {
    const struct kt_readers_options *options;
    int program, identify_lock;
    KT_VEC(struct kt_killed) killed;
    uint64_t past_cpu_ns;
};

struct kt_queued_job;

/* A zeroed one has no reader yet. */
struct kt_lane {
    struct kt_child reader;
    struct kt_child opener; /* a parser's own */
    struct kt_queued_job *job;
    struct kt_culprit culprit; /* of the latest job */
    uint64_t since_ns;         /* when that began or ended */
    uint64_t cpu_ns;           /* its children's, when the job began */
    uint64_t excused_ns;       /* of the time since then, for want of a CPU */
    KT_VEC(char) reply;
    struct kt_map subjects;             /* that the parser may hold open; only the keys matter */
    KT_VEC(struct kt_culprit) unwanted; /* those of them that it is yet to be told to forget */
};

/* Starts its children, unless it has them. A parser may use `bytes` of memory. */
int kt_lane_start(struct kt_lane *lane, struct kt_nursery *nursery, bool parses, uint64_t bytes,
                  struct kt_error *err);

/* Kills its children. It keeps its job. */
void kt_lane_stop(struct kt_lane *lane, struct kt_nursery *nursery);

/*
 * Whether the job has had under half of `ns` of CPU time, and only waits for more. On a machine
 * that is overloaded, that is no fault of its file's.
 */
bool kt_lane_is_starved(const struct kt_lane *lane, uint64_t ns);

/* Whether the reader has yet to read its job, which then cannot be what holds it up. */
bool kt_lane_ignores_job(const struct kt_lane *lane);

/* False if the reader has gone. The descriptors of a KT_CLOSE are closed. */
bool kt_lane_send(struct kt_lane *lane, struct kt_job *job);

/*
 * Takes what has come, and returns false if more is to follow. `result` lasts until the reply is
 * freed. `spent` says that the reader has crashed or misbehaved, or has run out of memory.
 */
bool kt_lane_receive(struct kt_lane *lane, size_t most, struct kt_job_result *result, bool *spent);

/* Forgets the killed children that have died, waiting for each until `until_ns` at the latest. */
void kt_nursery_reap(struct kt_nursery *nursery, uint64_t until_ns);

/* Whether children are stuck in the culprit's file system, or several on its tenant's account. */
bool kt_nursery_is_stuck_on(const struct kt_nursery *nursery, const struct kt_culprit *culprit,
                            uint64_t now);

#endif
