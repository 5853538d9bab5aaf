/* The sampler's settings, maps and scratch space, and announcing things to user space. */
#ifndef KT_BPF_SAMPLE_STATE_H
#define KT_BPF_SAMPLE_STATE_H

#include "mm.h"
#include "sample/stopwatch.h"
#include "sample_format.h"
#include "scope.h"

#define RULE_CACHE_SIZE 1024
#define CACHED_PROCESSES 8
#define CACHED_MAPPINGS 12
#define OTHER_RANGES 8
#define BPF_RB_AVAIL_DATA 0

const volatile struct kt_sample_settings settings;
const volatile __u32 page_shift;
struct kt_sample_control control;

/* One range of an address space: a mapping, or with no `vma` the gap between two. */
struct region {
    __u64 start, end;
    __u64 vma, file;
    __u64 flags, offset;
};

struct mapping_cache {
    __u64 owner; /* a process, at one version of its mappings */
    __u32 count, next;
    struct kt_mapping mappings[CACHED_MAPPINGS];
};

struct cached_rule {
    __u64 frame;
    struct kt_unwind_rule rule;
};

/* A program's working memory. What every sample touches comes first. */
struct scratch {
    struct kt_context context;
    struct kt_row_key key;
    __u64 values[KT_VALUE_COUNT];
    __u64 mm, mappings_owner;
    __u64 block_start, block_size; /* the part of the stack that `page` holds */
    __u32 slot;
    struct kt_runtime runtime; /* the interpreter that has yet to be walked */
    __u64 runtime_state;       /* where its global state is; 0 until one is met */

    struct kt_late_header walk_header;
    struct kt_walk walk;
    struct kt_late_header guests_header;
    struct kt_guests guests;
    struct kt_late_page page;
    __u64 kernel_stack[(sizeof(struct kt_stack) / 8) - KT_MAX_FRAMES + KT_MAX_KERNEL_FRAMES];

    struct mapping_cache mapping_caches[CACHED_PROCESSES];

    struct region region;
    __u64 node[32];
    struct kt_mapping found;
    __u64 late_serial;
    __u32 late_count, next_other;
    struct {
        __u64 start, end;
    } others[OTHER_RANGES];
    struct kt_late_mappings late;
    struct {
        __u64 dentry, mount, root_dentry, root_mount, used;
    } path;
    struct kt_file_record file_record;

    struct cached_rule rules[RULE_CACHE_SIZE];
};

/* One for each CPU, and as many again for the switch program, which a sample can interrupt. The
 * last is for `identify`. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct scratch));
} scratches SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct kt_sample_cpu);
} cpus SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} ring SEC(".maps");

/* The latest announcement for each hash slot. A collision costs a repeat, never a stack. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} seen SEC(".maps");

static __always_inline struct scratch *scratch_at(__u32 slot)
{
    return bpf_map_lookup_elem(&scratches, &slot);
}

static __always_inline struct kt_sample_cpu *this_cpu(void)
{
    const __u32 cpu = bpf_get_smp_processor_id();

    return bpf_map_lookup_elem(&cpus, &cpu);
}

static __always_inline void count_drop(enum kt_drop drop)
{
    __sync_fetch_and_add(&control.drops[drop], 1);
}

/* `limit` is the size of the record's type, which the verifier needs to see right here. */
static __always_inline bool output(void *record, __u64 size, __u64 limit, __u64 flags)
{
    WALK_PIN(size);
    return size <= limit && !bpf_ringbuf_output(&ring, record, size, flags);
}

/* Unless it is `urgent`, a record waits for the next drain, or for the ring to fill up. */
static __always_inline bool send(void *record, __u64 size, __u64 limit, bool urgent)
{
    const __u64 flags =
        urgent || bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > settings.wake_ring_bytes
            ? BPF_RB_FORCE_WAKEUP
            : BPF_RB_NO_WAKEUP;

    /* An NMI cannot wait for the ring's lock, so it asks twice. */
    for (int attempt = 0; attempt < 2; attempt++)
        if (output(record, size, limit, flags))
            return true;
    return false;
}

static __always_inline __u64 *seen_slot(__u64 id)
{
    const __u32 slot = (id >> 20) & settings.seen_mask;

    return bpf_map_lookup_elem(&seen, &slot);
}

/* `id` is a well mixed hash. */
static __always_inline bool was_announced(const struct scratch *scratch, __u64 id)
{
    const __u64 *slot = seen_slot(id);

    return slot && *slot == (id ^ scratch->context.epoch);
}

static __always_inline void mark_announced(const struct scratch *scratch, __u64 id)
{
    __u64 *slot = seen_slot(id);

    if (slot)
        *slot = id ^ scratch->context.epoch;
}

static __always_inline bool announce(const struct scratch *scratch, __u64 id, void *record,
                                     __u64 size, __u64 limit, bool urgent)
{
    if (!send(record, size, limit, urgent))
        return false;
    mark_announced(scratch, id);
    return true;
}

#define WALKER struct scratch
#include "walk.h"

#endif
