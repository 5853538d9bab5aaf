/* The kernel's side of walk.h: mappings, rules and stack words, each behind a cache. */
#ifndef KT_BPF_SAMPLE_UNWIND_H
#define KT_BPF_SAMPLE_UNWIND_H

#include "sample/files.h"
#include "sample/probed.h"
#include "sample/regions.h"
#include "sample/runtimes.h"

#define PLAIN_RUN 24
#define WARMED_RULES 40
/* Added to offsets in a 32-bit vDSO, so that they take no names from the 64-bit one. */
#define NARROW_VDSO_OFFSET 0x32000000

struct chunk {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, KT_CHUNK_BYTES);
};

/* Every table, in what reads as one array of words. User space adds chunks as it needs them. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __array(values, struct chunk);
} pool SEC(".maps");

/* The kernel compiles both look-ups inline. */
static __always_inline const __u32 *pool_window(__u32 index)
{
    const __u32 number = index / KT_CHUNK_WORDS, zero = 0;
    void *chunk = bpf_map_lookup_elem(&pool, &number);
    const __u32 *words = chunk ? bpf_map_lookup_elem(chunk, &zero) : NULL;

    return words ? &words[index % KT_CHUNK_WORDS] : NULL;
}

#define TABLE_WINDOW(words, index) pool_window(index)
#include "unwind_search.h"

WALK_INLINE bool walk_read(struct scratch *scratch, __u64 address, __u64 *word)
{
    return stack_read(scratch, address, word);
}

WALK_INLINE bool walk_peek(struct scratch *scratch, __u64 address, __u64 *word)
{
    return user_read(scratch, word, sizeof(*word), address);
}

/* A runtime writes the names of its code to a file, which must be found while the process lives. */
static __always_inline void announce_jit(struct scratch *scratch)
{
    const __u64 announcement = walk_mix(scratch->context.process, 0);

    if (was_announced(scratch, announcement))
        return;

    struct kt_jit_record record = {KT_RECORD_JIT, visible_pid(task_of(scratch)),
                                   scratch->context.process, scratch->context.tenant};
    announce(scratch, announcement, &record, sizeof(record), sizeof(record), true);
}

/* Turns scratch->region, which is executable, into scratch->found. */
GLOBAL int mapping_describe(struct scratch *scratch)
{
    if (!scratch)
        return KT_WALK_BAD_ADDRESS;

    const struct region *region = &scratch->region;
    struct mm_struct *mm = (struct mm_struct *)scratch->mm;
    struct kt_mapping *found = &scratch->found;

    found->start = region->start;
    found->end = region->end;
    const bool is_vdso = region->start == (__u64)BPF_CORE_READ(mm, context.vdso);
    if (!is_vdso && (!region->file || region->flags & VM_HUGETLB) &&
        !region_find_home_of_moved_code(scratch) && region_find(scratch, found->start))
        return KT_WALK_BAD_ADDRESS;
    found->base = region->file ? region->start - region->offset : region->start;
    /* Code in a shared mapping is a JIT's, written through a second view. */
    if (region->file ? region->flags & VM_SHARED : !is_vdso) {
        found->file = (struct kt_file_entry){.state = KT_TABLE_NOT_A_FILE};
    } else if (is_vdso && scratch->walk.word_size == 4) {
        found->file =
            (struct kt_file_entry){.id = KT_VDSO_FILE, .state = KT_TABLE_NONE, .opened = true};
        found->base -= NARROW_VDSO_OFFSET;
    } else if (file_find(scratch)) {
        return KT_WALK_FILE_LIMIT;
    }
    if (found->file.state == KT_TABLE_NOT_A_FILE)
        announce_jit(scratch);
    return KT_WALK_GOING;
}

static __always_inline __u8 *mapping_hint(struct mapping_cache *cache, __u64 address)
{
    return &cache->hints[(address >> 16) % MAPPING_HINTS];
}

/* Adds the mapping at `address` to the process's cache, and makes it the walk's. */
static __always_inline int mapping_fetch(struct scratch *scratch, __u64 address)
{
    int changing = region_find(scratch, address);

    if (changing)
        changing = region_find(scratch, address);
    if (changing || !(scratch->region.flags & VM_EXEC))
        return KT_WALK_BAD_ADDRESS;

    const int end = mapping_describe(scratch);
    if (end != KT_WALK_GOING)
        return end;

    struct mapping_cache *cache = mapping_cache_of(scratch);
    __u64 at = cache->count < CACHED_MAPPINGS ? cache->count++ : cache->next++ % CACHED_MAPPINGS;
    WALK_PIN(at);
    if (at < CACHED_MAPPINGS)
        cache->mappings[at] = scratch->found;
    *mapping_hint(cache, address) = at;
    scratch->walk.mapping = scratch->found;
    return KT_WALK_GOING;
}

GLOBAL int mapping_locate(struct scratch *scratch, __u64 address)
{
    TIME_AS(mappings);
    if (!scratch)
        return KT_WALK_BAD_ADDRESS;

    struct mapping_cache *cache = mapping_cache_of(scratch);
    int end = -1;

    if (!mapping_cache_holds(scratch, cache)) {
        cache->owner = scratch->mappings_owner;
        cache->flushes = scratch->flushes_owner;
        cache->count = cache->lister_start = 0;
    }
#pragma nounroll
    for (__u32 i = 0; i < CACHED_MAPPINGS && i < cache->count; i++) {
        if (address >= cache->mappings[i].start && address < cache->mappings[i].end) {
            scratch->walk.mapping = cache->mappings[i];
            *mapping_hint(cache, address) = i;
            end = KT_WALK_GOING;
            break;
        }
    }
    return end < 0 ? mapping_fetch(scratch, address) : end;
}

WALK_INLINE enum kt_walk_end walk_locate(struct scratch *scratch, __u64 address)
{
    const struct kt_file_entry *file = &scratch->walk.mapping.file;
    const int end = mapping_locate(scratch, address);

    if (end == KT_WALK_GOING && (file->runtime.kind || file->state == KT_TABLE_NOT_A_FILE))
        return runtime_meet(scratch, address);
    return end;
}

/* Does the work of walk_locate with no call, where the first guess is right. */
static __always_inline bool mapping_recall(struct scratch *scratch, __u64 address)
{
    struct mapping_cache *cache = mapping_cache_of(scratch);
    __u64 at = *mapping_hint(cache, address);

    WALK_PIN(at);
    if (at >= CACHED_MAPPINGS)
        return false;

    const struct kt_mapping *mapping = &cache->mappings[at];
    barrier_var(mapping);
    if (at >= cache->count || address < mapping->start || address >= mapping->end ||
        mapping->file.state != KT_TABLE_READY || !mapping_cache_holds(scratch, cache))
        return false;
    if (mapping->file.runtime.kind) {
        if (mapping->file.runtime.roles & KT_RUNTIME_STEPS || cache->lister_start != mapping->start)
            return false;
        if (!scratch->lister.kind)
            scratch->lister = cache->lister;
    }
    scratch->walk.mapping = *mapping;
    return true;
}

/* Whether the frame has a fixed size, and saves registers only below its CFA. */
static __always_inline bool rule_is_plain(const struct kt_unwind_rule *rule)
{
    bool plain = rule->cfa_kind == KT_CFA_REGISTER && !rule->inferred && rule->cfa_offset >= 0 &&
                 rule->saved_kind[KT_SAVED_RA] == KT_SAVED_AT_CFA &&
                 (rule->cfa_register == WALK_SP || rule->cfa_register == WALK_FP);

    for (int i = 0; i < KT_SAVED_COUNT; i++)
        plain &= rule->saved_kind[i] == KT_SAVED_SAME ||
                 (rule->saved_kind[i] == KT_SAVED_AT_CFA && rule->saved_offset[i] < 0);
    return plain;
}

GLOBAL int rule_fetch(struct kt_unwind_rule *rule, __u32 table, __u32 offset)
{
    TIME_AS(rule_search);
    if (!rule)
        return 0;

    const __u32 at = unwind_search(NULL, table, offset);
    const __u32 *found = at ? pool_window(at) : NULL;
    if (found)
        *rule = *(const struct kt_unwind_rule *)found;
    else
        rule->cfa_kind = KT_CFA_NO_RULE;
    rule->plain = rule_is_plain(rule);
    return 0;
}

/*
 * A file's rules never change, so the cache serves every process and outlives the table. In a large
 * program an interrupted instruction seldom comes again, so those keep to a sixteenth of it.
 */
static __always_inline struct cached_rule *cached_rule_at(struct scratch *scratch, __u64 frame,
                                                          __u64 interrupted)
{
    __u64 slot =
        ((__u32)frame + (__u32)(frame >> 32) * 4099) * 0x9e3779b1U >> (32 - RULE_CACHE_BITS);

    /* Without a branch, which would double the verifier's work. */
    slot >>= 4 * (interrupted & 1);
    WALK_PIN(slot);
    return &scratch->rules[slot & (RULE_CACHE_SIZE - 1)];
}

/*
 * A frame's rule says where the next frame is, so a walk waits for the rules' memory one by one.
 * Most callers are those of the walk before, whose rules can be fetched all at once.
 */
static __always_inline void rules_warm(struct scratch *scratch)
{
    const struct kt_stack *before = &scratch->walk.stack;

#pragma nounroll
    for (__u64 i = 1; i < WARMED_RULES && i < before->depth; i++)
        warm(cached_rule_at(scratch, before->frames[i], false));
}

static __always_inline const struct cached_rule *rule_of(struct scratch *scratch, __u32 offset)
{
    const __u64 frame = KT_FILE_FRAME(scratch->walk.mapping.file.id, offset);
    struct cached_rule *cached = cached_rule_at(scratch, frame, scratch->walk.interrupted);

    if (cached->frame != frame) {
        cached->frame = frame;
        rule_fetch(&cached->rule, scratch->walk.mapping.file.table_at, offset);
    }
    return cached;
}

WALK_INLINE const struct kt_unwind_rule *walk_rule(struct scratch *scratch, __u32 offset)
{
    const struct kt_unwind_rule *rule = &rule_of(scratch, offset)->rule;

    return rule->cfa_kind == KT_CFA_NO_RULE ? NULL : rule;
}

/* Global, so that the verifier reads it once rather than at each turn of the loop. */
GLOBAL int unwind_frame(struct scratch *scratch)
{
    return scratch ? walk_step(scratch) : KT_WALK_BAD_ADDRESS;
}

/* An answer of unwind_plain_frames: the next frame takes walk_step. */
#define WALK_NOT_PLAIN (WALK_MOVED + 1)

/* Pushes a frame with a plain rule, and moves to its caller. False if it takes more than that. */
static __always_inline bool plain_step(struct scratch *scratch, const struct cached_rule *cached)
{
    const struct kt_unwind_rule *rule = &cached->rule;
    struct kt_walk *walk = &scratch->walk;
    const __u64 cfa =
        (rule->cfa_register == WALK_SP ? walk->sp : walk->fp) + (__u32)rule->cfa_offset;
    const __u64 return_at = cfa + rule->saved_offset[KT_SAVED_RA];

    if (return_at - scratch->block_start >= scratch->block_size)
        stack_fetch_here(scratch, return_at);

    const __u64 top = cfa - scratch->block_start;
    const __u32 ra_at = (__u32)top + rule->saved_offset[KT_SAVED_RA];
    const __u32 fp_at = (__u32)top + rule->saved_offset[KT_SAVED_FP];
    const __u64 pc = block_word(scratch, ra_at);
    if (top > scratch->block_size || (ra_at | fp_at) >= 2 * STACK_BLOCK || !pc ||
        !walk_push(walk, cached->frame))
        return false;
    walk_note_kept(walk, cfa, rule->kept);
    if (rule->saved_offset[KT_SAVED_FP])
        walk->fp = block_word(scratch, fp_at);
    walk->pc = KT_ARM64 ? pc & walk->address_mask : pc;
    walk->sp = cfa;
    walk->interrupted = false;
    return true;
}

/*
 * A short cut for what walk_step does with nearly all frames, so that most walks never run its
 * code. With the kernel's defences against speculation a call costs as much as a frame, so this
 * goes from file to file without one.
 */
GLOBAL int unwind_plain_frames(struct scratch *scratch)
{
    if (!scratch)
        return KT_WALK_BAD_ADDRESS;

    struct kt_walk *walk = &scratch->walk;
#pragma nounroll
    for (int i = 0; i < PLAIN_RUN; i++) {
        const __u64 address = walk_address(walk);
        if ((address < walk->mapping.start || address >= walk->mapping.end) &&
            !mapping_recall(scratch, address)) {
            const int end = walk_locate(scratch, address);
            if (end != KT_WALK_GOING)
                return end;
        }
        if (walk->mapping.file.state != KT_TABLE_READY)
            return WALK_NOT_PLAIN;

        const struct cached_rule *cached = rule_of(scratch, address - walk->mapping.base);
        if (!cached->rule.plain) {
            if (cached->rule.cfa_kind != KT_CFA_ROOT || cached->rule.inferred)
                return WALK_NOT_PLAIN;
            return walk_push(walk, cached->frame) ? KT_WALK_ROOT : KT_WALK_TOO_DEEP;
        }
        if (!plain_step(scratch, cached))
            return WALK_NOT_PLAIN;
    }
    return KT_WALK_GOING;
}

static long unwind_step(__u32 index, struct scratch **pointer)
{
    const struct kt_walk *walk = &(*pointer)->walk;
    const bool may_be_plain = !walk->by_frame_pointer && !walk->doubt &&
                              !(KT_ARM64 && walk->link) && walk_word_size(walk) == 8;
    int end = may_be_plain ? unwind_plain_frames(*pointer) : WALK_NOT_PLAIN;

    if (end == WALK_NOT_PLAIN)
        end = unwind_frame(*pointer);
    if (end == WALK_MOVED)
        return 0;
    /* The byte before a return probe's trampoline is no code. */
    if (settings.heap_period && (end == KT_WALK_BAD_ADDRESS || end == KT_WALK_NO_FRAME_POINTER) &&
        probed_walk_restore(*pointer))
        return 0;
    (*pointer)->walk.stack.end = end;
    return end != KT_WALK_GOING;
}

static __always_inline void unwind_stack(struct scratch *scratch)
{
    struct scratch *pointer = scratch;

    bpf_loop(2 * KT_MAX_FRAMES, unwind_step, &pointer, 0);
}

/* Turns one of the addresses that the kernel's own walk left in scratch->page into a frame. */
static long unwind_listed_address(__u32 index, struct scratch **pointer)
{
    struct scratch *scratch = *pointer;
    struct kt_walk *walk = &scratch->walk;

    walk->pc = scratch->page.words[index % (KT_STACK_PAGE / 8)];
    walk->interrupted = !index;
    if (mapping_locate(scratch, walk_address(walk)) == KT_WALK_GOING)
        return !walk_push(walk, walk_frame(walk));
    walk->stack.end = KT_WALK_NO_FRAME_POINTER;
    return 1;
}

/* For kernels on which reading user memory from an interrupt can hang. */
static __always_inline void unwind_in_kernel(void *ctx, struct scratch *scratch)
{
    const long bytes = bpf_get_stack(ctx, scratch->page.words, 8 * KT_MAX_KERNEL_FRAMES,
                                     BPF_F_USER_STACK | stack_marks(scratch->context.event));

    scratch->walk.stack.end = bytes <= 0                          ? KT_WALK_UNREADABLE
                              : bytes == 8 * KT_MAX_KERNEL_FRAMES ? KT_WALK_TOO_DEEP
                                                                  : KT_WALK_ROOT;
    if (bytes > 0)
        bpf_loop((__u64)bytes / 8, unwind_listed_address, &scratch, 0);
}

#endif
