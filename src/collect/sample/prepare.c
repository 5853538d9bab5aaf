#include "collect/sample/prepare.h"

#include "base/lock.h"
#include "collect/runtime/expect.h"
#include "symbol/foreign_file.h"

/* The command starts after this long in any case, and the readers go on beside it. */
#define PATIENCE_NS (10 * KT_NS_PER_SECOND)

struct preparation {
    struct kt_sampler *sampler;
    uint64_t until_ns;
};

static bool try_file(void *context, const char *path)
{
    const struct preparation *preparation = context;
    struct kt_announced *announced = &preparation->sampler->announced;

    if (kt_clock_ns(CLOCK_MONOTONIC) >= preparation->until_ns)
        return false;

    KT_AUTO_CLOSE int fd = kt_foreign_open(-1, path, 0);
    const uint64_t identity = kt_sample_program_identify(&preparation->sampler->program, fd);
    KT_LOCK(&announced->sources.lock);
    return identity && kt_files_prepare(announced->files, path, identity, preparation->until_ns);
}

void kt_sampler_prepare_runtimes(struct kt_sampler *sampler)
{
    struct preparation preparation = {sampler, kt_clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS};

    kt_runtimes_load(sampler->announced.runtimes,
                     kt_runtimes_expected(sampler->plan.options.command,
                                          (struct kt_expecter){try_file, &preparation}));
}
