/* The counted ratios that go with a profile's flame graph. They come from the usage beside it. */
#include "fleet/history/history.h"

/* Usage is kept for whole cgroups, so it does not describe a part of one. */
static bool keeps_cgroups_whole(const struct kt_filter *filter)
{
    for (size_t i = 0; i < filter->where_count; i++)
        if (!strcmp(filter->where[i].key, "comm"))
            return false;
    return !filter->focus && !filter->ignore;
}

int kt_load_cgroup_efficiencies(const char *folder, const char *url, const struct kt_filter *filter,
                                struct kt_span span, struct kt_cgroup_efficiencies *cgroups,
                                struct kt_error *err)
{
    /* With a price of its own, a bill does not mind that the agents' currencies differ. */
    static const struct kt_prices any_price = {.cpu_hour = {.given = true}};
    struct kt_filter within = *filter;
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    KT_CLEANUP(kt_past_bill_free) struct kt_past_bill past = {&bill, .prices = &any_price};

    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 0);
    /* Usage outlives profiles. */
    within.since_unix_ns = KT_MAX(filter->since_unix_ns, span.start_unix_ns);
    if (!span.start_unix_ns || !keeps_cgroups_whole(filter))
        return 0;
    if (folder ? kt_store_load_bill(folder, &within, &(struct kt_notices){0}, &past, err)
               : kt_clickhouse_load_bill(url, &within, &past, err))
        return -1;
    for (size_t i = 0; i < bill.rows.count; i++)
        if (bill.rows.items[i].is_cgroup &&
            kt_cgroup_efficiencies_add(cgroups, bill.rows.items[i].name,
                                       &past.efficiencies.items[i], err))
            return -1;
    return 0;
}
