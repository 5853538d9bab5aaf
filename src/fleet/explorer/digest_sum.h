/*
 * Sums a digest's intervals back into a profile. A level, such as resident memory, becomes its mean
 * over the time in which a host measured it, and hosts add up.
 */
#ifndef KT_FLEET_EXPLORER_DIGEST_SUM_H
#define KT_FLEET_EXPLORER_DIGEST_SUM_H

#include "fleet/explorer/digest.h"

/* The sum of one host's intervals that have the same events, at the same rates. */
struct kt_digest_part {
    uint32_t events;
    const char *host;
    size_t intervals;
    struct kt_span span;
    uint64_t covered_ns;        /* by its intervals, which may leave gaps */
    struct kt_profile *profile; /* it gets its rows at the end */
    KT_VEC(uint32_t) seen;      /* the digest's rows that occur */
    KT_VEC(double) values;      /* a row of columns for each of those; a level times its time */
    KT_VEC(uint32_t) places;    /* by the digest's row: its index in `seen` plus 1, or 0 */
};

/* Set the first three fields and zero the rest. The digest may grow meanwhile. */
struct kt_digest_sum {
    const struct kt_digest *digest;
    const struct kt_filter *filter; /* its labels and keys count; the caller chooses the times */
    size_t stride;                  /* each interval counts this many times */
    KT_VEC(struct kt_digest_part) parts;
    const char *host;          /* of the latest interval that named one */
    struct kt_profile *result; /* of the parts that are finished */
};

int kt_digest_sum_add(struct kt_digest_sum *sum, const struct kt_digested *interval,
                      struct kt_error *err);

/* Makes the profile that merging the intervals' own would. The caller frees it. */
int kt_digest_sum_finish(struct kt_digest_sum *sum, struct kt_profile **profile,
                         struct kt_error *err);
void kt_digest_sum_free(struct kt_digest_sum *sum);

#endif
