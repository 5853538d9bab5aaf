/* Adds recorded usage to a bill: it chooses each charge's row, and prices it anew if asked. */
#include "fleet/history/bill.h"

#include <math.h>
#include <string.h>

int kt_past_bill_read_keys(const struct kt_past_bill *past, const struct kt_filter *filter,
                           struct kt_bill_keys *keys, struct kt_error *err)
{
    bool by_comm = false;

    if (kt_bill_keys_parse(keys, past->by, err))
        return -1;
    for (size_t i = 0; i < keys->count; i++)
        by_comm |= !strcmp(keys->items[i], "comm");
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

void kt_past_bill_free(struct kt_past_bill *past)
{
    KT_VEC_EACH (step, &past->steps) {
        kt_bill_free(&step->bill);
        kt_vec_free(&step->efficiencies);
    }
    kt_vec_free(&past->efficiencies);
    kt_vec_free(&past->steps);
}

uint64_t kt_past_bill_step(const struct kt_past_bill *past, uint64_t end_ns)
{
    return past->step_ns && end_ns ? (end_ns - 1) / past->step_ns * past->step_ns : 0;
}

/* Usage comes in order of time unless a clock has stepped, so the search begins at the end. */
static int find_step(struct kt_past_bill *past, uint64_t start_ns, struct kt_bill_step **found,
                     struct kt_error *err)
{
    size_t index = past->steps.count;

    while (index && past->steps.items[index - 1].start_ns >= start_ns)
        index--;
    if (index == past->steps.count || past->steps.items[index].start_ns != start_ns) {
        if (past->steps.count == KT_MAX_BILL_STEPS)
            return kt_fail_usage(err, "the trend has more than %d steps; choose longer ones",
                                 KT_MAX_BILL_STEPS);
        if (!kt_vec_reserve(&past->steps, past->steps.count + 1))
            return kt_fail_memory(err);
        struct kt_bill_step *step = &past->steps.items[index];
        memmove(step + 1, step, (past->steps.count++ - index) * sizeof(*step));
        *step = (struct kt_bill_step){.start_ns = start_ns};
        kt_bill_init(&step->bill, past->bill->depth, 0);
    }
    *found = &past->steps.items[index];
    return 0;
}

static struct kt_bill_row *row_for(struct kt_bill *bill, const struct kt_bill_keys *keys,
                                   const struct kt_charge *charge, struct kt_labels labels)
{
    if (keys->count)
        return kt_bill_group(
            bill, keys, &(struct kt_bill_row){charge->name, charge->is_cgroup, .labels = labels});
    return charge->is_cgroup
               ? kt_bill_cgroup(bill, charge->name, kt_workload_without_strays(charge->labels))
               : kt_bill_row(bill, charge->name, false);
}

/* All amounts but the CPU time, by the rule that is wanted. */
static struct kt_bill_row price(const struct kt_past_bill *past, const struct kt_charge *charge,
                                bool used, bool reserved)
{
    struct kt_bill_row row = {.gib_hours = charge->gib_hours};
    const int change = reserved - charge->reserved;

    if (reserved)
        row.unused = charge->unused;
    if (!kt_prices_given(past->prices)) {
        row.cost = fmax(charge->cost + change * charge->unused.surcharge, 0);
        row.extra_cost = fmax(charge->extra_cost + change * charge->unused.cost, 0);
    } else if (used) {
        row.unused.cost = kt_usage_cost(past->prices, row.unused.cpu_seconds, row.unused.gib_hours);
        row.extra_cost = kt_usage_cost(past->prices, 0, row.gib_hours) + row.unused.cost;
        row.cost = kt_usage_cost(past->prices, (double)charge->cpu_ns / KT_NS_PER_SECOND, 0) +
                   row.extra_cost;
    }
    return row;
}

static bool add_efficiency(kt_row_efficiencies *all, size_t row, const struct kt_efficiency *part)
{
    if (row == all->count && !kt_vec_push(all, (struct kt_efficiency){0}))
        return false;
    kt_efficiency_add(&all->items[row], part);
    return true;
}

int kt_past_bill_add(struct kt_past_bill *past, const struct kt_bill_keys *keys,
                     const struct kt_charge *charge, struct kt_labels labels,
                     const struct kt_efficiency *efficiency, struct kt_error *err)
{
    const bool anew = kt_prices_given(past->prices);
    const bool used = kt_bill_row_is_usage(
        &(struct kt_bill_row){.name = charge->name, .is_cgroup = charge->is_cgroup});
    const bool reserved = past->charge ? past->charge == KT_CHARGE_RESERVED : charge->reserved;
    const struct kt_bill_row amounts = price(past, charge, used, reserved);
    /* The cycles of idle CPUs would say nothing about the work of the host that bears them. */
    const struct kt_efficiency of_work = used ? *efficiency : (struct kt_efficiency){0};
    struct kt_bill_step *step = NULL;

    if (note_currency(past, anew ? past->prices->currency : charge->currency, err) ||
        (past->step_ns && find_step(past, kt_past_bill_step(past, charge->end_ns), &step, err)))
        return -1;

    struct kt_bill *bill = step ? &step->bill : past->bill;
    struct kt_bill_row *row = row_for(bill, keys, charge, labels);
    if (!row || !add_efficiency(step ? &step->efficiencies : &past->efficiencies,
                                (size_t)(row - bill->rows.items), &of_work))
        return kt_fail_memory(err);
    kt_efficiency_add(&past->overall, &of_work);
    kt_bill_row_add(row, &amounts, 0);
    /* A host's row bears the cost of its idle time, which is still no CPU time that it used. */
    const uint64_t cpu_ns = used || !row->is_cgroup ? charge->cpu_ns : 0;
    /* Through whole nanoseconds, so that the order of adding does not matter. */
    row->cpu_seconds = (double)(kt_usage_cpu_ns(row) + cpu_ns) / KT_NS_PER_SECOND;

    past->bill->has_memory |= charge->has_memory;
    past->bill->reserved |= reserved;
    past->requests |= amounts.unused.requests;
    past->memory_unbilled |=
        anew ? past->prices->gib_hour.given && charge->lacks_memory : charge->memory_unbilled;
    if (!anew)
        kt_uncounted_add(&past->uncounted, &charge->uncounted);
    past->unpriced_ns += used && !anew ? charge->unpriced_ns : 0;
    past->first_unix_ns =
        past->last_unix_ns ? KT_MIN(past->first_unix_ns, charge->start_ns) : charge->start_ns;
    past->last_unix_ns = KT_MAX(past->last_unix_ns, charge->end_ns);
    return 0;
}
