#include "collect/sample/runtime.h"

struct kt_runtimes {
    const struct kt_notices *notices;
};

struct kt_runtimes *kt_runtimes_new(const struct kt_sample_program *program,
                                    const struct kt_notices *notices)
{
    (void)program, (void)notices;
    return calloc(1, sizeof(struct kt_runtimes));
}

void kt_runtimes_free(struct kt_runtimes *runtimes)
{
    free(runtimes);
}

struct kt_runtime kt_runtimes_detect(struct kt_runtimes *runtimes, int fd, const char *path)
{
    (void)runtimes, (void)fd, (void)path;
    return (struct kt_runtime){0};
}

void kt_runtimes_take(struct kt_runtimes *runtimes, const void *record, size_t size)
{
    (void)runtimes, (void)record, (void)size;
}

void kt_runtimes_name(struct kt_runtimes *runtimes, uint64_t frame, struct kt_frame *named)
{
    (void)runtimes, (void)frame;
    *named = (struct kt_frame){.function = "[unknown]", .kind = KT_FRAME_MARKER};
}

void kt_runtimes_sweep(struct kt_runtimes *runtimes, uint64_t epoch)
{
    (void)runtimes, (void)epoch;
}
