/* Loads bpf/census.bpf.c, has it visit every task, and works out the idle time that is left. */
#include "collect/count/census.h"

#include <errno.h>

#include "base/util.h"
#include "collect/gate.h"
#include "collect/kernel_types.h"
#include "host/cpus.h"
#include "scope_format.h"

#include "census.skel.h"

struct kt_census {
    struct census_bpf *bpf;
    struct kt_gate gate;
    struct kt_bpf_view offline;
    uint64_t taken_ns, online_ns, unlisted; /* as of the last drain */
    int64_t unclaimed_ns; /* negative if the tasks' totals were read a little later */
};

struct draining {
    struct kt_census *census;
    kt_bpf_visitor *visit;
    void *context;
};

KT_DEFINE_CLEANUP(struct kt_census, kt_census_free)

bool kt_census_suits(const struct kt_scope *scope)
{
    const enum kt_target_kind kind = kt_scope_kind(scope);

    return (kind == KT_TARGET_CGROUPS || kind == KT_TARGET_MACHINE) && kt_scope_sees_all(scope);
}

static size_t cpu_count(const struct kt_census *census)
{
    return census->offline.size / sizeof(census_offline_ns);
}

/* Summed over the CPUs, from an arbitrary start. */
static uint64_t online_ns(const struct kt_census *census)
{
    const census_offline_ns *offline = census->offline.values;
    uint64_t sum = 0;

    for (size_t cpu = 0; cpu < cpu_count(census); cpu++) {
        const census_offline_ns total = __atomic_load_n(&offline[cpu], __ATOMIC_RELAXED);
        sum += (total < 0 ? 0 : census->taken_ns) - (uint64_t)total;
    }
    return sum;
}

static int mark_offline_cpus(const struct kt_census *census, struct kt_error *err)
{
    census_offline_ns *offline = census->offline.values;
    struct kt_cpu_set online;

    if (kt_cpus_online(&online, err))
        return -1;
    for (size_t cpu = 0; cpu < cpu_count(census); cpu++)
        if (!kt_cpu_set_has(&online, (int)cpu))
            offline[cpu] = -1;
    return 0;
}

int kt_census_open(const struct kt_scope *scope, struct kt_census **census, struct kt_error *err)
{
    KT_CLEANUP(kt_census_freep) struct kt_census *made = calloc(1, sizeof(*made));
    KT_CLEANUP(kt_kernel_types_close) struct kt_kernel_types types = {0};
    const int cpus = kt_bpf_possible_cpus(err);

    if (cpus < 0)
        return -1;
    if (!made)
        return kt_fail_memory(err);
    if (KT_OPEN_FITTED(census_bpf, made->bpf, &types, err))
        return -1;

    struct census_bpf *bpf = made->bpf;
    bpf_map__set_max_entries(bpf->maps.offline, cpus);
    if (kt_gate_size(bpf->maps.gate, err) || kt_scope_load(scope, bpf->obj, err) ||
        kt_gate_open(&made->gate, bpf->maps.gate, err) ||
        kt_bpf_view_open(&made->offline, bpf->maps.offline, err) || mark_offline_cpus(made, err))
        return -1;
    if (census_bpf__attach(bpf))
        return kt_bpf_fail(err, errno, "attach to the scheduler's tracepoints");
    made->taken_ns = kt_clock_ns(CLOCK_MONOTONIC);
    made->online_ns = online_ns(made);
    *census = KT_TAKE(made);
    return 0;
}

void kt_census_free(struct kt_census *census)
{
    if (!census)
        return;
    kt_bpf_view_close(&census->offline);
    kt_gate_close(&census->gate);
    census_bpf__destroy(census->bpf);
    free(census);
}

static int claim_row(void *context, const void *key, const void *value, struct kt_error *err)
{
    const struct draining *draining = context;
    const struct census_row *row = value;

    draining->census->unclaimed_ns -= (int64_t)row->totals[CENSUS_RUN_NS];
    return draining->visit(draining->context, key, value, err);
}

int kt_census_take(struct kt_census *census, struct kt_error *err)
{
    census->bpf->bss->memo_id = 0;
    if (kt_bpf_iterate(census->bpf->links.census_task, err))
        return -1;
    kt_gate_flip(&census->gate);
    census->taken_ns = kt_clock_ns(CLOCK_MONOTONIC);

    const uint64_t online = online_ns(census);
    census->unclaimed_ns += (int64_t)(online - census->online_ns);
    census->online_ns = online;
    return 0;
}

uint64_t kt_census_taken_ns(const struct kt_census *census)
{
    return census->taken_ns;
}

int kt_census_drain(struct kt_census *census, kt_bpf_visitor *visit, void *context,
                    struct kt_census_rest *rest, struct kt_error *err)
{
    struct census_bpf *bpf = census->bpf;
    struct draining draining = {census, visit, context};
    const unsigned generation = census->gate.generation ^ 1;
    const uint64_t unlisted = bpf->bss->unlisted;

    if (kt_bpf_drain(generation ? bpf->maps.rows_1 : bpf->maps.rows_0, claim_row, &draining, err))
        return -1;
    rest->lost = bpf->bss->lost[generation];
    rest->unlisted = unlisted - census->unlisted;
    census->unclaimed_ns -= (int64_t)rest->lost.totals[CENSUS_RUN_NS];
    rest->idle_ns = KT_MAX(census->unclaimed_ns, 0);
    census->unclaimed_ns -= (int64_t)rest->idle_ns;
    census->unlisted = unlisted;
    bpf->bss->lost[generation] = (struct census_row){0};
    return 0;
}

uint64_t kt_census_busy_ns(const struct kt_census *census)
{
    return census->bpf->bss->busy_ns;
}

uint64_t kt_census_map_bytes(const struct kt_census *census)
{
    return kt_bpf_object_bytes(census->bpf->obj);
}
