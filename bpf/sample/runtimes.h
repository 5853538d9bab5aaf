/*
 * The native stage's side of runtimes: it notices them, remembers where each process has them, and
 * decides when one's stage is due. It knows none of them by name.
 */
#ifndef KT_BPF_SAMPLE_RUNTIMES_H
#define KT_BPF_SAMPLE_RUNTIMES_H

#include "sample/memory.h"
#include "sample/notes.h"
#include "sample/state.h"

/* Answers of walk_locate, beyond enum kt_walk_end. */
#define WALK_PAUSED KT_WALK_END_COUNT      /* the stepper's stage is to take this frame */
#define WALK_MOVED (KT_WALK_END_COUNT + 1) /* the walk has passed this frame, and goes on */

/* The kernel allows 32 tail calls, and each turn takes two. */
#define MAX_STEPPER_TURNS 14

static __always_inline void site_recall(struct scratch *scratch, struct runtime_site *site,
                                        enum note_topic topic)
{
    if (site->kind)
        return;

    const struct note note = note_get(note_key(scratch, topic, 0));
    *site = (struct runtime_site){note.first, note.second, note.second >> 32};
}

static __always_inline void site_remember(struct scratch *scratch, const struct runtime_site *site,
                                          enum note_topic topic)
{
    note_put(note_key(scratch, topic, 0), site->bias, (__u64)site->kind << 32 | site->file);
}

/*
 * Notes the runtime in a mapping's file. Returns the range of offsets that the runtime steps
 * through, as start << 32 | size.
 */
GLOBAL __u64 runtime_note(struct scratch *scratch, const struct kt_mapping *mapping)
{
    if (!scratch || !mapping || !mapping->file.runtime.kind)
        return 0;

    /* A walk often comes back to a file, and all that is wanted of an interpreter's is known. */
    if (scratch->lister.kind && !(mapping->file.runtime.roles & KT_RUNTIME_STEPS))
        return 0;

    struct runtime_site site = {mapping->base, mapping->file.id, mapping->file.runtime.kind};
    const struct kt_runtime_layout *layout = bpf_map_lookup_elem(&layouts, &site.file);
    if (!layout)
        return 0;
#pragma unroll
    for (int i = 0; i < KT_RUNTIME_SEGMENTS; i++)
        if (mapping->start - mapping->base - layout->segments[i].offsets.start <
            layout->segments[i].offsets.size)
            site.bias = mapping->base - layout->segments[i].shift;

    /* Of two interpreters in one process, the innermost is the one that runs. */
    if (mapping->file.runtime.roles & KT_RUNTIME_LISTS && !scratch->lister.kind) {
        scratch->lister = mapping_cache_of(scratch)->lister = site;
        mapping_cache_of(scratch)->lister_start = mapping->start;
        site_remember(scratch, &site, NOTE_LISTER);
    }
    if (!(mapping->file.runtime.roles & KT_RUNTIME_STEPS))
        return 0;
    scratch->stepper = site;
    site_remember(scratch, &site, NOTE_STEPPER);
    return (__u64)layout->stepped.start << 32 | layout->stepped.size;
}

/*
 * Steps over a shim: made code that does nothing but pass a call on. CPython's -X perf puts one
 * before each function, to give perf an address to name. It is told by its instructions.
 */
static __always_inline bool shim_step(struct scratch *scratch)
{
    struct kt_walk *walk = &scratch->walk;
    __u64 code[2];

    /* The call ends where its return address points, which is the middle of `code`. */
    if (walk->interrupted || !user_read(scratch, code, sizeof(code), walk->pc - 8))
        return false;
#if KT_ARM64
    /* mov x29, sp; blr x3; ldp x29, x30, [sp], 16; ret */
    const bool bare = false;
    const bool framed = code[0] == 0xd63f0060910003fdULL && code[1] == 0xd65f03c0a8c17bfdULL;
#else
    /* sub $8, %rsp; call *%rcx; add $8, %rsp; ret */
    const bool bare = code[0] >> 16 == 0xd1ff08ec8348ULL && code[1] << 24 == 0xc308c48348ULL << 24;
    /* push %rbp; mov %rsp, %rbp; call *%rcx; pop %rbp; ret */
    const bool framed = code[0] >> 16 == 0xd1ffe5894855ULL && (__u16)code[1] == 0xc35d;
#endif
    if ((!bare && !framed) || !stack_read(scratch, walk->sp, &code[0]) ||
        !stack_read(scratch, walk->sp + 8, &code[1]))
        return false;
    if (framed)
        walk->fp = code[0];
    walk->pc = code[1] & walk->address_mask;
    walk->sp += 16;
    walk->doubt = KT_DOUBT_NONE;
    return true;
}

/*
 * Steps over a frame of made code that fits NOTE_USUAL_FRAME, which saves the stepper a turn. One
 * that was interrupted may have another size just now, so it must hold a return address that the
 * stepper has found there before, and noted under the same topic.
 */
static __always_inline bool usual_frame_step(struct scratch *scratch)
{
    struct kt_walk *walk = &scratch->walk;
    const struct note usual = note_get(note_key(scratch, NOTE_USUAL_FRAME, 0));

    if (!usual.first || !stack_read(scratch, walk->sp + (__u32)usual.second, &walk->found) ||
        walk->found - usual.first >= usual.second >> 32 ||
        (walk->interrupted && !note_get(note_key(scratch, NOTE_USUAL_FRAME, walk->found)).first))
        return false;
    walk_arrive(walk, walk->found, walk->sp + (__u32)usual.second + 8, walk->fp);
    return true;
}

/* Looks at walk.mapping, which holds a runtime or is no file. The answer is walk_locate's. */
GLOBAL int runtime_meet(struct scratch *scratch, __u64 address)
{
    if (!scratch)
        return KT_WALK_BAD_ADDRESS;

    struct kt_mapping *mapping = &scratch->walk.mapping;
    if (mapping->file.state != KT_TABLE_NOT_A_FILE) {
        const __u64 stepped = runtime_note(scratch, mapping);
        const __u64 start = mapping->base + (stepped >> 32), end = start + (__u32)stepped;
        /* The mapping is cut short of that code, so that the walk comes here again to enter it. */
        if (address < start && start < mapping->end)
            mapping->end = start;
        if (address >= end && end > mapping->start)
            mapping->start = end;
        if (address < start || address >= end)
            return KT_WALK_GOING;
    } else if (usual_frame_step(scratch) || shim_step(scratch)) {
        mapping->end = 0;
        return WALK_MOVED;
    }
    site_recall(scratch, &scratch->stepper, NOTE_STEPPER);
    if (!scratch->stepper.kind || scratch->walk.pc == scratch->declined_pc ||
        scratch->turns >= MAX_STEPPER_TURNS)
        return KT_WALK_GOING;
    mapping->end = 0;
    return WALK_PAUSED;
}

/*
 * A walk that is cut short may never come to the file that holds its runtime. This recalls where
 * the process has one. It is true if none is known and the stack should be searched, which is so
 * at the first, second, fourth and so on of the process's failed walks.
 */
static __always_inline bool runtime_should_be_sought(struct scratch *scratch)
{
    const struct mapping_cache *cache = mapping_cache_of(scratch);

    if (!scratch->lister.kind && cache->lister_start && mapping_cache_holds(scratch, cache))
        scratch->lister = cache->lister;
    site_recall(scratch, &scratch->lister, NOTE_LISTER);
    site_recall(scratch, &scratch->stepper, NOTE_STEPPER);
    if (scratch->lister.kind || scratch->stepper.kind)
        return false;
    if (settings.off_cpu && scratch->foreign)
        return true;

    const __u64 key = note_key(scratch, NOTE_SURVEYS, 0), failures = note_get(key).first;
    note_put(key, failures + 1, 0);
    return !(failures & (failures + 1));
}

#endif
