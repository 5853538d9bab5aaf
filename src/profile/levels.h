/*
 * What a merged profile remembers of its levels. A host's level is the mean over the time that its
 * sources cover, so sources that overlap add, and hosts add. Rows may have lost their host's label.
 */
#ifndef KT_PROFILE_LEVELS_H
#define KT_PROFILE_LEVELS_H

#include "base/intern.h"
#include "profile/timeline.h"

struct kt_profile;

/* What one host adds to one value of a row. */
struct kt_level_part {
    double amount_ns; /* each source's amount times its duration */
    double shown;     /* the whole number that the row holds of it */
};

/* One host's share of one column. */
struct kt_level_series {
    uint32_t column;
    const struct kt_profile *source; /* whose amounts are being added; NULL once settled */
    uint64_t source_ns;              /* that it measured */
    KT_VEC(struct kt_span) spans;    /* in order, and apart */
    struct kt_intern rows;
    KT_VEC(struct kt_level_part) parts; /* in the order of `rows` */
};

/* A zeroed one is empty. */
struct kt_levels {
    bool is_started;
    struct kt_intern hosts, keys;
    KT_VEC(struct kt_level_series) series; /* in the order of `keys` */
};

/* Notes that the host covers the source's time, and finds its series. NULL if memory runs out. */
struct kt_level_series *kt_levels_cover(struct kt_levels *levels, const char *host, uint32_t column,
                                        const struct kt_profile *source);

/* Adds an amount of that source, which the row may hold already. False if memory runs out. */
bool kt_level_add(struct kt_level_series *series, uint32_t row, double amount, bool is_shown);

/* Brings the profile's rows up to date. */
void kt_levels_settle(struct kt_levels *levels, struct kt_profile *profile);
void kt_levels_free(struct kt_levels *levels);

#endif
