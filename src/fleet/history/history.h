/* Reading what agents have recorded, from a store folder or from ClickHouse. */
#ifndef KT_FLEET_HISTORY_H
#define KT_FLEET_HISTORY_H

#include "metric/cost.h"
#include "profile/merge.h"

struct kt_path_list {
    KT_VEC(char *) paths;
};

void kt_path_list_free(struct kt_path_list *list);

/*
 * Appends the store's pprof files that the filter's time bounds may cover, oldest first. A running
 * agent may remove one at any time. A folder that no agent has written to is an error.
 */
int kt_store_list(const char *folder, const struct kt_filter *filter, struct kt_path_list *list,
                  struct kt_error *err);

/*
 * Adds the fleet's samples that pass the filter to `profile`, summed by the server. Unless the
 * filter regroups, only comm is kept: all labels would mean each stack once for every host.
 */
int kt_clickhouse_load_profile(const char *url, const struct kt_filter *filter,
                               struct kt_profile *profile, struct kt_error *err);

#define KT_BILL_NO_LABEL "[none]"

/* What a loader adds to. Set the first three fields and zero the rest. */
struct kt_past_bill {
    struct kt_bill *bill;           /* made by kt_bill_init, for no events */
    const char *by;                 /* NULL for a row a cgroup, or else a label such as "pod" */
    const struct kt_prices *prices; /* if it has any, they replace the costs that agents charged */
    char currency[16];              /* two currencies in one bill are an error */
    uint64_t first_unix_ns, last_unix_ns; /* the time that the usage spans */
    uint64_t unpriced_ns;                 /* CPU time for which the agents charged nothing */
};

/*
 * Both use the filter's labels and time bounds. An interval belongs to the moment when it ended,
 * so that the bills of adjoining periods add up.
 */
int kt_store_load_bill(const char *folder, const struct kt_filter *filter,
                       struct kt_past_bill *past, struct kt_error *err);
int kt_clickhouse_load_bill(const char *url, const struct kt_filter *filter,
                            struct kt_past_bill *past, struct kt_error *err);

#endif
