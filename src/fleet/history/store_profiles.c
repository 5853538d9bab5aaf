/* A store's profiles for a period. Their names give their ends, so no other profile is opened. */
#include "fleet/history/store_profiles.h"

#include "fleet/history/reading.h"
#include "format/load.h"

struct pass {
    struct kt_reading reading;
    const struct kt_profile_walk *walk;
    char oldest[PATH_MAX]; /* the first profile that was listed */
};

static void pass_free(struct pass *pass)
{
    kt_reading_free(&pass->reading);
}

static int take(struct pass *pass, const struct kt_interval *interval, struct kt_error *err)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = NULL;
    const struct kt_profile_walk *walk = pass->walk;
    const int recalled = walk->recall ? walk->recall(walk->context, interval, err) : 0;
    char path[PATH_MAX];

    if (recalled) {
        pass->reading.files_read++;
        return recalled < 0 ? -1 : 0;
    }
    kt_interval_path(path, pass->reading.folder, interval, KT_PART_PROFILE);
    if (kt_profile_load(path, NULL, &profile, err)) {
        /* A running agent removes profiles at any time, but always the oldest. */
        if (err->code == ENOENT && access(pass->oldest, F_OK))
            return 0;
        return kt_reading_skip(&pass->reading, err);
    }

    const struct kt_span span = kt_profile_span(profile);
    if (!span.start_unix_ns && !kt_profile_event_count(profile)) {
        kt_error_set(err, false, 0, "'%s' is empty", path);
        return kt_reading_skip(&pass->reading, err);
    }
    pass->reading.files_read++;
    if (span.start_unix_ns &&
        !kt_reading_wants(&pass->reading, span.start_unix_ns + span.duration_ns))
        return 0;
    return walk->visit(walk->context, &profile, path, err);
}

static size_t count_wanted(const struct kt_reading *reading)
{
    size_t count = 0;

    KT_VEC_EACH (interval, &reading->catalog.intervals)
        count += interval->blocks[KT_PART_PROFILE] &&
                 kt_reading_may_want(reading, interval->end, interval->end);
    return count;
}

int kt_store_walk_profiles(const char *folder, const struct kt_filter *filter,
                           const struct kt_notices *notices, const struct kt_profile_walk *walk,
                           struct kt_error *err)
{
    KT_CLEANUP(pass_free)
    struct pass pass = {{.folder = folder, .filter = filter}, .walk = walk};
    const struct kt_catalog *catalog = &pass.reading.catalog;

    if (kt_reading_start(&pass.reading, err))
        return -1;
    if (walk->progress) {
        walk->progress->done = 0;
        walk->progress->total = count_wanted(&pass.reading);
    }
    for (size_t i = 0; i < catalog->intervals.count; i++) {
        const struct kt_interval *interval = &catalog->intervals.items[i];
        /* Usage outlives the oldest profiles, and is written before the newest. */
        if (!interval->blocks[KT_PART_PROFILE] &&
            (!*pass.oldest || i + 1 == catalog->intervals.count))
            continue;
        if (*pass.oldest) {
            const struct kt_entry before = kt_catalog_entry(catalog, KT_LEVEL_INTERVAL, i - 1);
            const struct kt_entry own = kt_catalog_entry(catalog, KT_LEVEL_INTERVAL, i);
            kt_reading_check_gap(&pass.reading, &before, &own);
        } else {
            kt_interval_path(pass.oldest, folder, interval, KT_PART_PROFILE);
        }
        if (!kt_reading_may_want(&pass.reading, interval->end, interval->end))
            continue;
        if (take(&pass, interval, err))
            return -1;
        if (walk->progress && interval->blocks[KT_PART_PROFILE])
            walk->progress->done++;
    }
    return kt_reading_finish(&pass.reading, notices, err);
}

int kt_store_visit_profiles(const char *folder, const struct kt_filter *filter,
                            const struct kt_notices *notices, kt_profile_visitor *visit,
                            void *context, struct kt_error *err)
{
    const struct kt_profile_walk walk = {.visit = visit, .context = context};

    return kt_store_walk_profiles(folder, filter, notices, &walk, err);
}
