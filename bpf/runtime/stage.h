/*
 * Makes a BPF object a runtime's stage. Before including this, the runtime defines
 *
 * - RUNTIME_KIND, its enum kt_runtime_kind, and RUNTIME_NAME, a word for its programs' names;
 * - struct work, its working memory, with a member `layout`: its own struct from the layout of its
 *   file, which is filled in before each turn;
 * - RUNTIME_LISTS, RUNTIME_STEPS or both;
 *
 * and afterwards it defines runtime_list, runtime_step or both.
 *
 * The process may be anywhere in its code, and may be hostile: every pointer in it is only a claim.
 */
#ifndef KT_BPF_RUNTIME_STAGE_H
#define KT_BPF_RUNTIME_STAGE_H

#include "runtime/functions.h"
#ifdef RUNTIME_LISTS
#include "runtime/weaving.h"
#endif

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#ifdef RUNTIME_LISTS
/* Adds frames with listing_add. `bias` moves a link-time address to where the process has it. */
static __always_inline void runtime_list(struct scratch *scratch, struct work *work, __u64 bias);
#endif

#ifdef RUNTIME_STEPS
/*
 * Takes the walk from scratch->walk's pc, sp and fp through as many frames as are the runtime's,
 * adding them with walk_push. The native stage goes on from where those registers are left, unless
 * walk.stack.end is set. If they have not moved, it follows the frame pointer.
 */
static __always_inline void runtime_step(struct scratch *scratch, struct work *work, __u64 bias);
#endif

/* What a callback of bpf_loop is given. */
struct context {
    struct scratch *scratch;
    struct work *work;
};

struct stage_work {
    __u32 file; /* whose layout `work` holds; a file's id is never used again */
    struct kt_range evaluator[KT_EVALUATOR_PARTS], evaluator_loop;
    struct work work;
};

_Static_assert(sizeof(((struct work *)0)->layout) <= 8ULL * KT_RUNTIME_OWN_WORDS, "layout's size");

/* One for each scratch slot. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct stage_work));
} works SEC(".maps");

/* Fields of a struct that was copied into an array of words. The remainders are for the verifier.
 */
#define FIELD_WORD(words, offset) ((words)[(offset) / 8U % (sizeof(words) / 8)])
#define FIELD_U32(words, offset) ((__u32)(FIELD_WORD(words, offset) >> ((offset)&4) * 8))
#define FIELD_U16(words, offset) ((__u16)(FIELD_WORD(words, offset) >> ((offset)&6) * 8))
#define FIELD_U8(words, offset) ((__u8)(FIELD_WORD(words, offset) >> ((offset)&7) * 8))

static __always_inline __u64 runtime_frame(__u64 id, __u64 position)
{
    return kt_runtime_frame(RUNTIME_KIND, id, id == KT_UNKNOWN_FUNCTION ? 0 : position);
}

/* Lists a frame outside those before it. False if the listing is full. */
static __always_inline bool listing_add(struct scratch *scratch, __u64 frame, __u32 anchor)
{
    __u64 count = scratch->listing.count;

    WALK_PIN(count);
    if (count >= KT_MAX_LISTED_FRAMES) {
        scratch->listing.cut_short = true;
        return false;
    }
    scratch->listing.frames[count] = (struct kt_listed_frame){frame, anchor};
    scratch->listing.count = count + 1;
    return true;
}

struct anchoring {
    struct kt_listing *listing;
    __u64 first, anchor;
};

#define ANCHORED_AT_ONCE 4

/* It may run past the last frame, where no anchor is read. */
static long listing_anchor_frames(__u32 index, struct anchoring *anchoring)
{
#pragma unroll
    for (__u64 i = 0; i < ANCHORED_AT_ONCE; i++) {
        __u64 at = anchoring->first + ANCHORED_AT_ONCE * (__u64)index + i;
        WALK_PIN(at);
        if (at >= KT_MAX_LISTED_FRAMES)
            return 1;
        anchoring->listing->frames[at].anchor = anchoring->anchor;
    }
    return 0;
}

/* Gives an anchor to the frames from `first` on, for a runtime that finds it only after them. */
GLOBAL int listing_anchor(struct scratch *scratch, __u64 first, __u64 anchor)
{
    if (!scratch)
        return 0;

    struct anchoring anchoring = {&scratch->listing, first, anchor};
    bpf_loop((scratch->listing.count - first + ANCHORED_AT_ONCE - 1) / ANCHORED_AT_ONCE,
             listing_anchor_frames, &anchoring, 0);
    return 0;
}

static __always_inline struct stage_work *stage_work_for(const struct scratch *scratch, __u32 file)
{
    const __u32 slot = scratch->slot;
    struct stage_work *stage = bpf_map_lookup_elem(&works, &slot);

    if (!stage || stage->file == file)
        return stage;

    const struct kt_runtime_layout *layout = bpf_map_lookup_elem(&layouts, &file);
    if (!layout)
        return NULL;
    bpf_probe_read_kernel(&stage->work.layout, sizeof(stage->work.layout), layout->own);
    __builtin_memcpy(stage->evaluator, layout->evaluator, sizeof(stage->evaluator));
    stage->evaluator_loop = layout->evaluator_loop;
    stage->file = file;
    return stage;
}

static __always_inline void stage_run(void *ctx, struct stages *stages)
{
    struct scratch *scratch = scratch_of(ctx);

    if (!scratch)
        return;

    const bool listing = scratch->phase == PHASE_LISTING;
    const struct runtime_site site = listing ? scratch->lister : scratch->stepper;
    struct stage_work *stage = stage_work_for(scratch, site.file);
#ifdef RUNTIME_LISTS
    /* A listing that is already there was made for a late sample, which then found no room. */
    if (stage && listing && !scratch->listing.count) {
        TIME_AS(interpreter);
        scratch->listing.calls = 0;
        scratch->listing.cut_short = false;
        scratch->listing.evaluator_file = KT_FILE_FRAME(site.file, 0);
        __builtin_memcpy(scratch->listing.evaluator, stage->evaluator, sizeof(stage->evaluator));
        scratch->listing.evaluator_loop = stage->evaluator_loop;
        runtime_list(scratch, &stage->work, site.bias);
    }
    if (listing && scratch->listing.count && scratch->walk.stack.end != KT_WALK_NEEDS_TABLE)
        weaving_do(scratch);
#endif
#ifdef RUNTIME_STEPS
    if (stage && !listing) {
        TIME_AS(interpreter);
        runtime_step(scratch, &stage->work, site.bias);
    }
#endif
    bpf_tail_call(ctx, stages, KT_RUNTIME_NONE);
}

/* The loader loads those that the run's events need. */
#define STAGE(name, type) STAGE_JOINED(name, type)
#define STAGE_JOINED(name, type) name##_##type

SEC("perf_event")
int STAGE(RUNTIME_NAME, overflow)(void *ctx)
{
    stage_run(ctx, &overflow_stages);
    return 0;
}

SEC("tracepoint")
int STAGE(RUNTIME_NAME, trace)(void *ctx)
{
    stage_run(ctx, &trace_stages);
    return 1;
}

SEC("uprobe")
int STAGE(RUNTIME_NAME, probe)(void *ctx)
{
    stage_run(ctx, &probe_stages);
    return 1;
}

SEC("raw_tp")
int STAGE(RUNTIME_NAME, raw)(void *ctx)
{
    stage_run(ctx, &raw_stages);
    return 0;
}

#endif
