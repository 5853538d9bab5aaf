/*
 * Counting by cgroup from the totals that the scheduler keeps for each task. It knows only CPU
 * times and switches, and in return costs nothing at a switch.
 */
#ifndef KT_COLLECT_COUNT_CENSUS_H
#define KT_COLLECT_COUNT_CENSUS_H

#include "census_format.h"
#include "collect/loader.h"
#include "collect/scope.h"

struct kt_census;

/* What a drain finds beside the rows. */
struct kt_census_rest {
    struct census_row lost;
    uint64_t idle_ns; /* online time that no row has; it means something for the whole machine */
    uint64_t unlisted;
};

/* The target must be made of cgroups, and every task must be in sight. */
bool kt_census_suits(const struct kt_scope *scope);

int kt_census_open(const struct kt_scope *scope, struct kt_census **census, struct kt_error *err);
void kt_census_free(struct kt_census *census);

/* Visits every task, which ends an interval. The first time only marks where each task stands. */
int kt_census_take(struct kt_census *census, struct kt_error *err);
uint64_t kt_census_taken_ns(const struct kt_census *census);

/* Follows each kt_census_take. Gives `visit` each cgroup's id and its census_row. */
int kt_census_drain(struct kt_census *census, kt_bpf_visitor *visit, void *context,
                    struct kt_census_rest *rest, struct kt_error *err);

/* In its programs at tracepoints. A visit to every task is in the calling thread's own time. */
uint64_t kt_census_busy_ns(const struct kt_census *census);

uint64_t kt_census_map_bytes(const struct kt_census *census);

#endif
