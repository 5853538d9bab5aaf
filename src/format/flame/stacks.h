/* A profile's rows as sorted stacks of names: what both kinds of flame graph are drawn from. */
#ifndef KT_FORMAT_FLAME_STACKS_H
#define KT_FORMAT_FLAME_STACKS_H

#include "base/intern.h"
#include "format/flame/flame.h"
#include "format/flame/palette.h"
#include "profile/identity.h"

#define KT_FLAME_TITLE "Flame graph"

struct kt_flame_name {
    const char *text;
    const char *module; /* the file's name, or NULL */
    enum kt_flame_kind kind;
    const char *function; /* where the text names only one of its lines; else NULL */
};

struct kt_flame_stack {
    size_t start; /* in `frames` */
    const double *values;
    uint32_t row, depth;  /* the row is the profile's, or the base's */
    uint32_t cgroup : 31; /* its id in `cgroups` plus 1, or 0 */
    uint32_t in_base : 1;
};

/*
 * Borrows the profile and the base. Names are numbered in order, keys first, and stacks are sorted
 * by their names and then their cgroup. A zeroed one is empty.
 */
struct kt_flame_stacks {
    const struct kt_profile *profile;
    const struct kt_flame_options *options;
    KT_VEC(struct kt_flame_name) names;
    KT_VEC(uint32_t) frames;
    KT_VEC(struct kt_flame_stack) stacks;
    struct kt_intern cgroups;
    struct kt_identities identities;
    size_t column_count; /* the profile's, and those of a diff */
    size_t max_depth;
};

int kt_flame_stacks_build(struct kt_flame_stacks *stacks, const struct kt_profile *profile,
                          const struct kt_flame_options *options, struct kt_error *err);
void kt_flame_stacks_free(struct kt_flame_stacks *stacks);

/* Sets `sums`, one a column, to the total of the stacks from `first` up to `end`. */
void kt_flame_stacks_sum(const struct kt_flame_stacks *stacks, size_t first, size_t end,
                         double *sums);

/* How many frames a stack shares with the one before it. */
size_t kt_flame_stacks_shared(const struct kt_flame_stacks *stacks, size_t index);

/* Whether the boxes on the root are cgroups. */
bool kt_flame_starts_with_cgroups(const struct kt_flame_stacks *stacks);

/* One line on when the profile was taken, what it scaled and what it lost; may be empty. */
void kt_flame_caption(const struct kt_profile *profile, char *text, size_t size);

#endif
