#include "api/api.h"

#include <math.h>
#include <string.h>

/* The size of the first released version, which never changes. */
#define FIRST_OPTIONS_SIZE (offsetof(struct ktally_options, notice_context) + sizeof(void *))

const char *ktally_version(void)
{
    return KT_VERSION;
}

int kt_api_result(int result, const struct kt_error *err, struct ktally_error *error)
{
    if (result && error)
        snprintf(error->message, sizeof(error->message), "%s", err->message);
    return result ? -1 : 0;
}

double kt_api_metric_value(const struct kt_metric_value *value, struct ktally_error *error)
{
    if (isnan(value->value) && error)
        snprintf(error->message, sizeof(error->message), "%s", value->why);
    return value->value;
}

int kt_api_read_options(const struct ktally_options *given, struct ktally_options *options,
                        struct kt_error *err)
{
    const uint64_t known_flags = KTALLY_MACHINE | KTALLY_OFF_CPU;

    if (!given || given->size < FIRST_OPTIONS_SIZE)
        return kt_fail_usage(err, "set the options' size to sizeof(struct ktally_options)");
    *options = (struct ktally_options){0};
    memcpy(options, given, KT_MIN(given->size, sizeof(*options)));

    bool newer = options->flags & ~known_flags;
    for (size_t i = sizeof(*options); i < given->size; i++)
        newer |= ((const char *)given)[i] != 0;
    if (newer)
        return kt_fail_usage(err, "the options ask for something that libktally " KT_VERSION
                                  " lacks; upgrade it");
    if (!!options->pid_count + !!options->cgroup_count + !!(options->flags & KTALLY_MACHINE) != 1)
        return kt_fail_usage(err, "give exactly one target: pids, cgroups or KTALLY_MACHINE");
    if (options->frequency && options->period)
        return kt_fail_usage(err, "give a frequency or a period, not both");
    return 0;
}

int kt_api_open_scope(const struct ktally_options *options, struct kt_scope **scope,
                      struct kt_error *err)
{
    const struct kt_notices notices = kt_api_notices(options);
    const struct kt_target target = {.kind = options->pid_count      ? KT_TARGET_PIDS
                                             : options->cgroup_count ? KT_TARGET_CGROUPS
                                                                     : KT_TARGET_MACHINE,
                                     .pids = options->pids,
                                     .pid_count = options->pid_count,
                                     .cgroups = options->cgroups,
                                     .cgroup_count = options->cgroup_count};

    return kt_scope_open(&target, &notices, scope, err);
}
