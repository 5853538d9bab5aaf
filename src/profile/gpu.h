/*
 * What a GPU's sample is worth. A GPU's values count samples, so those of two runs add up only once
 * they are counted at the same sampling interval.
 */
#ifndef KT_PROFILE_GPU_H
#define KT_PROFILE_GPU_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct kt_profile;

enum kt_gpu_unit {
    KT_GPU_CYCLES,
    KT_GPU_MICROSECONDS,
    KT_GPU_INSTRUCTIONS,
};

struct kt_gpu_interval {
    uint64_t length; /* 0 if it is not known */
    enum kt_gpu_unit unit;
};

/* An interval as it is typed and stored: "1048576cycles", "512us" or "4096instructions". */
struct kt_gpu_interval_text {
    char text[40];
};

struct kt_gpu_interval_text kt_gpu_interval_text(struct kt_gpu_interval interval);
int kt_gpu_interval_parse(const char *text, struct kt_gpu_interval *interval, struct kt_error *err);

/* Makes `known` the same as `more`, unless that is not known. Fails if both are, and differ. */
int kt_gpu_interval_agree(struct kt_gpu_interval *known, struct kt_gpu_interval more,
                          struct kt_error *err);

/* The interval at which the profile's GPU totals are counted. Setting it changes no value. */
struct kt_gpu_interval kt_profile_gpu_interval(const struct kt_profile *profile);
void kt_profile_set_gpu_interval(struct kt_profile *profile, struct kt_gpu_interval interval);

/* The total of "gpu-samples"; KT_NO_COLUMN if the profile has no such samples. */
uint32_t kt_profile_gpu_column(const struct kt_profile *profile);

/* Fails unless the GPU samples of one can be weighed against the other's. Both must have some. */
int kt_profile_check_gpu_intervals(const struct kt_profile *first, const struct kt_profile *second,
                                   struct kt_error *err);

/* Whether the column's amounts depend on the interval, as all of a GPU's but its samples do. */
bool kt_profile_is_gpu_total(const struct kt_profile *profile, uint32_t column);

/* Counts the GPU totals as if sampled at this length, in the same unit, which must be known. */
void kt_profile_recount_gpu(struct kt_profile *profile, uint64_t length);

#endif
