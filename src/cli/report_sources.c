#include "cli/report_sources.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/cli.h"
#include "fleet/history/history.h"
#include "format/load.h"
#include "profile/view.h"

struct loader {
    const struct kt_filter *filter;
    struct kt_profile *named;    /* from sources that name their events */
    struct kt_profile *nameless; /* from folded stacks, which join an event once all are known */
    KT_VEC(const char *) unseen_keys; /* named by an option, and in no source so far */
    struct kt_error unseen;           /* about the last of those */
    bool read_rows, said_events;
};

static void loader_free(struct loader *loader)
{
    kt_profile_free(loader->named);
    kt_profile_free(loader->nameless);
    kt_vec_free(&loader->unseen_keys);
}

bool cli_report_is_url(const char *source)
{
    return kt_starts_with(source, "http://") || kt_starts_with(source, "https://");
}

static void note_keys(struct loader *loader, const struct kt_profile *source)
{
    size_t kept = 0;

    if (!kt_profile_row_count(source))
        return;
    loader->read_rows = true;
    KT_VEC_EACH (key, &loader->unseen_keys)
        if (kt_profile_check_key(source, *key, &loader->unseen))
            loader->unseen_keys.items[kept++] = *key;
    loader->unseen_keys.count = kept;
}

/* The first event is the usual weight: say when a source lacks it. */
static void note_misfit(struct loader *loader, const struct kt_profile *source, const char *path)
{
    if (!kt_profile_event_count(loader->named) || loader->said_events)
        return;

    const struct kt_profile_event *first = kt_profile_event(loader->named, 0);
    if (kt_profile_same_event(source, loader->named, first))
        return;
    cli_say("'%s' has no '%s'; '--value %s' shows its samples", path, first->name,
            kt_profile_event(source, 0)->name);
    loader->said_events = true;
}

static bool changes_rows(const struct kt_filter *filter)
{
    return filter->where_count || filter->focus || filter->ignore || filter->regroup;
}

/* May take over `*source`. */
static int add_profile(struct loader *loader, struct kt_profile **source, const char *path,
                       struct kt_error *err)
{
    const struct kt_filter *filter = loader->filter;

    /* An interval in which sampling failed has no event, but says what was lost. */
    if (!kt_profile_event_count(*source))
        return kt_profile_loss_count(*source)
                   ? kt_profile_merge(loader->named, *source, filter, err)
                   : 0;
    if ((filter->since_unix_ns || filter->until_unix_ns) && !kt_profile_span(*source).start_unix_ns)
        return kt_fail(
            err, "'%s' does not say when it was recorded, which --since and --until need", path);
    if (!kt_filter_covers(filter, kt_profile_span(*source)))
        return 0;

    const bool nameless = kt_profile_is_nameless(*source);
    struct kt_profile **into = nameless ? &loader->nameless : &loader->named;
    note_keys(loader, *source);
    if (!nameless)
        note_misfit(loader, *source, path);
    if (!kt_profile_event_count(*into) && !kt_profile_loss_count(*into) && !changes_rows(filter)) {
        kt_profile_free(*into);
        *into = KT_TAKE(*source);
        return 0;
    }
    if (kt_profile_merge(*into, *source, filter, err))
        return kt_fail_within(err, "cannot merge '%s'", path);
    return 0;
}

static int add_file(struct loader *loader, const char *path, struct kt_error *err)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *source = NULL;

    if (kt_profile_load(path, &cli_notices, &source, err))
        return -1;
    return add_profile(loader, &source, path, err);
}

static int add_interval(void *loader, struct kt_profile **profile, const char *path,
                        struct kt_error *err)
{
    return add_profile(loader, profile, path, err);
}

static bool is_store(const char *source)
{
    struct stat status;

    return !stat(source, &status) && S_ISDIR(status.st_mode);
}

static int add_source(struct loader *loader, const char *source, struct kt_error *err)
{
    if (cli_report_is_url(source)) {
        loader->unseen_keys.count = 0; /* the server filters, so its keys cannot be seen here */
        return kt_clickhouse_load_profile(source, loader->filter, loader->named, err);
    }
    if (is_store(source))
        return kt_store_visit_profiles(source, loader->filter, &cli_notices, add_interval, loader,
                                       err);
    return add_file(loader, source, err);
}

static bool list_keys(struct loader *loader)
{
    const struct kt_filter *filter = loader->filter;

    for (size_t i = 0; i < filter->where_count; i++)
        if (!kt_vec_push(&loader->unseen_keys, filter->where[i].key))
            return false;
    for (size_t i = 0; i < filter->key_count; i++)
        if (!kt_vec_push(&loader->unseen_keys, filter->keys[i]))
            return false;
    return true;
}

static int finish(struct loader *loader, struct kt_profile **profile, struct kt_error *err)
{
    const struct kt_profile_event *adopting =
        kt_profile_adopting_event(loader->named, loader->nameless);

    if (loader->read_rows && loader->unseen_keys.count) {
        *err = loader->unseen;
        return -1;
    }
    if (!kt_profile_event_count(loader->named) && !kt_profile_loss_count(loader->named)) {
        *profile = KT_TAKE(loader->nameless);
        return 0;
    }
    if (adopting)
        cli_say("folded counts are taken as samples of '%s' at its mean period", adopting->name);
    else if (kt_profile_event_count(loader->nameless) && kt_profile_event_count(loader->named))
        cli_say("folded counts are kept apart; '--value samples' shows them");
    if (kt_profile_merge(loader->named, loader->nameless, NULL, err))
        return -1;
    *profile = KT_TAKE(loader->named);
    return 0;
}

int cli_report_load(const char *const *sources, size_t count, const struct kt_filter *filter,
                    struct kt_profile **profile, struct kt_error *err)
{
    KT_CLEANUP(loader_free)
    struct loader loader = {filter, kt_profile_new(), .nameless = kt_profile_new()};

    if (!loader.named || !loader.nameless || !list_keys(&loader))
        return kt_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        if (add_source(&loader, sources[i], err))
            return -1;
    return finish(&loader, profile, err);
}

int cli_report_load_counted(const char *const *sources, size_t count,
                            const struct kt_filter *filter, struct kt_span span,
                            struct kt_cgroup_efficiencies *counted, struct kt_error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!cli_report_is_url(sources[i]) && !is_store(sources[i]))
            return 0;
    for (size_t i = 0; i < count; i++)
        if (kt_load_cgroup_efficiencies(cli_report_is_url(sources[i]) ? NULL : sources[i],
                                        sources[i], filter, span, counted, err))
            return -1;
    return 0;
}
