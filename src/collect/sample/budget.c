/* The arithmetic of --max-memory. docs/symbols.md gives the same parts in a table. */
#include "collect/sample/budget.h"

#include <sys/resource.h>

#define MIB (1ULL << 20)
/* Code, libraries and stacks of all the processes, and the kernel's symbols. */
#define FIXED_BYTES (32 * MIB)
#define LEAST_TO_DIVIDE (16 * MIB)
#define MOST_FOR_A_PARSER (8192 * MIB)
#define NAMES_WITHOUT_BUDGET (256 * MIB)
#define ROW_BYTES 256 /* in both generations, unless rows have many details */
#define THREAD_BYTES 256
#define DESCRIPTORS_FOR_A_SOURCE 3
#define MOST_OPEN_SOURCES 3072

void kt_budget_fit_maps(struct kt_sample_plan *plan)
{
    const uint64_t all = plan->options.max_memory;

    if (!all)
        return;
    plan->settings.by_tenant = true;
    for (size_t i = 0; i < plan->settings.event_count; i++)
        plan->settings.events[i].paced = plan->events[i].frequency != 0;

    const uint64_t row_bytes =
        KT_MAX(ROW_BYTES, 24ULL * (2 + plan->settings.key_words + plan->settings.value_words));
    plan->options.max_stacks = (uint32_t)KT_MIN(plan->options.max_stacks, all / 16 / row_bytes);
    plan->max_threads = (uint32_t)KT_MIN(plan->max_threads, all / 16 / THREAD_BYTES);
    plan->settings.pool_words = (uint32_t)KT_MIN(plan->settings.pool_words, all / 4 / 8 * 2);
    while (plan->ring_bytes > MIB && plan->ring_bytes > all / 32) {
        plan->ring_bytes /= 2;
        plan->settings.late_ring_bytes = plan->settings.late_ring_bytes / 2 - 32768;
        plan->settings.wake_ring_bytes /= 2;
    }
    plan->late_bytes = KT_MIN(8 * (size_t)plan->ring_bytes, all / 32);
}

/* Half of the descriptors that the events leave. The rest are for whoever uses the sampler. */
static uint32_t open_sources(const struct kt_sample_plan *plan)
{
    const uint64_t events = (uint64_t)plan->settings.cpu_count * plan->settings.event_count;
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);

    const uint64_t left = limit.rlim_cur - KT_MIN(limit.rlim_cur, 2 * events + 64);
    return (uint32_t)KT_MIN(KT_MAX(left / 2 / DESCRIPTORS_FOR_A_SOURCE, 8), MOST_OPEN_SOURCES);
}

int kt_budget_make(struct kt_budget *budget, const struct kt_sample_plan *plan, uint64_t map_bytes,
                   struct kt_error *err)
{
    const uint64_t all = plan->options.max_memory;
    const uint64_t taken = map_bytes + plan->late_bytes + FIXED_BYTES;

    if (!all) {
        const uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
        const uint64_t parser = KT_MIN(machine / 4, MOST_FOR_A_PARSER);
        *budget =
            (struct kt_budget){parser,     parser,     UINT64_MAX,         NAMES_WITHOUT_BUDGET,
                               UINT64_MAX, UINT64_MAX, open_sources(plan), 0};
        return 0;
    }
    if (all < taken + LEAST_TO_DIVIDE)
        return kt_fail_usage(err,
                             "sampling needs %lluM more memory than is allowed; raise --max-memory",
                             (taken + LEAST_TO_DIVIDE - all) / MIB + 1);

    /* What is left of the hundred goes to a table on its way in, and to writing a profile out. */
    const uint64_t percent = (all - taken) / 100;
    *budget = (struct kt_budget){.usual_parser = 22 * percent,
                                 .slow_parser = 33 * percent,
                                 .dictionary = 11 * percent,
                                 .functions = 7 * percent,
                                 .names = 5 * percent,
                                 .held_rows = 4 * percent,
                                 .profile = 10 * percent,
                                 .open_sources = open_sources(plan)};
    return 0;
}

/* The map's values are the amounts themselves, which are never 0. */
uint64_t kt_shares_of(const struct kt_shares *shares, uint64_t tenant)
{
    return (uintptr_t)kt_map_get(&shares->by_tenant, tenant);
}

void kt_shares_add(struct kt_shares *shares, uint64_t tenant, uint64_t amount)
{
    if (amount)
        kt_map_put(&shares->by_tenant, tenant, (void *)(kt_shares_of(shares, tenant) + amount));
    shares->total += amount;
}

bool kt_shares_allow(const struct kt_shares *shares, uint64_t tenant, uint64_t limit)
{
    return shares->total < limit && kt_shares_of(shares, tenant) / 4 < limit - shares->total;
}

uint64_t kt_shares_largest(const struct kt_shares *shares)
{
    const struct kt_map_slot *largest = NULL;
    size_t cursor = 0;

    for (const struct kt_map_slot *slot; (slot = kt_map_next(&shares->by_tenant, &cursor));)
        if (!largest || (uintptr_t)slot->value > (uintptr_t)largest->value)
            largest = slot;
    return largest ? largest->key : 0;
}

void kt_shares_free(struct kt_shares *shares)
{
    kt_map_free(&shares->by_tenant, NULL);
    shares->total = 0;
}
