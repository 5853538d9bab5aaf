/* Sums samples by site while an input streams by, and then writes each site once. */
#ifndef KT_FORMAT_ROCM_TALLY_H
#define KT_FORMAT_ROCM_TALLY_H

#include "base/intern.h"
#include "format/rocm/rocm.h"

enum kt_wave_state {
    KT_WAVE_UNKNOWN, /* a host trap does not say */
    KT_WAVE_ISSUED,
    KT_WAVE_STALLED,
};

struct kt_wave_sums {
    uint64_t samples, issued, stalled;
    uint64_t low_lanes, high_lanes; /* by half of the mask, since a wave of 32 has no high half */
};

/* Sums under keys of the caller's type. A zeroed one is empty. */
struct kt_wave_table {
    struct kt_intern keys;
    KT_VEC(struct kt_wave_sums) sums;
};

/* Finds or adds a key's sums, which stay in place until the next call. NULL without memory. */
struct kt_wave_sums *kt_wave_table_at(struct kt_wave_table *table, const void *key, size_t size);
void kt_wave_table_free(struct kt_wave_table *table);

static inline void kt_wave_sums_add(struct kt_wave_sums *sums, uint64_t mask,
                                    enum kt_wave_state state)
{
    sums->samples++;
    sums->issued += state == KT_WAVE_ISSUED;
    sums->stalled += state == KT_WAVE_STALLED;
    sums->low_lanes += __builtin_popcount((uint32_t)mask);
    sums->high_lanes += __builtin_popcount(mask >> 32);
}

/* Names are ids from kt_gpu_tally_name, and 0 where the input lacks one. It has no padding. */
struct kt_gpu_site {
    uint32_t device, kernel, line, instruction, reason;
    uint16_t wave_size; /* 0 if the input does not say */
    uint16_t has_pc;    /* then `pc` stands for the instruction */
    uint64_t pc;
    uint64_t place; /* only the bits of place_mask */
};

struct kt_gpu_tally {
    const struct kt_rocm_options *options;
    struct kt_error *err;
    struct kt_intern names;
    struct kt_wave_table sites;
    uint64_t place_mask; /* the fields that the options ask for */
    uint32_t unmatched;  /* the kernel name of samples with no known dispatch */
    uint64_t invalid;
};

/* Free it even after a failure. */
int kt_gpu_tally_init(struct kt_gpu_tally *tally, const struct kt_rocm_options *options,
                      struct kt_error *err);
void kt_gpu_tally_free(struct kt_gpu_tally *tally);

/* The id of a name; 0 for an empty one. */
int kt_gpu_tally_name(struct kt_gpu_tally *tally, const char *text, uint32_t *id);
int kt_gpu_tally_format_name(struct kt_gpu_tally *tally, uint32_t *id, const char *format, ...)
    KT_PRINTF(3, 4);

/* The id of a stall reason, given with or without rocprofv3's long prefix. */
int kt_gpu_tally_reason(struct kt_gpu_tally *tally, const char *text, uint32_t *id);

static inline int kt_gpu_tally_add(struct kt_gpu_tally *tally, const struct kt_gpu_site *site,
                                   uint64_t mask, enum kt_wave_state state)
{
    struct kt_wave_sums *sums = kt_wave_table_at(&tally->sites, site, sizeof(*site));

    if (!sums)
        return kt_fail_memory(tally->err);
    kt_wave_sums_add(sums, mask, state);
    return 0;
}

int kt_gpu_tally_write(const struct kt_gpu_tally *tally, struct kt_profile *profile,
                       struct kt_rocm_summary *summary);

#endif
