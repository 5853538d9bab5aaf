/* What top shows with --off-cpu: how long each cgroup's threads waited, why, and behind whom. */
#ifndef KT_CLI_TOP_WAITS_H
#define KT_CLI_TOP_WAITS_H

#include "metric/cost.h"
#include "profile/profile.h"

/* The first four are signs of trouble, and have columns. Idle threads wait for the others. */
#define CLI_TOP_TROUBLES 4
#define CLI_TOP_REASONS 7

extern const char *const cli_top_reasons[CLI_TOP_REASONS];

/* A cgroup's threads were ready to run for this long, while the neighbour's had the CPU. */
struct cli_top_pair {
    const char *cgroup, *neighbour;
    double seconds;
};

struct cli_top_waited {
    double seconds[CLI_TOP_REASONS];
};

/*
 * The waits of the last few seconds, in which older ones fade. One interval would be too noisy,
 * since short waits are sampled. A zeroed one
 * is empty. Cgroups are named as the bill's rows are.
 */
struct cli_top_waits {
    struct kt_intern cgroups, pair_keys; /* their ids are indices into the next two */
    KT_VEC(struct cli_top_waited) waited;
    KT_VEC(struct cli_top_pair) pairs;
    double elapsed_seconds; /* faded in the same way */
};

/* Adds a drain of a sampler whose key is the cgroup. The bill gives only the depth. */
int cli_top_waits_add(struct cli_top_waits *waits, const struct kt_profile *profile,
                      const struct kt_bill *bill, struct kt_error *err);

/*
 * Ends the bill's interval: puts the worst pair first, and gives a row to each cgroup that was in
 * trouble and never ran. `next` is empty, and gets the faded waits; further ones go there.
 */
int cli_top_waits_finish(struct cli_top_waits *waits, struct kt_bill *bill,
                         struct cli_top_waits *next, struct kt_error *err);

/* In seconds a second. */
double cli_top_waited(const struct cli_top_waits *waits, const char *cgroup, size_t reason);
void cli_top_waits_free(struct cli_top_waits *waits);

#endif
