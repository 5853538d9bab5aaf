/* Reads each cgroup's memory at a drain, and charges the time between two readings. */
#include "collect/count/memory.h"

#include "base/util.h"
#include "collect/scope_walk.h"
#include "host/cgroup.h"

/* Thousands of cgroups are slow to read, so a look is followed by a rest this many times longer. */
#define REST_FACTOR 200
#define FREE_LOOK_NS (2 * KT_NS_PER_MS)

struct look {
    struct kt_counts *held;
    uint64_t cgroups, of_tenants;
};

bool kt_memory_of_cgroup(int folder, uint64_t *bytes)
{
    char text[32];
    const bool found = kt_cgroup_read(folder, "memory.current", text, sizeof(text)) ||
                       kt_cgroup_read(folder, "memory.usage_in_bytes", text, sizeof(text));

    *bytes = strtoull(text, NULL, 10);
    return found;
}

static bool read_usage(void *context, struct kt_scope_step *step)
{
    struct look *look = context;

    look->cgroups++;
    look->of_tenants += step->of_tenant;
    /* The root of v2 has no figure of its own; elsewhere, none means none below either. */
    if (!kt_memory_of_cgroup(step->folder, &step->total) && *step->path)
        return false;
    look->held->has_memory = true;
    return true;
}

static bool hold(void *context, const struct kt_scope_step *step, uint64_t bytes)
{
    const struct look *look = context;
    struct kt_count_row *row = kt_counts_row(
        look->held, &(struct kt_count_key){.cgroup = step->path, .labels = step->labels});

    if (row)
        row->memory_byte_seconds = (double)bytes;
    return row;
}

static int look(struct kt_count_memory *memory, const struct kt_scope *scope, struct kt_error *err)
{
    const uint64_t start_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct look look = {.held = &memory->held};

    kt_counts_free(&memory->held);
    kt_counts_init(&memory->held, KT_BY_CGROUP, 0);
    if (kt_scope_walk(scope, &(struct kt_scope_visitor){"memory", read_usage, hold, &look, NULL},
                      err))
        return -1;

    /* Tenants' own cgroups earn no rest, or one tenant could make everyone's figures stale. */
    const uint64_t cost_ns = (kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) *
                             (look.cgroups - look.of_tenants) / KT_MAX(look.cgroups, 1);
    memory->next_look_ns = kt_clock_ns(CLOCK_MONOTONIC) +
                           (cost_ns > FREE_LOOK_NS ? (cost_ns - FREE_LOOK_NS) * REST_FACTOR : 0);
    return 0;
}

static int charge(const struct kt_counts *held, double seconds, struct kt_counts *counts,
                  struct kt_error *err)
{
    counts->has_memory |= held->has_memory;
    KT_VEC_EACH (holder, &held->rows) {
        struct kt_count_row *row = kt_counts_row(counts, &holder->key);
        if (!row)
            return kt_fail_memory(err);
        row->memory_byte_seconds += holder->memory_byte_seconds * seconds;
    }
    return 0;
}

int kt_count_memory_charge(struct kt_count_memory *memory, const struct kt_scope *scope,
                           uint64_t span_ns, struct kt_counts *counts, struct kt_error *err)
{
    const double half = (double)span_ns / KT_NS_PER_SECOND / 2;

    /* Half of the span at each end's figure. */
    if (charge(&memory->held, half, counts, err))
        return -1;
    if (kt_clock_ns(CLOCK_MONOTONIC) >= memory->next_look_ns && look(memory, scope, err))
        return -1;
    return charge(&memory->held, half, counts, err);
}

void kt_count_memory_free(struct kt_count_memory *memory)
{
    kt_counts_free(&memory->held);
}
