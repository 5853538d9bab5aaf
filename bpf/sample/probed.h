/*
 * Undoes, for a walk, what the probes of --heap do to a thread. The kernel runs a probed
 * instruction from a copy in a page of its own, and has a probed function return to the start of
 * that page.
 */
#ifndef KT_BPF_SAMPLE_PROBED_H
#define KT_BPF_SAMPLE_PROBED_H

#include "sample/state.h"
#include "uprobe.h"

#define MOST_INSTRUCTION_BYTES (KT_ARM64 ? 4 : 15)
#define TRAMPOLINE_BYTES (KT_ARM64 ? 4 : 128)
#define RETURN_ADDRESS_BYTES (KT_ARM64 ? 0 : 8)
/* Allocators' functions call each other, but not this deep. */
#define MOST_PROBED_RETURNS 8

static __always_inline struct uprobe_task *probed_thread(const struct scratch *scratch)
{
    struct task_struct___probed *task = (void *)scratch->task;

    return BPF_CORE_READ(task, utask);
}

/*
 * Where probed functions return to, or 0. That is the top of the address space, which on arm64 can
 * have more bits than a walk keeps of a return address.
 */
static __always_inline __u64 probed_trampoline(const struct scratch *scratch)
{
    struct mm_struct___probed *mm = (void *)scratch->mm;

    return BPF_CORE_READ(mm, uprobes_state.xol_area, vaddr) & scratch->walk.address_mask;
}

/* The innermost probed call whose return leaves the stack pointer at `sp` or above; or NULL. */
static __always_inline struct return_instance *probed_call(const struct scratch *scratch, __u64 sp)
{
    struct uprobe_task *thread = probed_thread(scratch);
    struct return_instance *call = BPF_CORE_READ(thread, return_instances);

#pragma nounroll
    for (int i = 0; call && i < MOST_PROBED_RETURNS; i++, call = BPF_CORE_READ(call, next))
        if (BPF_CORE_READ(call, stack) + RETURN_ADDRESS_BYTES >= sp)
            return call;
    return NULL;
}

/* Moves a walk that is in that page to where the program would be. Returns 1 if it did. */
GLOBAL int probed_walk_restore(struct scratch *scratch)
{
    if (!settings.heap_period || !scratch)
        return 0;

    struct kt_walk *walk = &scratch->walk;
    struct uprobe_task *thread = probed_thread(scratch);
    const __u64 copy = BPF_CORE_READ(thread, xol_vaddr);
    const __u64 into_copy = (walk->pc - copy) & walk->address_mask;
    if (copy && walk->interrupted && into_copy <= MOST_INSTRUCTION_BYTES) {
        walk->pc = BPF_CORE_READ(thread, vaddr) + into_copy;
        return 1;
    }

    const __u64 trampoline = probed_trampoline(scratch);
    if (!trampoline || (walk->pc & walk->address_mask) - trampoline >= TRAMPOLINE_BYTES)
        return 0;

    struct return_instance *call = probed_call(scratch, walk->sp);
    if (!call)
        return 0;
    walk->pc = BPF_CORE_READ(call, orig_ret_vaddr);
    /* The trampoline may have pushed something. */
    walk->sp = BPF_CORE_READ(call, stack) + RETURN_ADDRESS_BYTES;
    walk->interrupted = false;
    walk->doubt = KT_DOUBT_NONE;
    return 1;
}

/* `word` lies, or would be saved, just below `sp`. */
static __always_inline void probed_word_restore(const struct scratch *scratch, __u64 *word,
                                                __u64 sp)
{
    if ((*word & scratch->walk.address_mask) != scratch->trampoline)
        return;

    struct return_instance *call = probed_call(scratch, sp);
    if (call)
        *word = BPF_CORE_READ(call, orig_ret_vaddr);
}

/* A walk that user space finishes cannot ask the kernel, so it gets the true return addresses. */
static __always_inline void probed_late_begin(struct scratch *scratch)
{
    if (!settings.heap_period)
        return;
    scratch->trampoline = probed_trampoline(scratch);
#ifdef __TARGET_ARCH_arm64
    if (scratch->trampoline)
        probed_word_restore(scratch, &scratch->walk.registers[WALK_LINK], scratch->walk.sp);
#endif
}

static long probed_late_word(__u32 index, struct scratch **pointer)
{
    struct kt_late_page *page = &(*pointer)->page;

    probed_word_restore(*pointer, &page->words[index % (KT_STACK_PAGE / 8)],
                        page->address + 8ULL * index + 8);
    return 0;
}

/* The same for the `size` bytes of the stack in scratch->page. */
static __always_inline void probed_late_page(struct scratch **pointer, __u64 size)
{
    if (settings.heap_period && (*pointer)->trampoline)
        bpf_loop(size / 8, probed_late_word, pointer, 0);
}

#endif
