/* Adds recorded usage to a bill: it chooses each charge's row, and prices it anew if asked. */
#include "fleet/history/bill.h"

#include <string.h>

int kt_past_bill_check_keys(const struct kt_past_bill *past, const struct kt_filter *filter,
                            struct kt_error *err)
{
    bool by_comm = past->by && !strcmp(past->by, "comm");

    for (size_t i = 0; i < filter->where_count; i++)
        by_comm |= !strcmp(filter->where[i].key, "comm");
    return by_comm ? kt_fail_usage(err, "usage is kept for each cgroup, not for each comm") : 0;
}

static int note_currency(struct kt_past_bill *past, const char *currency, struct kt_error *err)
{
    if (*currency && *past->currency && strcmp(currency, past->currency) != 0)
        return kt_fail(err,
                       "costs in %s and in %s do not add up; choose hosts with --where, or give "
                       "new prices",
                       past->currency, currency);
    if (*currency)
        snprintf(past->currency, sizeof(past->currency), "%s", currency);
    return 0;
}

/* Without the label, [idle] and its like keep their own rows rather than hide among cgroups. */
static struct kt_bill_row *row_for(const struct kt_past_bill *past, const struct kt_charge *charge,
                                   const char *label)
{
    if (label && *label)
        return kt_bill_row(past->bill, label, true);
    if (!charge->is_cgroup)
        return kt_bill_row(past->bill, charge->name, false);
    return past->by ? kt_bill_row(past->bill, KT_BILL_NO_LABEL, false)
                    : kt_bill_cgroup(past->bill, charge->name, charge->labels);
}

int kt_past_bill_add(struct kt_past_bill *past, const struct kt_charge *charge, const char *label,
                     struct kt_error *err)
{
    const bool anew = kt_prices_given(past->prices);
    const bool used = kt_bill_row_is_usage(
        &(struct kt_bill_row){.name = charge->name, .is_cgroup = charge->is_cgroup});

    if (note_currency(past, anew ? past->prices->currency : charge->currency, err))
        return -1;
    struct kt_bill_row *row = row_for(past, charge, label);
    if (!row)
        return kt_fail_memory(err);
    /* A host's row bears the cost of its idle time, which is still no CPU time that it used. */
    const uint64_t cpu_ns = used || !row->is_cgroup ? charge->cpu_ns : 0;
    /* Through whole nanoseconds, so that the order of adding does not matter. */
    row->cpu_seconds = (double)(kt_usage_cpu_ns(row) + cpu_ns) / KT_NS_PER_SECOND;
    row->gib_hours += charge->gib_hours;
    if (!anew)
        row->cost += charge->cost;
    else if (used)
        row->cost += kt_usage_cost(past->prices, (double)charge->cpu_ns / KT_NS_PER_SECOND,
                                   charge->gib_hours);

    past->bill->has_memory |= charge->has_memory;
    past->memory_unbilled |=
        anew ? past->prices->gib_hour.given && charge->lacks_memory : charge->memory_unbilled;
    past->unpriced_ns += used && !anew ? charge->unpriced_ns : 0;
    past->first_unix_ns =
        past->last_unix_ns ? KT_MIN(past->first_unix_ns, charge->start_ns) : charge->start_ns;
    past->last_unix_ns = KT_MAX(past->last_unix_ns, charge->end_ns);
    return 0;
}
