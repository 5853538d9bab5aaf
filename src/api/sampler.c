#include "collect/sampler.h"

#include <string.h>

#include "api/api.h"
#include "base/text.h"
#include "collect/keys.h"

#define LONGEST_DRAIN_NS (10 * KT_NS_PER_SECOND)

struct ktally_sampler {
    struct kt_scope *scope;
    struct kt_sampler *sampler;
};

KT_DEFINE_CLEANUP(struct ktally_sampler, ktally_sampler_free)

static int parse_keys(const char *list, unsigned *keys, struct kt_error *err)
{
    KT_AUTO_FREE char *copy = strdup(list);

    if (!copy)
        return kt_fail_memory(err);
    for (char *rest = *copy ? copy : NULL, *name; (name = strsep(&rest, ","));)
        if (kt_keys_add(keys, kt_trim(name), err))
            return -1;
    return 0;
}

static int start(struct ktally_sampler *made, const struct ktally_options *given,
                 const struct ktally_events *events, struct kt_error *err)
{
    struct ktally_options options;

    if (kt_api_read_options(given, &options, err))
        return -1;
    if (!events->list.events.count)
        return kt_fail_usage(err, "a sampler needs an event, such as cpu-clock");

    struct kt_sampler_options sampling = {.events = &events->list,
                                          .frequency = options.frequency,
                                          .period = options.period,
                                          .off_cpu = options.flags & KTALLY_OFF_CPU,
                                          .drain_ns = LONGEST_DRAIN_NS,
                                          .notices = kt_api_notices(&options)};
    if ((options.by && parse_keys(options.by, &sampling.keys, err)) ||
        kt_api_open_scope(&options, &made->scope, err) || kt_event_list_check(&events->list, err))
        return -1;
    return kt_sampler_open(made->scope, &sampling, &made->sampler, err);
}

int ktally_sampler_start(const struct ktally_options *options, const struct ktally_events *events,
                         struct ktally_sampler **sampler, struct ktally_error *error)
{
    KT_CLEANUP(ktally_sampler_freep) struct ktally_sampler *made = calloc(1, sizeof(*made));
    struct kt_error err;

    if (made ? start(made, options, events, &err) : kt_fail_memory(&err))
        return kt_api_result(-1, &err, error);
    *sampler = KT_TAKE(made);
    return 0;
}

void ktally_sampler_free(struct ktally_sampler *sampler)
{
    if (!sampler)
        return;
    kt_sampler_freep(&sampler->sampler);
    if (sampler->scope)
        kt_scope_free(sampler->scope);
    free(sampler);
}

void ktally_sampler_stop(struct ktally_sampler *sampler)
{
    kt_sampler_stop(sampler->sampler);
}

int ktally_sampler_drain(struct ktally_sampler *sampler, struct ktally_profile *profile,
                         struct ktally_error *error)
{
    struct kt_error err;
    const int result = kt_sampler_drain(sampler->sampler, (struct kt_profile *)profile, &err);

    kt_scope_tidy(sampler->scope);
    return kt_api_result(result, &err, error);
}
