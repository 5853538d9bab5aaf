/*
 * Sums a sample's branch records in rows of their own, as shared/branch_format.h describes. It runs
 * once the sample has its row, and so may reuse the sample's key, values and copy of the stack.
 */
#ifndef KT_BPF_SAMPLE_BRANCHES_H
#define KT_BPF_SAMPLE_BRANCHES_H

#include "sample/pmu_record.h"
#include "sample/rows.h"

_Static_assert(KT_MAX_BRANCH_RECORDS * sizeof(struct kt_branch_record) <= KT_STACK_PAGE,
               "the records must fit the copy of the stack");

static __always_inline struct kt_branch_record *branch_records(struct scratch *scratch)
{
    return (struct kt_branch_record *)scratch->page.words;
}

/* The frame of one end of a branch, or 0. In exec and exit, user addresses have lost their files.
 */
static __always_inline __u64 branch_frame(struct scratch *scratch, __u64 address)
{
    const struct kt_mapping *mapping = &scratch->walk.mapping;

    if (KT_FRAME_TAG(address) == KT_TAG_KERNEL)
        return address;
    if (!address || scratch->phase == PHASE_KERNEL_ONLY ||
        mapping_locate(scratch, address) != KT_WALK_GOING)
        return 0;
    return mapping->file.state == KT_TABLE_NOT_A_FILE
               ? address
               : KT_FILE_FRAME(mapping->file.id, address - mapping->base);
}

static __always_inline void branch_lose(const struct scratch *scratch, enum kt_drop why)
{
    count_drop(why);
    row_add_values(control.lost[KT_BRANCH_EVENT], scratch);
}

/* `announced` says whether user space knows the context. */
GLOBAL int branch_add(struct scratch *scratch, __u64 index, __u64 announced)
{
    if (!scratch || index >= KT_MAX_BRANCH_RECORDS)
        return 0;

    const struct kt_branch_record *record = &branch_records(scratch)[index];
    if (kt_branch_is_wrong_path(record)) {
        count_drop(KT_DROP_WRONG_PATH);
        return 0;
    }
    kt_branch_values(record, scratch->values);
    if (!announced) {
        branch_lose(scratch, KT_DROP_BRANCH_RING_FULL);
        return 0;
    }
    scratch->key.user = branch_frame(scratch, record->from);
    scratch->key.leaf = branch_frame(scratch, record->to);
    if (!row_seek(scratch, true))
        branch_lose(scratch, KT_DROP_BRANCH_ROWS_FULL);
    return 0;
}

/* Makes the sample's key one for branches: the same task, with no data and no stack. */
GLOBAL int branches_announce(struct scratch *scratch)
{
    if (!scratch)
        return false;

    struct task_struct *task = bpf_get_current_task_btf();
    const __u8 phase = scratch->phase;

    capture_context(scratch, task, KT_BRANCH_EVENT);
    scratch->phase = phase;
    scratch->context.data = scratch->context.data_kind = 0;
    return capture_announce_context(scratch, task);
}

static __always_inline void branches_add(void *ctx, struct scratch *scratch)
{
    const __u64 count = pmu_branches(ctx, branch_records(scratch));

    if (!count) {
        count_drop(KT_DROP_NO_BRANCHES);
        return;
    }

    const __u64 announced = branches_announce(scratch);
#pragma nounroll
    for (__u64 i = 0; i < KT_MAX_BRANCH_RECORDS && i < count; i++)
        branch_add(scratch, i, announced);
}

#endif
