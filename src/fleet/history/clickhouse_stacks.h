/* Fetches the stacks that a fleet's sums refer to, and then their frames. */
#ifndef KT_FLEET_HISTORY_CLICKHOUSE_STACKS_H
#define KT_FLEET_HISTORY_CLICKHOUSE_STACKS_H

#include "fleet/history/query.h"

struct kt_fleet_stack {
    size_t first, depth; /* in `links` */
    bool found;          /* the server still has it, and all of its frames */
};

/* A zeroed one is empty. The caller fills `ids`, and loading fills the rest. */
struct kt_fleet_stacks {
    struct kt_intern ids; /* numbers the server's ids densely */
    struct kt_fleet_stack *by_id;
    KT_VEC(uint32_t) links; /* all stacks' frames: first dense ids, in the end the profile's */
};

/* Adds the frames to `profile`. The filter's time bounds say on which days to look. */
int kt_fleet_stacks_load(struct kt_fleet_stacks *stacks, struct kt_query *query,
                         const struct kt_filter *filter, struct kt_profile *profile,
                         struct kt_error *err);
void kt_fleet_stacks_free(struct kt_fleet_stacks *stacks);

#endif
