/*
 * The programs of --memory: pages are sampled as the kernel hands them out, and forgotten as it
 * takes them back.
 *
 * Only one page in each run of CANDIDATE_RUN can be sampled, chosen by its own number, so most
 * frees need no lookup. A huge page is sampled by its small ones, so splitting it changes nothing.
 *
 * When the kernel moves a page, it frees the old one and tells nobody of the new. The holding is
 * then known by what the contents are instead: an index in a file or in anonymous memory.
 */
#ifndef KT_BPF_SAMPLE_PAGES_H
#define KT_BPF_SAMPLE_PAGES_H

#include "folio.h"
#include "sample/begin.h"

#define CANDIDATE_RUN 8
#define LARGEST_ORDER 13
/* A program can be skipped, so a note that a thread moves pages is not believed for ever. */
#define LONGEST_MOVE_NS 2000000000ULL

/* By thread id: when it began to move pages. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} movers SEC(".maps");

static __always_inline __u64 page_number(__u64 address)
{
    return address / bpf_core_type_size(struct page);
}

static __always_inline struct folio *page_at(__u64 number)
{
    return (struct folio *)(number * bpf_core_type_size(struct page));
}

static __always_inline __u64 candidate_in(__u64 run)
{
    return run * CANDIDATE_RUN + (walk_mix(settings.seed, run) >> 32) % CANDIDATE_RUN;
}

/* A block of 2^order pages, with the first and the number of the runs that it reaches into. */
struct block {
    __u64 first, count;
    __u64 first_run, runs;
};

/* False if the block is a single page that is no candidate, as most are. */
static __always_inline bool block_of(struct block *block, __u64 address, __u64 order)
{
    block->first = page_number(address);
    block->count = 1ULL << (order < LARGEST_ORDER ? order : LARGEST_ORDER);
    block->first_run = block->first / CANDIDATE_RUN;
    block->runs = (block->first + block->count - 1) / CANDIDATE_RUN - block->first_run + 1;
    return order || candidate_in(block->first_run) == block->first;
}

/* Compaction and NUMA balancing move pages; so does khugepaged, into huge ones. */
static __always_inline bool is_moving_pages(struct task_struct *task)
{
    const __u32 tid = task->pid;
    const __u64 *since = bpf_map_lookup_elem(&movers, &tid);
    const __u64 khugepaged = 0x676170656775686bULL; /* its first eight letters */
    __u64 name;

    __builtin_memcpy(&name, task->comm, sizeof(name));
    return (since && bpf_ktime_get_ns() - *since < LONGEST_MOVE_NS) ||
           (task->flags & PF_KTHREAD && name == khugepaged);
}

SEC("raw_tp/mm_migrate_pages_start")
int on_move_begin(void *ctx)
{
    const __u32 tid = bpf_get_current_pid_tgid();
    const __u64 now = bpf_ktime_get_ns();

    bpf_map_update_elem(&movers, &tid, &now, BPF_ANY);
    return 0;
}

SEC("raw_tp/mm_migrate_pages")
int on_move_end(void *ctx)
{
    const __u32 tid = bpf_get_current_pid_tgid();

    bpf_map_delete_elem(&movers, &tid);
    return 0;
}

/* Forgets a holding whose page was freed unnoticed, as when the kernel skipped the program. */
static long forget_stale(__u32 index, struct block *block)
{
    const __u64 number = candidate_in(block->first_run + index);

    if (number - block->first < block->count && bpf_map_lookup_elem(&holdings, &number))
        bpf_map_delete_elem(&holdings, &number);
    return 0;
}

/*
 * A large block completes many periods, but has one stack. Its samples are spread evenly over it,
 * and pages_begin makes a holding of each.
 */
SEC("raw_tp/mm_page_alloc")
int BPF_PROG(on_page_alloc, __u64 address, __u32 order, __u32 flags)
{
    struct block block;

    if (!address || !block_of(&block, address, order))
        return 0;
    bpf_loop(block.runs, forget_stale, &block, 0);

    struct task_struct *task = bpf_get_current_task_btf();
    struct kt_sample_cpu *cpu = this_cpu();
    if (!cpu || !(flags & GFP_MOVABLE) || task->flags & PF_MEMALLOC || !is_measured(task))
        return 0;

    /* The runs at a block's ends may have their candidates outside it. */
    const __u64 first = block.first_run + (candidate_in(block.first_run) < block.first);
    const __u64 last_run = block.first_run + block.runs - 1;
    const __u64 end = last_run + (candidate_in(last_run) < block.first + block.count);
    if (end <= first)
        return 0;

    const __u64 bytes = (end - first) * CANDIDATE_RUN << page_shift;
    const __u64 samples =
        bytes / settings.page_period +
        samples_in(&cpu->page_bytes_left, bytes % settings.page_period, settings.page_period);
    if (!samples || is_moving_pages(task))
        return 0;

    const __u64 step = (end - first) / samples ?: 1;
    const struct occasion occasion = {.event = KT_PAGES_EVENT,
                                      .pc = ~0ULL,
                                      .holding = {.number = first + bpf_get_prandom_u32() % step,
                                                  .first_page = block.first,
                                                  .count = samples,
                                                  .step = step,
                                                  .huge = order >= page_shift - 3}};
    sample_begin(ctx, task, cpu, &wait_stages, &occasion, settings.page_period);
    return 0;
}

static long begin_page(__u32 index, struct scratch **pointer)
{
    struct scratch *scratch = *pointer;
    const __u64 run = scratch->holding.number;

    scratch->holding.number = candidate_in(run);
    scratch->holding.place = scratch->holding.number - scratch->holding.first_page;
    holding_begin(scratch);
    scratch->holding.number = run + scratch->holding.step;
    return 0;
}

static __always_inline void pages_begin(struct kt_sample_cpu *cpu, struct scratch *scratch)
{
    __sync_fetch_and_add(&cpu->samples, scratch->holding.count - 1);
    bpf_loop(scratch->holding.count, begin_page, &scratch, 0);
}

/* Whether the process that gained a page has ended or is ending, and whether for want of memory. */
static __always_inline bool owner_has_ended(const struct kt_holding *holding, bool *for_memory)
{
    struct task_struct *leader = (struct task_struct *)holding->leader;
    struct signal_struct *signal = BPF_CORE_READ(leader, signal);
    struct signal_struct___exit *exit = (void *)signal;
    const bool is_same = BPF_CORE_READ(leader, start_time) == holding->start_time;

    *for_memory = is_same && BPF_CORE_READ(exit, oom_mm);
    return !is_same || BPF_CORE_READ(exit, flags) & SIGNAL_GROUP_EXIT ||
           !BPF_CORE_READ(signal, live.counter);
}

struct freeing {
    struct block block;
    __u64 mapping,
        index;       /* of the block's first page; the mapping is gone unless it is anonymous */
    __u64 slot_mark; /* an address that no other running program has */
};

/* Keeps a page that its process held until it ended. An agent wants only those of killed ones. */
static __noinline void page_keep_last(const struct kt_holding *holding, void *mark)
{
    struct kt_sample_cpu *cpu = this_cpu();
    bool for_memory;

    if (!cpu || control.stopped || !owner_has_ended(holding, &for_memory) ||
        !(for_memory || settings.keeps_exits))
        return;

    struct scratch *scratch = scratch_claim(cpu, mark);
    if (!scratch) {
        __sync_fetch_and_add(&control.lost[KT_PAGES_EVENT][KT_MEMORY_HELD_AT_EXIT], holding->bytes);
        return;
    }
    enter_gate(scratch);
    holding_charge(scratch, holding, true);
    leave_gate();
    scratch_release(cpu, mark);
}

static __always_inline __u64 moved_number(__u64 mapping, __u64 index)
{
    return walk_mix(walk_mix(settings.seed, mapping), index);
}

static __always_inline void page_move(const struct kt_holding *holding, __u64 mapping, __u64 index)
{
    struct kt_holding moved = *holding;

    moved.kind = KT_HOLDING_MOVED;
    if (mapping & MAPPING_ANONYMOUS) {
        moved.mapping = mapping;
        moved.index = index;
    }

    const __u64 number = moved_number(moved.mapping, moved.index);
    if (!moved.mapping || bpf_map_update_elem(&holdings, &number, &moved, BPF_NOEXIST))
        __sync_fetch_and_add(&control.drops[KT_DROP_UNTRACKED_BYTES], moved.bytes);
    else if (moved.mapping & MAPPING_ANONYMOUS)
        __sync_fetch_and_add(&control.moved_pages, 1);
}

static long free_candidate(__u32 run, struct freeing *freeing)
{
    const __u64 number = candidate_in(freeing->block.first_run + run);
    const __u64 place = number - freeing->block.first;
    const struct kt_holding *holding =
        place < freeing->block.count ? bpf_map_lookup_elem(&holdings, &number) : NULL;

    if (!holding)
        return 0;

    struct folio *folio = page_at(freeing->block.first);
    const __u64 mapping = (__u64)BPF_CORE_READ(folio, mapping);
    if (is_moving_pages(bpf_get_current_task_btf()))
        page_move(holding, mapping, BPF_CORE_READ(folio, index) + place);
    else if (mapping & MAPPING_ANONYMOUS)
        page_keep_last(holding, (void *)freeing->slot_mark);
    bpf_map_delete_elem(&holdings, &number);
    return 0;
}

static long free_moved(__u32 place, struct freeing *freeing)
{
    const __u64 number = moved_number(freeing->mapping, freeing->index + place);
    const struct kt_holding *holding = bpf_map_lookup_elem(&holdings, &number);

    if (!holding || is_moving_pages(bpf_get_current_task_btf()))
        return 0;
    page_keep_last(holding, (void *)freeing->slot_mark);
    if (!bpf_map_delete_elem(&holdings, &number))
        __sync_fetch_and_add(&control.moved_pages, -1);
    return 0;
}

SEC("raw_tp/mm_page_free")
int BPF_PROG(on_page_free, __u64 address, __u32 order)
{
    struct freeing freeing;
    const bool has_candidates = block_of(&freeing.block, address, order);

    if (!has_candidates && !control.moved_pages)
        return 0;
    freeing.slot_mark = scope_address_of(ctx);
    if (control.moved_pages) {
        freeing.mapping = (__u64)BPF_CORE_READ((struct folio *)address, mapping);
        freeing.index = BPF_CORE_READ((struct folio *)address, index);
        if (freeing.mapping & MAPPING_ANONYMOUS)
            bpf_loop(freeing.block.count, free_moved, &freeing, 0);
    }
    if (has_candidates)
        bpf_loop(freeing.block.runs, free_candidate, &freeing, 0);
    return 0;
}

/* Looks in a file's tree of cached pages. An entry's low bits tell a node or a note from a page. */
GLOBAL int file_has_page(__u64 mapping, __u64 index)
{
    __u64 entry = (__u64)BPF_CORE_READ((struct address_space *)mapping, i_pages.xa_head);
    const void *slots = NULL;

#pragma nounroll
    for (int depth = 0; depth < 12 && (entry & 3) == 2; depth++) {
        /* A small one names the slot of this node in which a large page lies. */
        if (entry < 4096) {
            entry = (__u64)scope_pointer_at(slots, entry >> 2);
            continue;
        }

        struct xa_node *node = (struct xa_node *)(entry - 2);
        slots = (const char *)node + bpf_core_field_offset(struct xa_node, slots);
        entry = (__u64)scope_pointer_at(slots, index >> BPF_CORE_READ(node, shift) & 63);
    }
    return entry && !(entry & 3);
}

/*
 * False if the page is gone. Otherwise notes which file's page it is, since that cannot be read any
 * more once it has been moved.
 */
static __always_inline bool page_is_held(__u64 number, struct kt_holding *holding)
{
    bool for_memory;

    if (holding->kind == KT_HOLDING_MOVED)
        return holding->mapping & MAPPING_ANONYMOUS
                   ? !owner_has_ended(holding, &for_memory)
                   : file_has_page(holding->mapping, holding->index);

    /* A page inside a large one has this bit in its second word, and no count of its own. */
    const bool is_inside = (__u64)scope_pointer_at(page_at(number), 1) & 1;
    const __u64 place = is_inside ? holding->place : 0;
    struct folio *folio = page_at(number - place);
    if (!is_inside && !BPF_CORE_READ((struct page *)folio, _refcount.counter))
        return false;
    if (!holding->mapping) {
        holding->index = BPF_CORE_READ(folio, index) + place;
        holding->mapping = (__u64)BPF_CORE_READ(folio, mapping);
    }
    return true;
}

static long review_holding(void *map, const __u64 *number, struct kt_holding *holding,
                           const __u64 *charges)
{
    struct scratch *scratch = spare_scratch(KT_SLOT_BLOCKED);

    if (!scratch)
        return 1;
    if (holding->kind != KT_HOLDING_HEAP && !page_is_held(*number, holding)) {
        const bool is_counted =
            holding->kind == KT_HOLDING_MOVED && holding->mapping & MAPPING_ANONYMOUS;
        if (!bpf_map_delete_elem(map, number) && is_counted)
            __sync_fetch_and_add(&control.moved_pages, -1);
    } else if (*charges) {
        enter_gate(scratch);
        holding_charge(scratch, holding, false);
        leave_gate();
    }
    return 0;
}

/* The loader runs it at each drain. With args[0], it adds the level to the rows. */
SEC("raw_tp")
int review_holdings(struct bpf_raw_tracepoint_args *ctx)
{
    __u64 charges = ctx->args[0];

    bpf_for_each_map_elem(&holdings, review_holding, &charges, 0);
    return 0;
}

#endif
