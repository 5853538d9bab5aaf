/*
 * Divides the sampler's memory and descriptors among its parts, and each part among tenants. A
 * tenant is a cgroup, with all that it may create below itself.
 */
#ifndef KT_COLLECT_SAMPLE_BUDGET_H
#define KT_COLLECT_SAMPLE_BUDGET_H

#include "base/map.h"
#include "collect/sample/plan.h"

/* Sizes are in bytes. Without options.max_memory, only the parsers and the names have limits. */
struct kt_budget {
    uint64_t usual_parser, slow_parser;
    uint64_t dictionary, names, held_rows, profile;
    uint32_t open_sources; /* files and perf maps */
    uint64_t functions;    /* of runtimes; 0 for no limit */
};

/* Shrinks the kernel's maps to suit options.max_memory, before they are made. */
void kt_budget_fit_maps(struct kt_sample_plan *plan);

/* Divides what the maps have left. Fails if that is too little. */
int kt_budget_make(struct kt_budget *budget, const struct kt_sample_plan *plan, uint64_t map_bytes,
                   struct kt_error *err);

/* How much of something each tenant has. A zeroed one is empty. */
struct kt_shares {
    struct kt_map by_tenant;
    uint64_t total;
};

uint64_t kt_shares_of(const struct kt_shares *shares, uint64_t tenant);
void kt_shares_add(struct kt_shares *shares, uint64_t tenant, uint64_t amount);

/*
 * Whether the tenant may have more of `limit`: only while it has less than four times what is still
 * free. So one tenant alone can use four fifths, and however many do so, some is left for the next.
 */
bool kt_shares_allow(const struct kt_shares *shares, uint64_t tenant, uint64_t limit);

/* The tenant that has the most. */
uint64_t kt_shares_largest(const struct kt_shares *shares);
void kt_shares_free(struct kt_shares *shares);

#endif
