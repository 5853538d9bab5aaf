/* The counter's maps, and the step that reads a CPU's counters and adds the growth to a row. */
#ifndef KT_BPF_COUNT_ROWS_H
#define KT_BPF_COUNT_ROWS_H

#include "maps.h"

#include "count_format.h"
#include "count_scatter.h"
#include "verifier.h"

#define MAX_ERRNO 4095
/* A baseline's running time after a failed read. The next reading then seems to have gone back. */
#define UNREAD (~0ULL >> 1)

const volatile struct count_settings settings;

/* The loader sets every max_entries, and the size of a row. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct count_cpu);
} cpus SEC(".maps");

/* These two are indexed by cpu * slots + slot. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} counters SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct count_baseline);
} baselines SEC(".maps");

struct rows {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(struct count_key));
    __uint(value_size, sizeof(struct count_row));
} rows_0 SEC(".maps"), rows_1 SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, COUNT_SPARES);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct count_row));
} spare_rows SEC(".maps");

/* Indexed by (cpu * 2 + generation) * COUNT_SEATS + seat. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct count_seat));
} seats SEC(".maps");

/* Rows other than seats are shared between CPUs. */
static __always_inline void add(__u64 *total, __u64 amount, bool shared)
{
    if (!shared)
        *total += amount;
    else if (amount)
        __sync_fetch_and_add(total, amount);
}

static __always_inline struct count_row *spare_row(__u32 index)
{
    return bpf_map_lookup_elem(&spare_rows, &index);
}

static __always_inline struct count_row *seated_row(const struct count_cpu *cpu, __u32 number)
{
    const struct count_key *owner = &cpu->owner;
    const __u32 index = (number * 2 + cpu->generation) * COUNT_SEATS +
                        (scatter(owner->cgroup) + owner->owner) % COUNT_SEATS;
    struct count_seat *seat = settings.seats ? bpf_map_lookup_elem(&seats, &index) : NULL;

    if (!seat)
        return NULL;
    if (seat->owner == COUNT_NOBODY)
        *seat = (struct count_seat){owner->cgroup, owner->owner};
    else if (seat->cgroup != owner->cgroup || seat->owner != owner->owner)
        return NULL;
    return (struct count_row *)(seat + 1);
}

static __always_inline struct count_row *shared_row(const struct count_cpu *cpu)
{
    const struct count_row *zero = spare_row(COUNT_SPARE_ZERO);

    if (!zero)
        return NULL;

    struct count_row *row = cpu->generation ? map_find_or_add(&rows_1, &cpu->owner, zero)
                                            : map_find_or_add(&rows_0, &cpu->owner, zero);
    return row ? row : spare_row(COUNT_SPARE_LOST + cpu->generation);
}

/* Without its timing, which takes a third longer to read, a counter looks as if it always ran. */
static __always_inline bool read_counter(__u32 index, const struct count_baseline *last,
                                         struct bpf_perf_event_value *now)
{
    if (settings.reads_timing && last->mode == COUNT_TIMED)
        return !bpf_perf_event_read_value(&counters, index, now, sizeof(*now));
    now->counter = bpf_perf_event_read(&counters, index);
    now->enabled = now->running = last->enabled + 1;
    return now->counter < (__u64)-MAX_ERRNO;
}

/*
 * Moves one baseline on, and adds what happened during `wall_ns` to `sum`. It is global so that
 * the verifier checks it once rather than once a slot.
 */
GLOBAL int count_read_slot(__u32 index, __u64 wall_ns, struct count_sum *sum, struct count_cpu *cpu,
                           __u32 shared)
{
    struct count_baseline *last = bpf_map_lookup_elem(&baselines, &index);
    struct bpf_perf_event_value now;
    __u64 value = 0, off_ns = wall_ns;

    if (!last || !cpu || last->mode == COUNT_UNSUPPORTED)
        return 0;
    if (last->mode == COUNT_ABSENT) {
        if (sum)
            add(&sum->absent_ns, wall_ns, shared);
        return 0;
    }

    const enum count_turn turn = last->estimated ? cpu->turn : COUNT_ON;
    if (turn == COUNT_RESTING || last->mode == COUNT_CLOSED ||
        cpu->hotplugs != cpu->opened_at_hotplugs) {
        /* All this time was off. Events die with their CPU, yet still read without an error. */
    } else if (!read_counter(index, last, &now)) {
        cpu->failed_reads++;
        last->running = UNREAD;
    } else {
        const __s64 enabled = now.enabled - last->enabled, running = now.running - last->running;
        /* Growth since a failed read is of several owners. It is left out, and this span is off. */
        if (turn == COUNT_ON && running > 0) {
            off_ns = enabled - running > 0 ? enabled - running : 0;
            value = now.counter - last->value;
        } else if (turn == COUNT_ON && !running) {
            value = now.counter - last->value;
        }
        last->value = now.counter;
        last->enabled = now.enabled;
        last->running = now.running;
    }
    if (sum) {
        add(&sum->value, value, shared);
        add(&sum->off_ns, off_ns < wall_ns ? off_ns : wall_ns, shared);
    }
    return 0;
}

/* Charges the owner, if there is one, and starts afresh. */
static __always_inline void settle(struct count_cpu *cpu)
{
    const __u64 now = bpf_ktime_get_ns(), wall_ns = now - cpu->settled_ns;
    const __u32 number = bpf_get_smp_processor_id(), first = number * settings.slots;
    const bool owned =
        cpu->owner.owner != COUNT_NOBODY && (!settings.only_estimates || cpu->turn == COUNT_ON);
    struct count_row *row = owned ? seated_row(cpu, number) : NULL;
    const bool shared = owned && !row;

    if (shared)
        row = shared_row(cpu);
    /* The scheduler's total lags, so the first reading after an exec includes time before it. */
    if (cpu->joined_running && cpu->pending.run_ns > wall_ns)
        cpu->pending.run_ns = wall_ns;
    if (!row) {
        for (__u32 slot = 0; slot < settings.slots; slot++)
            count_read_slot(first + slot, wall_ns, NULL, cpu, false);
    } else {
        for (__u32 slot = 0; slot < settings.slots; slot++)
            count_read_slot(first + slot, wall_ns, &row->sums[slot], cpu, shared);
        add(&row->wall_ns, wall_ns, shared);
        add(&row->switches, cpu->switches, shared);
        add(&row->times.run_ns, cpu->pending.run_ns, shared);
        if (settings.split_modes) {
            add(&row->times.user_ns, cpu->pending.user_ns, shared);
            add(&row->times.system_ns, cpu->pending.system_ns, shared);
        }
        cpu->unclaimed_ns += wall_ns - cpu->pending.run_ns;
    }
    cpu->pending = (struct count_times){0};
    cpu->switches = 0;
    cpu->settled_ns = now;
    cpu->joined_running = false;
}

#endif
