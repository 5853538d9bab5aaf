/*
 * Turns AMD GPU PC samples into a profile. A stack is device, kernel, source line, instruction and
 * stall reason, less what the input lacks. Every reader streams: memory grows with the number of
 * distinct stacks and dispatches, never with the number of samples.
 */
#ifndef KT_FORMAT_ROCM_ROCM_H
#define KT_FORMAT_ROCM_ROCM_H

#include <stdio.h>

#include "profile/gpu.h"
#include "profile/profile.h"

/* Both are borrowed. */
struct kt_rocm_input {
    FILE *stream;
    const char *name; /* for errors */
};

struct kt_rocm_options {
    unsigned wave_size;      /* 32 or 64; 0 for what the input says, or else 64 */
    unsigned doorbell_shift; /* packets: 3, or 0 for runtimes before December 2023 */
    bool gfx950;             /* packets: a snapshot may say that its PC is 8 too high */
    const char *const *keys; /* fields of the hardware id to keep as labels */
    size_t key_count;
    struct kt_gpu_interval interval; /* if the user gave it; the input may not say otherwise */
    const struct kt_notices *notices;
};

struct kt_rocm_summary {
    uint64_t samples;   /* in the profile, the unmatched ones included */
    uint64_t unmatched; /* with no known dispatch */
    uint64_t invalid;   /* snapshots that the hardware disowned; left out */
};

/* rocprofv3's CSV or JSON. `trace` is its kernel trace in CSV, or NULL. */
int kt_rocm_read_rocprof(struct kt_rocm_input samples, const struct kt_rocm_input *trace,
                         const struct kt_rocm_options *options, struct kt_profile *profile,
                         struct kt_rocm_summary *summary, struct kt_error *err);

/* The runtime's stream of 64-byte packets, from a gfx9 device. */
int kt_rocm_read_packets(struct kt_rocm_input packets, const struct kt_rocm_options *options,
                         struct kt_profile *profile, struct kt_rocm_summary *summary,
                         struct kt_error *err);

#endif
