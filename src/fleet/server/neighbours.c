/* When the table is full, a new pair takes the place of the mildest one, if it is clearly worse. */
#include "fleet/server/neighbours.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "format/prometheus.h"
#include "profile/view.h"

#define FAMILY "ktally_cgroup_behind_seconds_total"
#define KEPT_EACH_INTERVAL 0.8
/* A pair that gives way takes its series along, so near equals must not take turns. */
#define WORSE_BY 2

/* One interval's pairs. */
struct sums {
    struct kt_intern names;
    KT_VEC(double) seconds; /* by the names' ids */
};

static void sums_free(struct sums *sums)
{
    kt_intern_free(&sums->names);
    kt_vec_free(&sums->seconds);
}

/* Waiting for an idle CPU to wake, or behind one's own tasks, is no neighbour's doing. */
static bool add_row(struct sums *sums, const struct kt_row *row, double seconds)
{
    const char *cgroup = kt_row_label(row, "cgroup"), *behind = kt_row_label(row, "behind");
    const char *victim = cgroup && *cgroup ? cgroup : "/";
    uint32_t id;

    if (!behind || !seconds || !strcmp(behind, "[idle]") || !strcmp(behind, victim))
        return true;

    /* As in the ledger, a slash tells a cgroup named [other] from the series of that name. */
    KT_AUTO_FREE char *names = kt_format("%s%s\n%s%s", *victim == '[' ? "/" : "", victim,
                                         *behind == '[' ? "/" : "", behind);
    const int fresh = names ? kt_intern_add(&sums->names, names, strlen(names), &id) : -1;
    if (fresh < 0 || (fresh && !kt_vec_push(&sums->seconds, 0)))
        return false;
    sums->seconds.items[id] += seconds;
    return true;
}

/* Moves each known pair's time out of `sums`, and drops those that have lingered. */
static void charge_known(struct kt_neighbours *neighbours, struct sums *sums, uint64_t now_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < neighbours->count; i++) {
        struct kt_neighbour_pair pair = neighbours->pairs[i];
        uint32_t id;
        pair.unshown_seconds = 0;
        pair.recent *= KEPT_EACH_INTERVAL;
        if (sums->seconds.items &&
            kt_intern_find(&sums->names, pair.names, strlen(pair.names), &id)) {
            pair.seconds += sums->seconds.items[id];
            pair.recent += sums->seconds.items[id] * (1 - KEPT_EACH_INTERVAL);
            pair.unshown_seconds = sums->seconds.items[id];
            pair.charged_ns = now_ns;
            sums->seconds.items[id] = 0;
        }
        if (now_ns - pair.charged_ns > neighbours->linger_ns)
            free(pair.names);
        else
            neighbours->pairs[kept++] = pair;
    }
    neighbours->count = kept;
}

/* A free place for a pair that waited this long in one interval, or NULL. */
static struct kt_neighbour_pair *make_room(struct kt_neighbours *neighbours, double seconds)
{
    struct kt_neighbour_pair *mildest = neighbours->pairs;

    if (neighbours->count < KT_MAX_NEIGHBOUR_PAIRS)
        return &neighbours->pairs[neighbours->count++];
    for (size_t i = 1; i < neighbours->count; i++)
        if (neighbours->pairs[i].recent < mildest->recent)
            mildest = &neighbours->pairs[i];
    if (seconds <= WORSE_BY * mildest->recent)
        return NULL;
    neighbours->other_seconds += mildest->unshown_seconds;
    free(mildest->names);
    return mildest;
}

int kt_neighbours_add(struct kt_neighbours *neighbours, const struct kt_profile *profile,
                      uint64_t now_ns, struct kt_error *err)
{
    KT_CLEANUP(sums_free) struct sums sums = {0};
    struct kt_error absent;
    uint32_t runnable;

    if (kt_profile_find_column(profile, "runnable", &runnable, &absent))
        return 0;
    neighbours->has_waits = true;
    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        if (!add_row(&sums, &row, row.values[runnable] / KT_NS_PER_SECOND))
            return kt_fail_memory(err);
    }
    charge_known(neighbours, &sums, now_ns);
    for (uint32_t id = 0; id < sums.seconds.count; id++) {
        const double seconds = sums.seconds.items[id];
        KT_AUTO_FREE char *names = strdup(kt_intern_bytes(&sums.names, id));
        if (!names)
            return kt_fail_memory(err);

        struct kt_neighbour_pair *pair = seconds ? make_room(neighbours, seconds) : NULL;
        if (pair)
            *pair = (struct kt_neighbour_pair){KT_TAKE(names), seconds, seconds, seconds, now_ns};
        else
            neighbours->other_seconds += seconds;
    }
    return 0;
}

static void write_pair(FILE *out, const char *victim, const char *behind, double seconds)
{
    const struct kt_label labels[] = {{"cgroup", victim}, {"behind", behind}};

    kt_prometheus_series(out, FAMILY, labels, KT_COUNT_OF(labels), seconds);
}

void kt_neighbours_write(FILE *out, const struct kt_neighbours *neighbours)
{
    char victim[PATH_MAX + 1];

    if (!neighbours->has_waits)
        return;
    kt_prometheus_family(out, FAMILY, "Time in the queue for a CPU that another cgroup had.");
    for (size_t i = 0; i < neighbours->count; i++) {
        const struct kt_neighbour_pair *pair = &neighbours->pairs[i];
        const size_t length = strcspn(pair->names, "\n");
        snprintf(victim, sizeof(victim), "%.*s", (int)length, pair->names);
        write_pair(out, victim, pair->names + length + 1, pair->seconds);
    }
    write_pair(out, "[other]", "[other]", neighbours->other_seconds);
}

void kt_neighbours_free(struct kt_neighbours *neighbours)
{
    for (size_t i = 0; i < neighbours->count; i++)
        free(neighbours->pairs[i].names);
    neighbours->count = 0;
}
