/*
 * The programs of --memory: pages are sampled as the kernel hands them out, and forgotten as it
 * takes them back.
 *
 * Both programs run for every page of the machine, so each decides in a few instructions that a
 * page is of no interest. A huge page is sampled by its small ones, so splitting it changes
 * nothing.
 *
 * When the kernel moves a page, it frees the old one and tells nobody of the new. The holding is
 * then known by what the contents are instead: an index in a file or in anonymous memory.
 */
#ifndef KT_BPF_SAMPLE_PAGES_H
#define KT_BPF_SAMPLE_PAGES_H

#include "folio.h"
#include "sample/begin.h"
#include "sample/page_marks.h"

#define LEAST_GAP 32
#define LARGEST_ORDER 13
/* Has the compiler lay out the usual path with no jump that is taken. */
#define RARELY(condition) __builtin_expect(!!(condition), 0)
/* A program can be skipped, so a note that a thread moves pages is not believed for ever. */
#define LONGEST_MOVE_NS 2000000000ULL

/* By thread id: when it began to move pages. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} movers SEC(".maps");

struct page_cpu {
    __u64 gap;     /* single pages that may still pass before one is looked at */
    __u64 pointer; /* see as_number */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct page_cpu);
} page_cpus SEC(".maps");

static __always_inline struct page_cpu *this_page_cpu(void)
{
    const __u32 zero = 0;

    return bpf_map_lookup_elem(&page_cpus, &zero);
}

static __always_inline __u64 page_number(__u64 address)
{
    const __u64 size = bpf_core_type_size(struct page);

    /* The JIT would divide even by 64. The verifier drops the branch that is not taken. */
    if (size == 64)
        return address >> 6;
    barrier_var(address);
    return address / size;
}

static __always_inline struct folio *page_at(__u64 number)
{
    return (struct folio *)(number * bpf_core_type_size(struct page));
}

static __always_inline __u64 pages_in(__u32 order)
{
    return 1ULL << (order < LARGEST_ORDER ? order : LARGEST_ORDER);
}

/*
 * Compaction and NUMA balancing move pages; so does khugepaged, into huge ones. What it frees while
 * it reclaims memory is really gone.
 */
static __always_inline bool is_moving_pages(struct task_struct *task)
{
    const __u32 tid = task->pid;
    const __u64 *since = bpf_map_lookup_elem(&movers, &tid);
    const __u64 khugepaged = 0x676170656775686bULL; /* its first eight letters */
    __u64 name;

    __builtin_memcpy(&name, task->comm, sizeof(name));
    return (since && bpf_ktime_get_ns() - *since < LONGEST_MOVE_NS) ||
           ((task->flags & (PF_KTHREAD | PF_MEMALLOC)) == PF_KTHREAD && name == khugepaged);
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
static long forget_stale(__u32 step, struct page_range *range)
{
    __u64 number;

    if (range_step(range, &number))
        page_forget(number);
    return range->next >= range->end;
}

/*
 * How many pages a single one stands for, which for most is 0. Asking whether a task is measured
 * costs more than all the rest, so only one page in about 48 gets that far. The gaps are random, so
 * that no pattern is always met at one point.
 */
static __always_inline __u64 single_page_weight(void)
{
    struct page_cpu *cpu = this_page_cpu();

    if (RARELY(!cpu) || !RARELY(cpu->gap-- == 0))
        return 0;
    cpu->gap = LEAST_GAP + bpf_get_prandom_u32() % LEAST_GAP;
    return cpu->gap + 1;
}

/* A large block completes many periods, but has one stack. pages_begin makes a holding of each. */
SEC("raw_tp/mm_page_alloc")
int BPF_PROG(on_page_alloc, __u64 address, __u32 order, __u32 flags)
{
    const __u64 first = page_number(address);

    if (RARELY(!address))
        return 0;
    if (RARELY(order || is_marked(first)))
        bpf_loop(pages_in(order), forget_stale,
                 &(struct page_range){first, first + pages_in(order)}, 0);
    if (RARELY(!(flags & GFP_MOVABLE)))
        return 0;

    const __u64 bytes = (RARELY(order) ? pages_in(order) : single_page_weight()) << page_shift;
    if (!RARELY(bytes))
        return 0;

    struct task_struct *task = bpf_get_current_task_btf();
    struct kt_sample_cpu *cpu = this_cpu();
    if (!cpu || task->flags & PF_MEMALLOC || !is_measured(task))
        return 0;

    const __u64 samples = samples_in(&cpu->page_position, bytes, settings.page_period);
    if (!samples || is_moving_pages(task))
        return 0;

    /* Two samples can fall on a single page, which then stands for both. */
    const __u64 count = order ? samples : 1;
    const struct occasion occasion = {.event = KT_PAGES_EVENT,
                                      .pc = ~0ULL,
                                      .recalls_kernel = true,
                                      .holding = {.first_page = first,
                                                  .count = count,
                                                  .step = pages_in(order) / count,
                                                  .huge = order >= page_shift - 3}};
    sample_begin(ctx, task, cpu, &raw_stages, &occasion, samples / count * settings.page_period);
    return 0;
}

/* The block is cut into a part for each sample, which lies anywhere in its part. */
static long begin_page(__u32 index, struct scratch **pointer)
{
    struct new_holding *holding = &(*pointer)->holding;

    holding->place = index * holding->step + bpf_get_prandom_u32() % holding->step;
    holding->number = holding->first_page + holding->place;
    if (holding_begin(*pointer))
        page_mark(holding->number);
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
    struct page_range range;
    __u64 address;   /* of the block's first struct page */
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

/* Neighbouring contents have neighbouring numbers, as pages do. */
static __always_inline __u64 moved_number(__u64 mapping, __u64 index)
{
    return walk_mix(settings.seed, mapping) + index;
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
    if (!moved.mapping || bpf_map_update_elem(&holdings, &number, &moved, BPF_NOEXIST)) {
        __sync_fetch_and_add(&control.drops[KT_DROP_UNTRACKED_BYTES], moved.bytes);
        return;
    }
    page_mark(number);
    if (moved.mapping & MAPPING_ANONYMOUS)
        __sync_fetch_and_add(&control.moved_pages, 1);
}

static long free_page(__u32 step, struct freeing *freeing)
{
    __u64 number;
    const struct kt_holding *holding = range_step(&freeing->range, &number);

    if (holding) {
        struct folio *folio = (struct folio *)freeing->address;
        const __u64 mapping = (__u64)BPF_CORE_READ(folio, mapping);
        const __u64 place = number - page_number(freeing->address);
        if (is_moving_pages(bpf_get_current_task_btf()))
            page_move(holding, mapping, BPF_CORE_READ(folio, index) + place);
        else if (mapping & MAPPING_ANONYMOUS)
            page_keep_last(holding, (void *)freeing->slot_mark);
        page_forget(number);
    }
    return freeing->range.next >= freeing->range.end;
}

/* A page that is moved once more keeps its holding, since its contents are the same. */
static long free_moved(__u32 step, struct freeing *freeing)
{
    __u64 number;
    const struct kt_holding *holding = range_step(&freeing->range, &number);

    if (holding && !is_moving_pages(bpf_get_current_task_btf())) {
        page_keep_last(holding, (void *)freeing->slot_mark);
        if (page_forget(number))
            __sync_fetch_and_add(&control.moved_pages, -1);
    }
    return freeing->range.next >= freeing->range.end;
}

static __always_inline void free_block(void *ctx, __u64 address, __u64 first, __u32 order,
                                       long (*step)(__u32, struct freeing *))
{
    if (!RARELY(order || is_marked(first)))
        return;

    struct freeing freeing = {{first, first + pages_in(order)}, address, scope_address_of(ctx)};
    bpf_loop(pages_in(order), step, &freeing, 0);
}

/*
 * The verifier allows no arithmetic on a pointer until it has been through a map. scope_address_of
 * would cost a call. Only on_page_free uses this, and a CPU never runs that twice at once.
 */
static __always_inline __u64 as_number(volatile struct page_cpu *cpu, const void *pointer)
{
    cpu->pointer = (__u64)pointer;
    return cpu->pointer;
}

/* With BTF it reads the page with plain loads. Only an anonymous page still has its mapping here.
 */
SEC("tp_btf/mm_page_free")
int BPF_PROG(on_page_free, struct folio *folio, __u32 order)
{
    struct page_cpu *cpu = this_page_cpu();

    if (RARELY(!cpu))
        return 0;

    const __u64 address = as_number(cpu, folio);
    if (control.moved_pages) {
        const __u64 mapping = as_number(cpu, folio->mapping);
        if (mapping & MAPPING_ANONYMOUS)
            free_block(ctx, address, moved_number(mapping, folio->index), order, free_moved);
    }
    free_block(ctx, address, page_number(address), order, free_page);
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
    if (settings.page_period && holding->kind != KT_HOLDING_HEAP &&
        !page_is_held(*number, holding)) {
        const bool is_counted =
            holding->kind == KT_HOLDING_MOVED && holding->mapping & MAPPING_ANONYMOUS;
        if (page_forget(*number) && is_counted)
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
