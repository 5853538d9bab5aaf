/*
 * A late sample of a Go program may be on the system stack, in C code or the vDSO, with its callers
 * on a goroutine's stack. With no table yet, that goroutine has to be recognised by its looks, so
 * that its stack can be sent too. A wrong guess only sends pages that the walk will not read.
 */
#ifndef KT_BPF_SAMPLE_LATE_GO_H
#define KT_BPF_SAMPLE_LATE_GO_H

#include "sample/unwind.h"

#define GO_MIN_STACK 2048
#define GO_MAX_SENT_STACK (64 << 10)

/* Sets walk.found to `g` if that describes a stack of Go's making, other than the one in use. */
GLOBAL int late_consider_goroutine(struct scratch *scratch, __u64 g)
{
    __u64 bounds[2];

    if (!scratch || !scratch->sends_pages || scratch->walk.found || g % 8 ||
        !user_read(scratch, bounds, sizeof(bounds), g + GO_G_STACK_LOW))
        return 0;

    const __u64 size = bounds[1] - bounds[0];
    if (bounds[0] && !(bounds[0] % GO_MIN_STACK) && size >= GO_MIN_STACK && size <= 1 << 30 &&
        !(size & (size - 1)) && scratch->walk.sp - bounds[0] > size)
        scratch->walk.found = g;
    return 0;
}

/* asmcgocall leaves the goroutine on the system stack, beside the depth of the goroutine's stack.
 */
static __always_inline void late_seek_goroutine(struct scratch *scratch, __u32 index)
{
    const __u64 *words = scratch->page.words;
    const __u64 depth = words[(index + (KT_ARM64 ? 1 : -1)) % (KT_STACK_PAGE / 8)];
    const __u64 g = words[index % (KT_STACK_PAGE / 8)];

    if (depth && depth <= GO_MAX_SENT_STACK && !(depth % 8) && g >> 32)
        late_consider_goroutine(scratch, g);
}

/* Aims the survey at the goroutine's structure, or at its stack. False if there is none. */
static __always_inline bool late_aim_at_goroutine(struct scratch *scratch, bool at_stack)
{
    const __u64 g = scratch->walk.found;

    if (!g)
        return false;
    scratch->page.address = g;
    scratch->stack_end = g + GO_G_SAVED_PC + 8;
    if (at_stack) {
        const __u64 low = user_word(scratch, g + GO_G_STACK_LOW);
        const __u64 high = user_word(scratch, g + GO_G_STACK_HIGH);
        scratch->page.address = high - low > GO_MAX_SENT_STACK ? high - GO_MAX_SENT_STACK : low;
        scratch->stack_end = high;
    }
    return true;
}

#endif
