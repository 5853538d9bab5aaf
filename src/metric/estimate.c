#include "metric/estimate.h"

#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "base/util.h"

/* All earlier counts together weigh as much as this much new counting at most. */
#define REMEMBERED_NS 1e9
/* A cgroup that finds no room, or has been forgotten, has the rate of all. */
#define MAX_CGROUPS 16384
#define REMEMBERED_SPANS 60

struct cgroup_rates {
    uint64_t last_span;
    struct kt_event_rate rates[];
};

static void fade(struct kt_event_rate *rate)
{
    if (rate->running_ns > REMEMBERED_NS)
        *rate =
            (struct kt_event_rate){rate->events * REMEMBERED_NS / rate->running_ns, REMEMBERED_NS};
}

static void add_count(struct kt_event_rate *rate, const struct kt_count *count)
{
    if (count->state != KT_COUNT_COUNTED || !count->running_ns)
        return;
    rate->events += (double)count->value;
    rate->running_ns += (double)count->running_ns;
}

void kt_event_rate_learn(struct kt_event_rate *rate, const struct kt_count *count)
{
    fade(rate);
    add_count(rate, count);
}

double kt_event_rate_estimate(const struct kt_event_rate *rate, double ns)
{
    return rate->running_ns > 0 ? rate->events * ns / rate->running_ns : NAN;
}

uint64_t kt_count_missed_ns(const struct kt_count *count)
{
    return count->state == KT_COUNT_NOT_SUPPORTED || count->running_ns ? 0 : count->enabled_ns;
}

static uint64_t key_of(const char *cgroup)
{
    return kt_hash(cgroup, strlen(cgroup));
}

static bool forget_if_old(uint64_t key, void *value, void *context)
{
    const struct kt_estimator *estimator = context;
    struct cgroup_rates *cgroup = value;

    (void)key;
    if (estimator->spans - cgroup->last_span <= REMEMBERED_SPANS)
        return false;
    free(cgroup);
    return true;
}

/* False without memory. */
static bool learn_cgroup(struct kt_estimator *estimator, const struct kt_count_row *row,
                         size_t event_count)
{
    const uint64_t key = key_of(row->key.cgroup);
    struct cgroup_rates *cgroup = kt_map_get(&estimator->cgroups, key);

    if (!cgroup && estimator->cgroups.count == MAX_CGROUPS)
        return true;
    if (!cgroup && (!(cgroup = calloc(1, sizeof(*cgroup) + event_count * sizeof(*cgroup->rates))) ||
                    !kt_map_put(&estimator->cgroups, key, cgroup))) {
        free(cgroup);
        return false;
    }
    /* Rates fade between spans only, so that the order of a span's rows does not matter. */
    for (size_t i = 0; i < event_count; i++) {
        if (cgroup->last_span != estimator->spans)
            fade(&cgroup->rates[i]);
        add_count(&cgroup->rates[i], &row->counts[i]);
    }
    cgroup->last_span = estimator->spans;
    return true;
}

int kt_estimator_learn(struct kt_estimator *estimator, const struct kt_counts *span,
                       struct kt_error *err)
{
    if (!estimator->overall &&
        !(estimator->overall = calloc(span->event_count + 1, sizeof(*estimator->overall))))
        return kt_fail_memory(err);
    estimator->spans++;
    kt_map_sweep(&estimator->cgroups, forget_if_old, estimator);
    for (size_t i = 0; i < span->event_count; i++)
        fade(&estimator->overall[i]);
    KT_VEC_EACH (row, &span->rows) {
        if (row->key.kind != KT_ROW_TASKS)
            continue;
        for (size_t i = 0; i < span->event_count; i++)
            add_count(&estimator->overall[i], &row->counts[i]);
        if (row->key.cgroup && !learn_cgroup(estimator, row, span->event_count))
            return kt_fail_memory(err);
    }
    return 0;
}

double kt_estimator_guess(const struct kt_estimator *estimator, const struct kt_count_row *row,
                          size_t event)
{
    const struct cgroup_rates *own =
        row->key.cgroup ? kt_map_get(&estimator->cgroups, key_of(row->key.cgroup)) : NULL;

    return kt_event_rate_estimate(
        own && own->rates[event].running_ns > 0 ? &own->rates[event] : &estimator->overall[event],
        (double)kt_count_missed_ns(&row->counts[event]));
}

void kt_estimator_free(struct kt_estimator *estimator)
{
    kt_map_free(&estimator->cgroups, free);
    free(estimator->overall);
    *estimator = (struct kt_estimator){0};
}
