#include "cli/top/waits.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "profile/view.h"

#define FADING_SECONDS 3.0
#define LEAST_SHOWN 0.005 /* seconds a second */

const char *const cli_top_reasons[CLI_TOP_REASONS] = {"throttled", "queued", "lock", "disk",
                                                      "poll",      "sleep",  "other"};

static bool find_cgroup(struct cli_top_waits *waits, const struct kt_bill *bill, const char *path,
                        uint32_t *id)
{
    path += *path == '/';
    if (!kt_vec_reserve(&waits->waited, waits->waited.count + 1))
        return false;

    const int added = kt_intern_add(&waits->cgroups, path, kt_bill_name_length(bill, path), id);
    if (added > 0)
        waits->waited.items[waits->waited.count++] = (struct cli_top_waited){0};
    return added >= 0;
}

/* Threads that wait behind their own cgroup's, or for an idle CPU to wake, have no neighbour. */
static bool add_pair(struct cli_top_waits *waits, const struct kt_bill *bill, uint32_t cgroup,
                     const char *behind, double seconds)
{
    uint32_t key[] = {cgroup, cgroup}, id;

    if (behind && strcmp(behind, KT_BILL_IDLE) != 0 && !find_cgroup(waits, bill, behind, &key[1]))
        return false;
    if (key[1] == cgroup)
        return true;
    if (!kt_vec_reserve(&waits->pairs, waits->pairs.count + 1))
        return false;

    const int added = kt_intern_add(&waits->pair_keys, key, sizeof(key), &id);
    if (added > 0)
        waits->pairs.items[waits->pairs.count++] =
            (struct cli_top_pair){.cgroup = kt_intern_bytes(&waits->cgroups, key[0]),
                                  .neighbour = kt_intern_bytes(&waits->cgroups, key[1])};
    if (added >= 0)
        waits->pairs.items[id].seconds += seconds;
    return added >= 0;
}

int cli_top_waits_add(struct cli_top_waits *waits, const struct kt_profile *profile,
                      const struct kt_bill *bill, struct kt_error *err)
{
    uint32_t asleep, runnable, id;

    if (kt_profile_find_column(profile, "off-cpu", &asleep, err) ||
        kt_profile_find_column(profile, "runnable", &runnable, err))
        return -1;
    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        const char *cgroup = kt_row_label(&row, "cgroup"), *why = kt_row_label(&row, "wait");
        const double seconds = (row.values[asleep] + row.values[runnable]) / KT_NS_PER_SECOND;
        size_t reason = 0;
        if (!why)
            continue;
        while (reason < CLI_TOP_REASONS - 1 && strcmp(why, cli_top_reasons[reason]) != 0)
            reason++;
        if (!find_cgroup(waits, bill, cgroup ? cgroup : "", &id) ||
            !add_pair(waits, bill, id, kt_row_label(&row, "behind"), seconds))
            return kt_fail_memory(err);
        waits->waited.items[id].seconds[reason] += seconds;
    }
    return 0;
}

static int worst_first(const void *left, const void *right)
{
    const struct cli_top_pair *a = left, *b = right;

    return KT_COMPARE(b->seconds, a->seconds);
}

/* What has become too small to show is dropped, so cgroups that have gone are forgotten. */
static bool fade(const struct cli_top_waits *waits, const struct kt_bill *bill,
                 struct cli_top_waits *next)
{
    const double share = exp(-(double)bill->elapsed_ns / KT_NS_PER_SECOND / FADING_SECONDS);
    const double least = LEAST_SHOWN / 100 * waits->elapsed_seconds;
    uint32_t id;

    next->elapsed_seconds = share * waits->elapsed_seconds;
    for (uint32_t old = 0; old < waits->waited.count; old++) {
        for (size_t reason = 0; reason < CLI_TOP_REASONS; reason++) {
            const double seconds = waits->waited.items[old].seconds[reason];
            if (seconds <= least)
                continue;
            if (!find_cgroup(next, bill, kt_intern_bytes(&waits->cgroups, old), &id))
                return false;
            next->waited.items[id].seconds[reason] = share * seconds;
        }
    }
    KT_VEC_EACH (pair, &waits->pairs)
        if (pair->seconds > least &&
            (!find_cgroup(next, bill, pair->cgroup, &id) ||
             !add_pair(next, bill, id, pair->neighbour, share * pair->seconds)))
            return false;
    return true;
}

int cli_top_waits_finish(struct cli_top_waits *waits, struct kt_bill *bill,
                         struct cli_top_waits *next, struct kt_error *err)
{
    waits->elapsed_seconds += (double)bill->elapsed_ns / KT_NS_PER_SECOND;
    if (waits->pairs.count)
        qsort(waits->pairs.items, waits->pairs.count, sizeof(*waits->pairs.items), worst_first);
    for (uint32_t id = 0; id < waits->waited.count; id++)
        for (size_t reason = 0; reason < CLI_TOP_TROUBLES; reason++)
            if (waits->waited.items[id].seconds[reason] > LEAST_SHOWN * waits->elapsed_seconds &&
                !kt_bill_row(bill, kt_intern_bytes(&waits->cgroups, id), true))
                return kt_fail_memory(err);
    return fade(waits, bill, next) ? 0 : kt_fail_memory(err);
}

double cli_top_waited(const struct cli_top_waits *waits, const char *cgroup, size_t reason)
{
    uint32_t id;

    return kt_intern_find(&waits->cgroups, cgroup, strlen(cgroup), &id)
               ? waits->waited.items[id].seconds[reason] / waits->elapsed_seconds
               : 0;
}

void cli_top_waits_free(struct cli_top_waits *waits)
{
    kt_intern_free(&waits->cgroups);
    kt_intern_free(&waits->pair_keys);
    kt_vec_free(&waits->waited);
    kt_vec_free(&waits->pairs);
}
