/*
 * Keeps one tenant from using up the rows, the ring or user space's memory for stacks. Samples at a
 * frequency need no limit, since the maps are sized for them. Anything else comes as often as a
 * program likes, so each new row or stack is charged to its tenant until the next drain. A tenant
 * may go on while it has less than twice what is still free: alone it gets two thirds, and however
 * many there are, some is left for the next.
 */
#ifndef KT_BPF_SAMPLE_SHARES_H
#define KT_BPF_SAMPLE_SHARES_H

#include "sample/state.h"

/* A stack costs a unit for each so many frames: one at a frequency, and any other. */
#define PACED_FRAMES_FOR_A_UNIT 256
#define FRAMES_FOR_A_UNIT 64

static __always_inline __u32 share_slot(__u64 tenant, __u32 salt)
{
    return walk_mix(salt, tenant) >> 32 & (KT_SHARE_SLOTS - 1);
}

static __always_inline bool share_is_paced(__u64 event)
{
    WALK_PIN(event);
    return event < KT_MAX_SAMPLED_EVENTS && settings.events[event].paced;
}

/* Returns 1, and charges the units, if the tenant may have them. */
GLOBAL int share_take(__u64 tenant, __u32 part, __u32 units)
{
    struct kt_share_use *use = &control.shares.parts[part % KT_SHARE_PART_COUNT];
    __u32 *own = &use->by_slot[share_slot(tenant, control.shares.salt)];
    const __u32 limit = control.shares.limits[part % KT_SHARE_PART_COUNT], total = use->total;

    if (total >= limit || *own / 2 >= limit - total)
        return 0;
    /* The last of the ring is for those who have sent little. */
    if (part == KT_SHARE_ANNOUNCEMENTS && *own > limit / 32 &&
        bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > settings.late_ring_bytes / 2)
        return 0;
    __sync_fetch_and_add(own, units);
    __sync_fetch_and_add(&use->total, units);
    return 1;
}

/* Whether the sample's context and stacks may be announced. */
static __always_inline bool share_allows_announcing(const struct scratch *scratch)
{
    const __u32 depth = scratch->walk.stack.id ? scratch->walk.stack.depth : 0;
    const __u32 units = share_is_paced(scratch->context.event) ? depth / PACED_FRAMES_FOR_A_UNIT
                                                               : 1 + depth / FRAMES_FOR_A_UNIT;

    return !settings.by_tenant || !units ||
           (was_announced(scratch, scratch->context.id) &&
            (!scratch->walk.stack.id || was_announced(scratch, scratch->walk.stack.id)) &&
            (!scratch->key.kernel || was_announced(scratch, scratch->key.kernel))) ||
           share_take(scratch->context.tenant, KT_SHARE_ANNOUNCEMENTS, units);
}

/* Whether the sample's stack may be sent for user space to walk. */
static __always_inline bool share_allows_late(const struct scratch *scratch)
{
    return !settings.by_tenant || share_is_paced(scratch->context.event) || scratch->foreign ||
           share_take(scratch->context.tenant, KT_SHARE_ANNOUNCEMENTS, 4);
}

static __always_inline bool share_allows_row(const struct scratch *scratch, __u64 event)
{
    return !settings.by_tenant || share_is_paced(event) || scratch->key.user == KT_OVER_SHARE ||
           share_take(scratch->context.tenant, KT_SHARE_ROWS, 1);
}

/* Turns the key into that of the tenant's own row for what it has no room for. */
static __always_inline void share_overflow(struct scratch *scratch, __u64 event)
{
    scratch->key = (struct kt_row_key){
        .context = kt_context_id(0, event), .leaf = scratch->context.tenant, .user = KT_OVER_SHARE};
    scratch->details = (struct kt_row_details){0};
}

static __always_inline __s32 *share_of_waits(__u64 tenant)
{
    return &control.shares.waits[share_slot(tenant, 0)];
}

#endif
