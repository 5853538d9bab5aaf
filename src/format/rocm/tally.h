/* Sums samples by site while an input streams by, and then writes each site once. */
#ifndef KT_FORMAT_ROCM_TALLY_H
#define KT_FORMAT_ROCM_TALLY_H

#include "base/intern.h"
#include "format/rocm/rocm.h"
#include "format/rocm/waves.h"

/* Names are ids from kt_gpu_tally_name, and 0 where the input lacks one. It has no padding. */
struct kt_gpu_site {
    uint32_t device, kernel, line, instruction, reason;
    uint16_t wave_size; /* 0 if the input does not say */
    uint16_t has_pc;    /* then `pc` stands for the instruction */
    uint64_t pc;
    uint64_t place; /* only the bits of place_mask */
};

_Static_assert(sizeof(struct kt_gpu_site) == KT_WAVE_KEY_WORDS * sizeof(uint64_t),
               "a site is a key");

struct kt_gpu_tally {
    const struct kt_rocm_options *options;
    struct kt_error *err;
    struct kt_intern names;
    struct kt_wave_table sites;
    uint64_t place_mask; /* the fields that the options ask for */
    uint32_t unmatched;  /* the kernel name of samples with no known dispatch */
    uint64_t invalid;
    struct kt_gpu_interval interval; /* from the options or the input */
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
                                   struct kt_wave_sums sums)
{
    return kt_wave_table_add(&tally->sites, site, sums) ? 0 : kt_fail_memory(tally->err);
}

int kt_gpu_tally_write(struct kt_gpu_tally *tally, struct kt_profile *profile,
                       struct kt_rocm_summary *summary);

#endif
