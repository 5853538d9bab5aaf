/* The table of runtimes, and all that they have in common in user space. */
#include "collect/runtime/runtimes.h"

#include <errno.h>

#include "base/intern.h"
#include "base/lock.h"
#include "collect/runtime/operations.h"

/* A tenant can make up any number of unknown versions. */
#define MAX_PROBLEMS 16

struct stage {
    bool tried;
    struct bpf_object *object; /* NULL if it would not load */
};

struct kt_runtimes {
    const struct kt_sample_program *program;
    const struct kt_notices *notices;

    pthread_mutex_t attaching; /* guards these two */
    struct stage stages[KT_RUNTIME_COUNT];
    struct kt_intern problems;
    _Atomic uint64_t map_bytes;

    pthread_mutex_t lock; /* guards the rest */
    struct kt_runtime_functions functions;
    struct kt_runtime_naming naming;
};

const struct kt_runtime_operations *kt_runtime_operations(unsigned kind)
{
    static const struct kt_runtime_operations *const all[KT_RUNTIME_COUNT] = {
        [KT_RUNTIME_PYTHON] = &kt_python_operations, [KT_RUNTIME_PHP] = &kt_php_operations,
        [KT_RUNTIME_PERL] = &kt_perl_operations,     [KT_RUNTIME_RUBY] = &kt_ruby_operations,
        [KT_RUNTIME_V8] = &kt_v8_operations,         [KT_RUNTIME_HOTSPOT] = &kt_hotspot_operations,
    };

    return kind < KT_RUNTIME_COUNT ? all[kind] : NULL;
}

struct kt_runtimes *kt_runtimes_new(const struct kt_sample_program *program,
                                    const struct kt_notices *notices, uint64_t limit)
{
    struct kt_runtimes *runtimes = malloc(sizeof(*runtimes));

    if (runtimes)
        *runtimes = (struct kt_runtimes){.program = program,
                                         .notices = notices,
                                         .functions.limit = limit,
                                         .attaching = PTHREAD_MUTEX_INITIALIZER,
                                         .lock = PTHREAD_MUTEX_INITIALIZER};
    return runtimes;
}

void kt_runtimes_free(struct kt_runtimes *runtimes)
{
    for (size_t i = 0; i < KT_RUNTIME_COUNT; i++)
        bpf_object__close(runtimes->stages[i].object);
    kt_intern_free(&runtimes->problems);
    kt_runtime_functions_free(&runtimes->functions);
    free(runtimes);
}

static void tell_problem(struct kt_runtimes *runtimes, const char *path, const char *problem,
                         size_t room)
{
    const size_t length = strnlen(problem, room);
    uint32_t id;

    if (kt_intern_count(&runtimes->problems) < MAX_PROBLEMS &&
        kt_intern_add(&runtimes->problems, problem, length, &id))
        kt_notice(runtimes->notices, "'%s' shows only native frames: %.*s", path, (int)length,
                  problem);
}

static bool has_stage(struct kt_runtimes *runtimes, enum kt_runtime_kind kind, const char *path)
{
    struct stage *stage = &runtimes->stages[kind];
    struct kt_error err;
    size_t size;

    if (stage->tried)
        return stage->object;

    const void *bytes = kt_runtime_operations(kind)->object(&size);
    if (kt_sample_program_add_stage(runtimes->program, kind, bytes, size, &stage->object, &err)) {
        tell_problem(runtimes, path, err.message, sizeof(err.message));
        stage->tried = !kt_error_is_shortage(&err);
        return false;
    }

    /* The other maps are the sampler's, and counted there. */
    struct bpf_map *map;
    bpf_object__for_each_map (map, stage->object)
        if (!bpf_object__find_map_by_name(runtimes->program->object, bpf_map__name(map)))
            runtimes->map_bytes += kt_bpf_map_bytes(map);
    stage->tried = true;
    return true;
}

void kt_runtimes_load(struct kt_runtimes *runtimes, unsigned kinds)
{
    KT_LOCK(&runtimes->attaching);

    for (unsigned kind = KT_RUNTIME_NONE + 1; kind < KT_RUNTIME_COUNT; kind++)
        if (kinds & 1U << kind)
            has_stage(runtimes, kind, kt_runtime_operations(kind)->program);
}

struct kt_runtime kt_runtimes_attach(struct kt_runtimes *runtimes, uint32_t file,
                                     const struct kt_runtime_finding *finding, const char *path)
{
    KT_LOCK(&runtimes->attaching);

    if (*finding->problem)
        tell_problem(runtimes, path, finding->problem, sizeof(finding->problem));
    if (!kt_runtime_operations(finding->runtime.kind) ||
        !has_stage(runtimes, finding->runtime.kind, path))
        return (struct kt_runtime){0};
    if (bpf_map_update_elem(bpf_map__fd(runtimes->program->layouts), &file, &finding->layout,
                            BPF_ANY)) {
        tell_problem(runtimes, path, "the kernel has no room for another runtime's layout",
                     SIZE_MAX);
        return (struct kt_runtime){0};
    }
    return finding->runtime;
}

void kt_runtimes_detach(struct kt_runtimes *runtimes, uint32_t file)
{
    bpf_map_delete_elem(bpf_map__fd(runtimes->program->layouts), &file);
}

struct kt_runtime_signs kt_runtime_signs_of(const struct kt_runtime_finding *finding)
{
    struct kt_runtime_signs signs = {.code[KT_EVALUATOR_PARTS] = finding->layout.stepped,
                                     .makes_code = finding->runtime.roles & KT_RUNTIME_STEPS};

    for (size_t i = 0; i < KT_EVALUATOR_PARTS; i++)
        signs.code[i] = finding->layout.evaluator[i];
    return signs;
}

bool kt_runtime_signs_hold(const struct kt_runtime_signs *signs, uint32_t offset)
{
    for (size_t i = 0; i < KT_COUNT_OF(signs->code); i++)
        if (offset - signs->code[i].start < signs->code[i].size)
            return true;
    return false;
}

void kt_runtimes_take(struct kt_runtimes *runtimes, const void *record, size_t size)
{
    KT_LOCK(&runtimes->lock);

    kt_runtime_functions_add(&runtimes->functions, record, size);
}

static struct kt_runtime_function *function_of(const struct kt_runtimes *runtimes, uint64_t frame)
{
    return kt_runtime_functions_find(&runtimes->functions, KT_FRAME_RUNTIME(frame),
                                     KT_FRAME_FUNCTION(frame));
}

void kt_runtimes_name(struct kt_runtimes *runtimes, uint64_t frame, struct kt_frame *named)
{
    KT_LOCK(&runtimes->lock);
    const struct kt_runtime_operations *operations = kt_runtime_operations(KT_FRAME_RUNTIME(frame));
    struct kt_runtime_naming *naming = &runtimes->naming;

    naming->function = function_of(runtimes, frame);
    naming->position = KT_FRAME_POSITION(frame);
    naming->frame = (struct kt_frame){0};
    if (operations && naming->function)
        operations->name(naming);
    *named = naming->frame;
    if (!named->function || !*named->function)
        *named = (struct kt_frame){.function = operations ? operations->unknown : "[unknown]",
                                   .kind = KT_FRAME_MARKER};
}

void kt_runtimes_keep(struct kt_runtimes *runtimes, uint64_t frame, uint64_t epoch)
{
    KT_LOCK(&runtimes->lock);
    struct kt_runtime_function *function = function_of(runtimes, frame);

    if (function)
        function->epoch = KT_MAX(function->epoch, epoch);
}

void kt_runtimes_sweep(struct kt_runtimes *runtimes, uint64_t epoch)
{
    KT_LOCK(&runtimes->lock);

    kt_runtime_functions_sweep(&runtimes->functions, epoch);
}

size_t kt_runtimes_bytes(struct kt_runtimes *runtimes)
{
    KT_LOCK(&runtimes->lock);

    return runtimes->functions.bytes.total;
}

uint64_t kt_runtimes_map_bytes(struct kt_runtimes *runtimes)
{
    return runtimes->map_bytes;
}
