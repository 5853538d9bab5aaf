/* Names each frame once for a profile, and remembers the ids that it got there. */
#include "collect/sample/namer.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "base/text.h"

/* What a frame takes in a profile and here, beside its strings. */
#define FRAME_BYTES 192

/* What naming a frame found out, beside the ids that it pushed. */
struct finding {
    bool lasting, tracing;
    enum kt_nameless nameless;
};

/* A frame that has been named. It is never all zeros, since it has at least one id. */
union named {
    struct {
        uint32_t first; /* its only id; or where its ids, outermost first, begin in `ids` */
        uint16_t count;
        uint8_t nameless;
        bool tracing; /* the kernel's way from a tracepoint to our program */
    };
    void *packed;
};

static void forget(struct kt_named_frames *frames)
{
    kt_map_free(&frames->by_raw, NULL);
    kt_vec_free(&frames->ids);
}

void kt_namer_free(struct kt_namer *namer)
{
    forget(&namer->lasting);
    forget(&namer->passing);
    kt_vec_free(&namer->stack);
}

void kt_namer_aim(struct kt_namer *namer, struct kt_profile *profile)
{
    if (!namer->profile || namer->serial != kt_profile_serial(profile))
        forget(&namer->lasting);
    forget(&namer->passing);
    namer->profile = profile;
    namer->is_aimed = true;
    namer->serial = kt_profile_serial(profile);
}

bool kt_namer_knows(const struct kt_namer *namer, uint64_t frame)
{
    return (namer->is_aimed || namer->announced->sources.plan->options.one_profile) &&
           kt_map_get(&namer->lasting.by_raw, frame);
}

void kt_namer_begin_stack(struct kt_namer *namer)
{
    namer->stack.count = 0;
    namer->nameless = KT_NAMED;
    namer->new_bytes = 0;
}

static int push_frame(struct kt_namer *namer, const struct kt_frame *frame, struct kt_error *err)
{
    const size_t frames = kt_profile_frame_count(namer->profile);
    const size_t names = kt_profile_name_count(namer->profile);
    uint32_t id;

    if (kt_profile_add_frame(namer->profile, frame, &id, err))
        return -1;
    if (kt_profile_frame_count(namer->profile) > frames)
        namer->new_bytes += FRAME_BYTES;
    if (kt_profile_name_count(namer->profile) > names)
        namer->new_bytes += 2 * strlen(frame->function) + strlen(frame->linkage_name ?: "") +
                            strlen(frame->source_file ?: "");
    return kt_vec_push(&namer->stack, id) ? 0 : kt_fail_memory(err);
}

static int name_in_file(struct kt_namer *namer, uint64_t raw, struct finding *finding,
                        struct kt_error *err)
{
    struct kt_source *file = kt_files_find(&namer->announced->sources, KT_FRAME_FILE(raw));
    struct kt_frame frame = {.module_path = kt_file_path(file),
                             .build_id = kt_file_build_id(file),
                             .address = (uint32_t)raw};
    struct kt_code_names names;
    char unnamed[320];

    finding->nameless =
        kt_source_answer(file, (struct kt_question){.address = frame.address}, &names);
    finding->lasting = !finding->nameless;
    if (finding->nameless)
        kt_file_tell_if_unreached(file);
    if (!names.count) {
        snprintf(unnamed, sizeof(unnamed), "%s+0x%" PRIx64, basename(frame.module_path),
                 names.function_offset);
        frame.function = unnamed;
        return push_frame(namer, &frame, err);
    }
    for (size_t i = 0; i < names.count; i++) {
        frame.function = names.symbols[i].name;
        frame.linkage_name = names.symbols[i].linkage_name;
        frame.source_file = names.symbols[i].source_file;
        frame.line = names.symbols[i].line;
        frame.start_line = names.symbols[i].start_line;
        frame.inlined = i > 0;
        if (push_frame(namer, &frame, err))
            return -1;
    }
    return 0;
}

/* The first match decides. Loading a program and opening a tracepoint are ordinary work. */
static bool is_tracing(const struct kt_frame *frame)
{
    static const struct {
        const char *pattern;
        bool tracing;
    } kinds[] = {
        {"perf_trace_event_*", false}, {"perf_trace_init", false}, {"perf_trace_destroy", false},
        {"perf_trace_add", false},     {"perf_trace_del", false},  {"perf_trace_*", true},
        {"__traceiter_*", true},       {"__bpf_trace_*", true},    {"bpf_trace_run*", true},
        {"bpf_get_stack*", true},
    };

    for (size_t i = 0; i < KT_COUNT_OF(kinds); i++)
        if (!fnmatch(kinds[i].pattern, frame->function, 0))
            return kinds[i].tracing;
    return frame->module_path && kt_starts_with(frame->function, "bpf_prog_");
}

/* The address stays out of the profile: it would give away where the kernel is loaded. */
static int name_in_kernel(struct kt_namer *namer, uint64_t address, struct finding *finding,
                          struct kt_error *err)
{
    struct kt_frame frame = {.kind = KT_FRAME_KERNEL};

    frame.function = kt_kernel_name(&namer->announced->kernel, address, &frame.module_path);
    finding->lasting = frame.function && !frame.module_path;
    if (!frame.function)
        frame = (struct kt_frame){.function = "[kernel]", .kind = KT_FRAME_KERNEL};
    finding->tracing = is_tracing(&frame);
    return push_frame(namer, &frame, err);
}

static int name_in_runtime(struct kt_namer *namer, uint64_t raw, struct finding *finding,
                           struct kt_error *err)
{
    struct kt_frame frame;

    kt_runtimes_name(namer->announced->runtimes, raw, &frame);
    finding->lasting = frame.kind != KT_FRAME_MARKER;
    return push_frame(namer, &frame, err);
}

static int push_new(struct kt_namer *namer, uint64_t raw, bool *tracing, struct kt_error *err)
{
    const size_t depth = namer->stack.count;
    struct finding finding = {0};

    if (KT_FRAME_TAG(raw) == KT_TAG_FILE      ? name_in_file(namer, raw, &finding, err)
        : KT_FRAME_TAG(raw) == KT_TAG_RUNTIME ? name_in_runtime(namer, raw, &finding, err)
                                              : name_in_kernel(namer, raw, &finding, err))
        return -1;
    *tracing = finding.tracing;
    namer->nameless = finding.nameless ?: namer->nameless;

    struct kt_named_frames *frames = finding.lasting ? &namer->lasting : &namer->passing;
    const uint16_t count = (uint16_t)(namer->stack.count - depth);
    const union named named = {
        {count == 1 ? namer->stack.items[depth] : (uint32_t)frames->ids.count, count,
         (uint8_t)finding.nameless, finding.tracing}};
    for (size_t i = depth; count > 1 && i < namer->stack.count; i++)
        if (!kt_vec_push(&frames->ids, namer->stack.items[i]))
            return kt_fail_memory(err);
    return kt_map_put(&frames->by_raw, raw, named.packed) ? 0 : kt_fail_memory(err);
}

static int push(struct kt_namer *namer, uint64_t raw, bool *tracing, struct kt_error *err)
{
    const struct kt_named_frames *frames = &namer->lasting;
    union named named = {.packed = kt_map_get(&frames->by_raw, raw)};

    if (!named.packed) {
        frames = &namer->passing;
        named.packed = kt_map_get(&frames->by_raw, raw);
    }
    if (!named.packed)
        return push_new(namer, raw, tracing, err);
    *tracing = named.tracing;
    namer->nameless = named.nameless ? (enum kt_nameless)named.nameless : namer->nameless;
    for (uint32_t i = 0; i < named.count; i++)
        if (!kt_vec_push(&namer->stack,
                         named.count == 1 ? named.first : frames->ids.items[named.first + i]))
            return kt_fail_memory(err);
    return 0;
}

int kt_namer_push_marker(struct kt_namer *namer, const char *name, struct kt_error *err)
{
    return push_frame(namer, &(struct kt_frame){.function = name, .kind = KT_FRAME_MARKER}, err);
}

/* Never cached, since a JIT reuses its addresses. */
static int push_jit(struct kt_namer *namer, struct kt_question question, uint64_t process,
                    struct kt_error *err)
{
    const struct kt_source *jit = kt_jits_find(&namer->announced->jits, process);
    struct kt_code_names names;
    const enum kt_nameless nameless = kt_source_answer(jit, question, &names);
    char unnamed[32];

    /* Most code that lies in no file has no perf map either, and that is no loss. */
    if (nameless > KT_NAMELESS_UNREACHABLE)
        namer->nameless = nameless;
    else if (!nameless && !names.count && names.function_offset == KT_ANSWER_REUSED)
        namer->nameless = KT_NAMELESS_REUSED;
    snprintf(unnamed, sizeof(unnamed), "[anon]+0x%" PRIx64, question.address);
    return push_frame(namer,
                      &(struct kt_frame){.function = names.count ? names.symbols[0].name : unnamed,
                                         .kind = KT_FRAME_JIT},
                      err);
}

int kt_namer_push_user(struct kt_namer *namer, uint64_t frame, uint64_t process, uint64_t from_ns,
                       struct kt_error *err)
{
    bool tracing;

    if (KT_FRAME_TAG(frame) == KT_TAG_ADDRESS)
        return push_jit(namer, (struct kt_question){frame, from_ns}, process, err);
    return push(namer, frame, &tracing, err);
}

int kt_namer_push_kernel(struct kt_namer *namer, const struct kt_known_stack *callers,
                         uint64_t leaf, bool traced, struct kt_error *err)
{
    for (uint32_t left = callers->depth + (leaf != 0); left > 0; left--) {
        /* A return address is moved into its call. */
        const uint64_t address = left == 1 ? leaf : callers->frames[left - 2] - 1;
        bool tracing;
        if (push(namer, address | 3ULL << 62, &tracing, err))
            return -1;
        if (traced && tracing) {
            namer->stack.count--;
            break;
        }
    }
    return 0;
}
