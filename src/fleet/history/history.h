/*
 * Reading what agents have recorded, from a store folder or from ClickHouse. An interval belongs to
 * the moment when it ended, so that adjoining periods add up. A store's damaged and missing files
 * are left out and named in notices, and a folder that no agent has written to is an error.
 */
#ifndef KT_FLEET_HISTORY_H
#define KT_FLEET_HISTORY_H

#include "metric/efficiency.h"
#include "metric/group.h"
#include "profile/merge.h"

#define KT_TIME_TEXT_SIZE 32

/* Writes a time in UTC, as --since takes it, and returns the text. */
const char *kt_spell_time(char text[KT_TIME_TEXT_SIZE], uint64_t unix_ns);

/* It may take over `*profile`. */
typedef int kt_profile_visitor(void *context, struct kt_profile **profile, const char *path,
                               struct kt_error *err);

/* Reads the store's profiles that lie within the filter's time bounds, oldest first. */
int kt_store_visit_profiles(const char *folder, const struct kt_filter *filter,
                            const struct kt_notices *notices, kt_profile_visitor *visit,
                            void *context, struct kt_error *err);

/*
 * Adds the fleet's samples that pass the filter to `profile`, summed by the server. Unless the
 * filter regroups, only comm is kept: all labels would mean each stack once for every host.
 */
int kt_clickhouse_load_profile(const char *url, const struct kt_filter *filter,
                               struct kt_profile *profile, struct kt_error *err);

#define KT_MAX_BILL_STEPS 10000

/* One for each row of a bill. */
typedef KT_VEC(struct kt_efficiency) kt_row_efficiencies;

/* The bill of the intervals that ended after `start_ns`, and within one step of it. */
struct kt_bill_step {
    uint64_t start_ns;
    struct kt_bill bill;
    kt_row_efficiencies efficiencies;
};

/* What a loader adds to. Set the fields up to `keys`, and zero the rest. */
struct kt_past_bill {
    struct kt_bill *bill; /* made by kt_bill_init, for no events */
    const char *by;       /* NULL for a row a cgroup, or else as kt_bill_keys_parse takes */
    const struct kt_prices *prices; /* if it has any, they replace the costs that agents charged */
    enum kt_charge_rule charge;
    uint64_t step_ns;       /* unless 0, the rows go into `steps`, which are counted from 1970 */
    struct kt_intern *keys; /* unless NULL, a store adds the keys of the labels that it meets */

    KT_VEC(struct kt_bill_step) steps;    /* those that have usage, the oldest first */
    kt_row_efficiencies efficiencies;     /* of `bill` */
    struct kt_efficiency overall;         /* of all rows, in all steps */
    char currency[16];                    /* two currencies in one bill are an error */
    uint64_t first_unix_ns, last_unix_ns; /* the time that the usage spans */
    uint64_t unpriced_ns;                 /* CPU time for which the agents charged nothing */
    struct kt_uncounted uncounted;        /* of all rows, if the costs are the agents' */
    bool memory_unbilled;                 /* memory has a price, but was not always measured */
    unsigned requests; /* a set of enum kt_requests, for what was charged by reservation */
};

/* Frees all but `bill`. */
void kt_past_bill_free(struct kt_past_bill *past);

/* Both use the filter's labels and time bounds. */
int kt_store_load_bill(const char *folder, const struct kt_filter *filter,
                       const struct kt_notices *notices, struct kt_past_bill *past,
                       struct kt_error *err);
int kt_clickhouse_load_bill(const char *url, const struct kt_filter *filter,
                            struct kt_past_bill *past, struct kt_error *err);

/*
 * Adds the ratios that were counted in each cgroup during `span`, which is that of a profile loaded
 * with this filter. They come from the store in `folder` or, if that is NULL, from ClickHouse. It
 * adds nothing if the filter keeps only a part of a cgroup's samples.
 */
int kt_load_cgroup_efficiencies(const char *folder, const char *url, const struct kt_filter *filter,
                                struct kt_span span, struct kt_cgroup_efficiencies *cgroups,
                                struct kt_error *err);

#endif
