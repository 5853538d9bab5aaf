/*
 * What all stages of a sample share, whichever BPF object they come from: the settings, the
 * sample's working memory, and the tables through which one stage starts the next. It uses no
 * kernel type, so a runtime's object loads without the kernel's BTF.
 *
 * A sample passes through several programs, joined by tail calls, so that each has a BPF stack and
 * eight levels of calls to itself:
 *
 *   entry -> native stage -> (a runtime's stage -> native stage)...
 */
#ifndef KT_BPF_SAMPLE_SCRATCH_H
#define KT_BPF_SAMPLE_SCRATCH_H

#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

#include "runtime_format.h"
#include "sample/stopwatch.h"
#include "sample_format.h"
#include "verifier.h"

#define RULE_CACHE_BITS 10
#define RULE_CACHE_SIZE (1 << RULE_CACHE_BITS)
#define CACHED_PROCESSES 8
#define CACHED_MAPPINGS 12
#define MAPPING_HINTS 64
#define CACHED_CGROUPS 4
#define OTHER_RANGES 8

const volatile struct kt_sample_settings settings SEC(KT_SAMPLE_SETTINGS_SECTION);

/* One range of an address space: a mapping, or with no `vma` the gap between two. */
struct region {
    __u64 start, end;
    __u64 vma, file;
    __u64 flags, offset;
};

/* Where a process has a runtime. */
struct runtime_site {
    __u64 bias; /* add it to a link-time address of the runtime's file */
    __u32 file;
    __u32 kind; /* KT_RUNTIME_NONE if there is no site */
};

struct mapping_cache {
    __u64 owner;   /* a process, at one version of its mappings */
    __u64 flushes; /* the same, by regions_flushes. The cache holds while either is the same */
    __u32 count, next;
    __u64 lister_start; /* of the mapping that `lister` was found in; 0 for none */
    struct runtime_site lister;
    __u8 hints[MAPPING_HINTS]; /* by address, which of the mappings last had one like it */
    struct kt_mapping mappings[CACHED_MAPPINGS];
};

struct cached_rule {
    __u64 frame;
    struct kt_unwind_rule rule;
};

/* What the scope has said about a cgroup. */
struct cached_cgroup {
    __u64 key; /* its id, and the generation of rows */
    __u64 charged, tenant;
};

/* What a sample of memory is to be known by, once it has its stack. */
struct new_holding {
    __u64 number;      /* in the map of holdings */
    __u64 first_page;  /* of the block that they came with */
    __u32 count, step; /* of the block's sampled pages, and the pages that each is chosen from */
    __u32 place;
    bool huge;
};

/* How far a sample has come. */
enum phase {
    PHASE_KERNEL_ONLY, /* the task has no user stack */
    PHASE_WALKING,
    PHASE_STEPPING, /* a runtime's stage has been asked to take the walk on */
    PHASE_LISTING,  /* the walk is over, and a runtime's stage has been asked for its frames */
};

/* A sample's working memory. What every sample touches comes first. */
struct scratch {
    struct kt_context context;
    struct kt_row_key key;
    struct kt_row_details details; /* with the key, a struct kt_whole_key */
    __u64 task, mm, mappings_owner;
    __u64 thread_pointer;
    __u64 began_ns;                /* 0 unless this sample is timed */
    __u64 block_start, block_size; /* the part of the stack that `page` holds */
    __u32 slot;
    __u8 generation;
    __u8 phase;
    __u8 turns;   /* that the stepper has had */
    __u8 foreign; /* the task is not the current one: see sample/memory.h */
    struct runtime_site lister, stepper;
    __u64 flushes_owner;
    __u64 declined_pc; /* where the stepper last gave the walk back */
    struct cached_cgroup cgroups[CACHED_CGROUPS];
    __u64 values[KT_VALUE_COUNT];

    struct kt_late_header walk_header;
    struct kt_walk walk;
    struct kt_late_header listing_header;
    struct kt_listing listing;
    struct kt_late_page page;
    __u64 kernel_stack[(sizeof(struct kt_stack) / 8) - KT_MAX_FRAMES + KT_MAX_KERNEL_FRAMES];

    struct mapping_cache mapping_caches[CACHED_PROCESSES];

    __u32 waiter; /* the thread that is to get this stack, as its own or as its waker's */
    bool is_waker;
    struct new_holding holding;
    struct region region;
    __u64 node[32];
    struct kt_mapping found;
    struct kt_foreign_range missed;
    __u64 late_serial;
    __u64 trampoline; /* see sample/probed.h */
    __u64 stack_end;  /* where a scan of the stack stops */
    __u32 late_count, next_other, pages_scanned;
    bool sends_pages;
    __u8 unsettled; /* a set of enum kt_unsettled */
    struct {
        __u64 start, end;
    } others[OTHER_RANGES];
    struct kt_late_mappings late;
    struct {
        __u64 dentry, mount, root_dentry, root_mount, used;
    } path;
    struct kt_file_record file_record;
    struct kt_weave weave;

    struct cached_rule rules[RULE_CACHE_SIZE];
};

/* settings.slots_per_cpu for each CPU; then those of enum kt_spare_slot. */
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

/* A tail call stays within one type of program, so each type has a table, by kt_runtime_kind. */
struct stages {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, KT_RUNTIME_COUNT);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} overflow_stages SEC(".maps"), trace_stages SEC(".maps"), raw_stages SEC(".maps"),
    probe_stages SEC(".maps");

/* By file id. User space alone writes it. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 4096);
    __type(key, __u32);
    __type(value, struct kt_runtime_layout);
} layouts SEC(".maps");

/*
 * Most of a sample's time goes into waiting for memory, since the program that ran in between has
 * taken the caches. BPF has no prefetch, but the processor goes on past a load that nothing uses.
 */
static __always_inline void warm(const void *address)
{
    (void)*(const volatile __u8 *)address;
}

static __always_inline struct mapping_cache *mapping_cache_of(struct scratch *scratch)
{
    return &scratch->mapping_caches[scratch->context.process >> 32 & (CACHED_PROCESSES - 1)];
}

static __always_inline bool mapping_cache_holds(const struct scratch *scratch,
                                                const struct mapping_cache *cache)
{
    return cache->owner == scratch->mappings_owner || cache->flushes == scratch->flushes_owner;
}

static __always_inline struct scratch *scratch_at(__u32 slot)
{
    return bpf_map_lookup_elem(&scratches, &slot);
}

static __always_inline struct scratch *spare_scratch(enum kt_spare_slot which)
{
    return scratch_at(settings.cpu_count * settings.slots_per_cpu + which);
}

static __always_inline struct kt_sample_cpu *this_cpu(void)
{
    const __u32 cpu = bpf_get_smp_processor_id();

    return bpf_map_lookup_elem(&cpus, &cpu);
}

/* With only overflows, one slot is enough, and it need not be marked. */
static __always_inline bool samples_nest(void)
{
    return settings.slots_per_cpu > 1 || settings.off_cpu;
}

/*
 * Programs interrupt each other, and on newer kernels a task can be preempted inside one. So a
 * sample takes any free slot of its CPU, and marks it with the address of its context: the one
 * thing that a tail call passes on, and that no two running programs share. NULL if none is free.
 */
static __always_inline struct scratch *scratch_claim(struct kt_sample_cpu *cpu, void *ctx)
{
#pragma unroll
    for (__u32 i = 0; i < KT_MAX_SLOTS_PER_CPU; i++) {
        if (i >= settings.slots_per_cpu ||
            (samples_nest() && __sync_val_compare_and_swap(&cpu->owners[i], 0, (__u64)ctx)))
            continue;

        const __u32 slot = bpf_get_smp_processor_id() * settings.slots_per_cpu + i;
        struct scratch *scratch = scratch_at(slot);
        if (scratch)
            scratch->slot = slot;
        return scratch;
    }
    return NULL;
}

/* The slot of a sample that is under way. Only the walk of a blocked task claims none. */
static __always_inline struct scratch *scratch_of(void *ctx)
{
    if (!samples_nest())
        return scratch_at(bpf_get_smp_processor_id());

    const struct kt_sample_cpu *cpu = this_cpu();
#pragma unroll
    for (__u32 i = 0; i < KT_MAX_SLOTS_PER_CPU; i++)
        if (cpu && i < settings.slots_per_cpu && cpu->owners[i] == (__u64)ctx)
            return scratch_at(bpf_get_smp_processor_id() * settings.slots_per_cpu + i);
    return spare_scratch(KT_SLOT_BLOCKED);
}

static __always_inline void scratch_release(struct kt_sample_cpu *cpu, void *ctx)
{
    barrier();
#pragma unroll
    for (__u32 i = 0; i < KT_MAX_SLOTS_PER_CPU; i++)
        if (samples_nest() && i < settings.slots_per_cpu && cpu->owners[i] == (__u64)ctx)
            *(volatile __u64 *)&cpu->owners[i] = 0;
}

#endif
