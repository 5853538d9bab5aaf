#include "collect/sample/prepare.h"

#include "base/lock.h"

/* Sampling begins after this long in any case, and the readers go on beside it. */
#define PATIENCE_NS (10 * KT_NS_PER_SECOND)

struct preparation {
    struct kt_announced *announced;
    uint64_t until_ns;
};

static bool try_file(void *context, const struct kt_expected_file *file)
{
    const struct preparation *preparation = context;
    KT_LOCK(&preparation->announced->sources.lock);

    return kt_clock_ns(CLOCK_MONOTONIC) < preparation->until_ns &&
           kt_files_prepare(preparation->announced->files, file, preparation->until_ns);
}

void kt_sampler_prepare_runtimes(struct kt_sampler *sampler)
{
    const struct kt_sampler_options *options = &sampler->plan.options;
    struct preparation preparation = {&sampler->announced,
                                      kt_clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS};
    const struct kt_expecter expecter = {try_file, &preparation};

    kt_expect_of_processes(options->joined_pids, options->joined_pid_count, expecter);
    kt_runtimes_load(sampler->announced.runtimes, kt_expect_of_command(options->command, expecter));
}
