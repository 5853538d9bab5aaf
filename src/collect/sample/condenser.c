/* Weighs chains of callers in a table of fixed size. A collision can only keep a frame too many. */
#include "collect/sample/condenser.h"

#include "walk_format.h"

#define SLOTS (1U << 18)
/* The share of all samples from which a chain of callers, and a process, counts as common. */
#define COMMON_CHAIN 0.0005
#define COMMON_PROCESS 0.01

/* Adds the weight, and returns the share that the hash now has. */
static double weigh(struct kt_condenser *condenser, uint64_t hash, double weight)
{
    double *slot = &condenser->weights[hash >> 32 & (SLOTS - 1)];

    *slot += weight;
    return *slot / condenser->total;
}

/* Replaces a frame by one with no address, and no line unless it is to keep that. */
static int widen(struct kt_profile *profile, uint32_t *id, bool keeps_line, struct kt_error *err)
{
    struct kt_frame frame = *kt_profile_frame(profile, *id);

    frame.address = 0;
    if (!keeps_line && frame.kind == KT_FRAME_NATIVE)
        frame.line = 0;
    return kt_profile_add_frame(profile, &frame, id, err);
}

static int widen_caller(struct kt_condenser *condenser, struct kt_profile *profile, uint32_t *id,
                        struct kt_error *err)
{
    while (condenser->functions.count <= *id)
        if (!kt_vec_push(&condenser->functions, 0))
            return kt_fail_memory(err);

    uint32_t *known = &condenser->functions.items[*id];
    if (*known)
        *id = *known - 1;
    else if (widen(profile, id, false, err))
        return -1;
    *known = *id + 1;
    return 0;
}

int kt_condenser_take(struct kt_condenser *condenser, struct kt_profile *profile, uint32_t *frames,
                      uint64_t process, double weight, bool apply, struct kt_condensed *stack,
                      struct kt_error *err)
{
    const struct kt_frame marker = {.function = "[rare calls]", .kind = KT_FRAME_MARKER};
    const size_t callers = stack->depth ? stack->depth - 1 : 0;
    size_t common = 0;
    uint64_t chain = 0;

    if (!condenser->weights && !(condenser->weights = calloc(SLOTS, sizeof(double))))
        return kt_fail_memory(err);
    condenser->total += weight;
    stack->process_is_rare = weigh(condenser, process, weight) < COMMON_PROCESS && apply;
    for (size_t i = 0; i < callers; i++) {
        chain = walk_mix(chain, kt_profile_frame_name_id(profile, frames[i]));
        common += weigh(condenser, chain, weight) >= COMMON_CHAIN && common == i;
    }
    if (!apply || !stack->depth)
        return 0;
    for (size_t i = 0; i < common; i++)
        if (widen_caller(condenser, profile, &frames[i], err))
            return -1;
    stack->elided = common < callers;
    if (stack->elided) {
        frames[common + 1] = frames[callers];
        stack->depth = common + 2;
        if (kt_profile_add_frame(profile, &marker, &frames[common], err))
            return -1;
    }
    return widen(profile, &frames[stack->depth - 1], true, err);
}

void kt_condenser_free(struct kt_condenser *condenser)
{
    kt_free_pointer(&condenser->weights);
    kt_vec_free(&condenser->functions);
    condenser->total = 0;
}
