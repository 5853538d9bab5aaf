#include "collect/sample/runtime.h"

#include "base/intern.h"
#include "base/lock.h"
#include "collect/python/code.h"
#include "collect/python/detect.h"

struct kt_runtimes {
    const struct kt_notices *notices;
    struct kt_intern problems; /* each is told once, however many containers have a copy */
    pthread_mutex_t lock;      /* guards the codes */
    struct kt_python_codes python;
};

struct kt_runtimes *kt_runtimes_new(const struct kt_notices *notices)
{
    struct kt_runtimes *runtimes = malloc(sizeof(*runtimes));

    if (runtimes)
        *runtimes = (struct kt_runtimes){.notices = notices, .lock = PTHREAD_MUTEX_INITIALIZER};
    return runtimes;
}

void kt_runtimes_free(struct kt_runtimes *runtimes)
{
    kt_intern_free(&runtimes->problems);
    kt_python_codes_free(&runtimes->python);
    free(runtimes);
}

struct kt_runtime kt_runtimes_detect(struct kt_runtimes *runtimes, const struct kt_elf *elf,
                                     const char *path)
{
    const struct kt_python_finding python = kt_python_detect(elf, path);
    uint32_t id;

    if (*python.problem &&
        kt_intern_add(&runtimes->problems, python.problem, strlen(python.problem), &id))
        kt_notice(runtimes->notices, "'%s' shows only native frames: %s", path, python.problem);
    return python.runtime;
}

void kt_runtimes_take(struct kt_runtimes *runtimes, const void *record, size_t size)
{
    KT_LOCK(&runtimes->lock);

    kt_python_codes_add(&runtimes->python, record, size);
}

void kt_runtimes_name(struct kt_runtimes *runtimes, uint64_t frame, struct kt_frame *named)
{
    KT_LOCK(&runtimes->lock);

    *named = kt_python_codes_describe(&runtimes->python, frame);
}

void kt_runtimes_keep(struct kt_runtimes *runtimes, uint64_t frame, uint64_t epoch)
{
    KT_LOCK(&runtimes->lock);

    kt_python_codes_keep(&runtimes->python, frame, epoch);
}

void kt_runtimes_sweep(struct kt_runtimes *runtimes, uint64_t epoch)
{
    KT_LOCK(&runtimes->lock);

    kt_python_codes_sweep(&runtimes->python, epoch);
}
