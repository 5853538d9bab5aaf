/*
 * Describes an address in the code cache as a struct site, and remembers that.
 *
 * Code memory is reused, so a site is checked against its blob's header before it is believed. An
 * nmethod that is running can be freed only after a later garbage collection, or in Java 17 after a
 * later sweep of the stacks, so the check is needed once after each.
 */
#ifndef KT_BPF_HOTSPOT_SITES_H
#define KT_BPF_HOTSPOT_SITES_H

#include "hotspot/blobs.h"
#include "hotspot/instructions.h"

/* Most interrupted addresses are seen once, so they are kept where they push out no caller. */
#define CACHED_CALLERS 32768
#define CACHED_LEAVES 8192
#define MAX_STUBS 1024
#define MAX_STUB_NAME 96

/* CPUs write without a lock. An entry's check is the sum of its key and its other words. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, CACHED_CALLERS + CACHED_LEAVES);
    __type(key, __u32);
    __type(value, struct site);
} hotspot_sites SEC(".maps");

static __always_inline __u64 site_check(const struct site *site, __u64 key)
{
    const __u64 *words = (const __u64 *)site;

#pragma unroll
    for (__u64 i = 1; i < sizeof(*site) / 8; i++)
        key += words[i];
    return key;
}

static __always_inline struct site *site_slot(__u64 key, bool is_leaf)
{
    const __u32 slot =
        is_leaf ? CACHED_CALLERS + (key >> 32) % CACHED_LEAVES : (key >> 32) % CACHED_CALLERS;

    return bpf_map_lookup_elem(&hotspot_sites, &slot);
}

static __always_inline bool site_load(struct work *work, const struct site *slot, __u64 key)
{
    work->site = *slot;
    barrier();
    return work->site.check == site_check(&work->site, key);
}

static __always_inline void site_store(const struct scratch *scratch, struct work *work,
                                       struct site *slot, __u64 key)
{
    work->site.check = site_check(&work->site, key);
    if (!work->is_unsure && !memory_is_missing(scratch))
        *slot = work->site;
}

/* HotSpot's StubCodeDesc. A list of them names the stubs that share a blob. */
struct stub_descriptor {
    __u64 next, group, name, start, end;
};

static long stub_look_at_next(__u32 index, struct context *context)
{
    struct work *work = context->work;
    const __u64 pc = context->scratch->walk.pc;
    const struct stub_descriptor *stub = (const void *)work->pool;

    if (!user_read(context->scratch, work->pool, sizeof(*stub), stub->next))
        return 1;
    if (pc < stub->start || pc >= stub->end)
        return 0;
    work->stub_name = stub->name;
    return 1;
}

GLOBAL int site_describe_stub(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;

    struct site *site = &work->site;
    struct context context = {scratch, work};
    const bool is_return = !scratch->walk.interrupted;
    work->stub_name = BLOB_WORD(HS_BLOB_NAME);

    const __u32 blob_name = user_word(scratch, work->stub_name);
#define BEGINS(a, b, c, d) (blob_name == ((a) | (b) << 8 | (c) << 16 | (d) << 24))
    /* Dispatch tables, adapters between interpreted and compiled code, and inline caches. */
    const bool passes = BEGINS('v', 't', 'a', 'b') || BEGINS('I', '2', 'C', '/') ||
                        BEGINS('M', 'e', 't', 'h') || BEGINS('I', 'n', 'l', 'i');
    if (BEGINS('S', 't', 'u', 'b')) {
        work->pool[0] = variable_word(scratch, work, HS_STUB_LIST);
        bpf_loop(MAX_STUBS, stub_look_at_next, &context, 0);
    }
    site->kind = passes && !is_return ? SITE_PASSING_STUB : SITE_STUB;
    if (scratch->walk.pc == work->vm.call_stub_return)
        site->kind = SITE_FRAMED_STUB;
    site->rest = work->blob.end - work->blob.block;
    run_measure(scratch, work);

    function_begin(&work->draft);
    if (is_return && scratch->walk.pc == variable_word(scratch, work, HS_RETURN_BARRIER)) {
        site->kind = SITE_RETURN_BARRIER;
        work->draft.record.numbers[KT_HOTSPOT_MARKER] = 1;
    }

    const long size = bpf_probe_read_user_str(
        work->bytes, MAX_STUB_NAME, user_pointer(scratch, work->stub_name, MAX_STUB_NAME));
    function_part(scratch, &work->draft, FUNCTION_PART(KT_HOTSPOT_NAME, KT_PART_UTF8),
                  work->stub_name, size > 0 ? size - 1 : 0);

    const __u64 id = function_finish(scratch, &work->draft, RUNTIME_KIND);
    site->frames[0] = runtime_frame(id, KT_HOTSPOT_NO_BYTECODE);
    site->count = 1;
    work->is_unsure |= !id;
    return 0;
}

/* Sets all of an nmethod's site but its frames. `rest` is 0 if only the method itself is known. */
GLOBAL int site_describe_nmethod(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;

    struct site *site = &work->site;
    const struct blob *blob = &work->blob;
    const __u64 pc = scratch->walk.pc;
    if (blob->pcs == blob->pcs_end) {
        site->kind = SITE_NATIVE;
    } else if (pc == BLOB_ADDRESS(HS_NMETHOD_DEOPT_HANDLER) ||
               pc == BLOB_ADDRESS(HS_NMETHOD_DEOPT_HANDLE_HANDLER)) {
        site->kind = SITE_DEOPTIMISED;
        site->size = BLOB_U32(HS_NMETHOD_ORIGINAL_PC);
        return 0;
    } else {
        const __s64 offset = pc - blob->code + scratch->walk.interrupted;
        const struct pc_descriptor found = blob_descriptor(scratch, work, offset);
        site->rest = found.scope;
        site->kind = found.scope && found.pc_offset == offset && !scratch->walk.interrupted
                         ? SITE_CALL
                         : SITE_COMPILED;
    }
    site->size = blob->frame_size;
    site->linked = true;
    if (site->kind == SITE_CALL)
        return 0;

    const __u64 verified_entry = has_compact_blobs(work)
                                     ? blob->code + BLOB_U16(HS_NMETHOD_VERIFIED_ENTRY)
                                     : BLOB_WORD(HS_NMETHOD_VERIFIED_ENTRY);
    if (pc <= verified_entry || !blob->frame_size) {
        site->size = KT_ARM64 ? 0 : 8;
        site->linked = false;
        site->rest = 0;
    } else if (run_measure(scratch, work)) {
        site->rest = 0;
    }
    return 0;
}

/* Adds the next frame of an nmethod's site. Returns 1 if there is room and need for more. */
GLOBAL int site_add_frame(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;

    struct site *site = &work->site;
    work->position = KT_HOTSPOT_NO_BYTECODE;
    method_find(scratch, work,
                site->rest ? blob_leave_scope(scratch, work) : BLOB_WORD(HS_NMETHOD_METHOD));
    site->frames[site->count++ % SITE_FRAMES] = runtime_frame(work->method.id, work->position);
    work->is_unsure |= !work->method.id;
    return site->rest && site->count < SITE_FRAMES;
}

static __always_inline void site_add_frames(struct scratch *scratch, struct work *work)
{
    work->site.count = 0;
#pragma nounroll
    for (int i = 0; i < SITE_FRAMES && site_add_frame(scratch, work); i++)
        continue;
}

/* Sets work->site to that of the walk's pc. False if no blob is there. */
static __always_inline bool site_find(struct scratch *scratch, struct work *work)
{
    struct site *site = &work->site;
    const bool is_leaf = scratch->walk.interrupted;
    const __u64 key = walk_mix(work->salt, scratch->walk.pc);
    struct site *slot = site_slot(key, is_leaf);

    if (!slot)
        return false;
    work->is_unsure = false;
    if (site_load(work, slot, key)) {
        if (site->stamp == work->stamp)
            return true;
        if (blob_read_header(scratch, work, scratch->walk.pc - site->into_block) ==
            site->identity) {
            if (site->stamp != work->stamp) {
                site->stamp = work->stamp;
                site_store(scratch, work, slot, key);
            }
            return true;
        }
    }
    if (!blob_find(scratch, work, scratch->walk.pc))
        return false;
    *site = (struct site){.stamp = work->stamp,
                          .identity = work->blob.identity,
                          .into_block = scratch->walk.pc - work->blob.block};
    if (work->blob.is_nmethod) {
        site_describe_nmethod(scratch, work);
        if (site->kind != SITE_DEOPTIMISED)
            site_add_frames(scratch, work);
    } else {
        site_describe_stub(scratch, work);
    }
    site_store(scratch, work, slot, key);
    return true;
}

/* Replaces the frames of work->site by those that they were inlined into. */
static __always_inline bool site_find_rest(struct scratch *scratch, struct work *work)
{
    struct site *site = &work->site;
    const __u64 key =
        walk_mix(walk_mix(work->salt, scratch->walk.pc), (__u64)site->identity << 32 | site->rest);
    struct site *slot = site_slot(key, scratch->walk.interrupted);

    if (!slot)
        return false;
    work->inner = *site;
    if (site_load(work, slot, key))
        return true;
    *site = work->inner;
    if (blob_read(scratch, work, scratch->walk.pc - site->into_block))
        return false;
    site_add_frames(scratch, work);
    site_store(scratch, work, slot, key);
    return true;
}

#endif
