/*
 * Keeps one long profile from growing without end. A compiler's stacks hardly ever recur, so each
 * sample would be a row. Once the profile has used its budget, a stack keeps its outer frames as
 * far as they are common, then "[rare calls]", and then its leaf. So each function's own time stays
 * exact, and so does all that a flame graph is wide enough to show.
 */
#ifndef KT_COLLECT_SAMPLE_CONDENSER_H
#define KT_COLLECT_SAMPLE_CONDENSER_H

#include "base/vec.h"
#include "profile/profile.h"

/* A zeroed one is ready, and takes no memory until it is first used. It serves one profile. */
struct kt_condenser {
    double *weights; /* of chains of callers and of processes, by a hash of each */
    double total;
    KT_VEC(uint32_t) functions; /* by frame: 1 + the frame that stands for its whole function */
};

struct kt_condensed {
    size_t depth;
    bool elided;          /* frames were left out */
    bool process_is_rare; /* so its pid is not worth rows of its own */
};

/*
 * Learns from a stack, outermost first, with this weight. Set stack->depth, and zero the rest. With
 * `apply` it also rewrites `frames`, which never get longer.
 */
int kt_condenser_take(struct kt_condenser *condenser, struct kt_profile *profile, uint32_t *frames,
                      uint64_t process, double weight, bool apply, struct kt_condensed *stack,
                      struct kt_error *err);
void kt_condenser_free(struct kt_condenser *condenser);

#endif
