/*
 * A fleet's profile in a few queries. The server sums by numbers alone, from roll-ups as far as
 * they serve, and names are fetched only for the sums: the groups of labels here, and the stacks in
 * clickhouse_stacks.c.
 */
#include <inttypes.h>

#include "fleet/history/clickhouse_stacks.h"
#include "fleet/history/history.h"
#include "fleet/history/query.h"
#include "fleet/labels.h"
#include "fleet/sinks/clickhouse.h"
#include "fleet/sinks/clickhouse_rollups.h"

/*
 * Older servers run a query with FINAL on one thread, so the rows are summed in shares, side by
 * side. Each reads every block, which is why there are few. A program's stacks stay in one share.
 */
#define SUM_SHARES 2

struct sum {
    uint32_t group, stack;
    double samples, total;
};

/* One event with one set of labels. */
struct group {
    struct kt_event_columns columns;
    size_t first_label, label_count;
    bool is_level;
};

struct loader {
    struct kt_query query;
    const struct kt_filter *filter;
    struct kt_profile *profile;
    struct kt_survey survey;
    struct kt_cover cover;             /* with no roll-ups in it, all rows are read */
    enum kt_source source;             /* of the query at hand */
    struct kt_intern pairs, group_ids; /* number the server's ids densely */
    KT_VEC(struct sum) sums;
    KT_VEC(struct kt_label) labels;
    struct group *groups;
    struct kt_fleet_stacks stacks;
};

static void loader_free(struct loader *loader)
{
    kt_query_free(&loader->query);
    kt_survey_free(&loader->survey);
    kt_cover_free(&loader->cover);
    kt_intern_free(&loader->pairs);
    kt_intern_free(&loader->group_ids);
    kt_vec_free(&loader->sums);
    kt_vec_free(&loader->labels);
    free(loader->groups);
    kt_fleet_stacks_free(&loader->stacks);
}

/* PREWHERE comes before ARRAY JOIN, and is safe with FINAL because repeated rows are equal. */
static void put_conditions(struct loader *loader, bool losses)
{
    const struct kt_filter *filter = loader->filter;
    FILE *sql = loader->query.sql;

    fprintf(sql, " PREWHERE event %s ''", losses ? "=" : "!=");
    kt_query_where(&loader->query, filter, losses);
    if (loader->cover.rollups.count)
        kt_cover_put(sql, &loader->cover, loader->source);
    if (loader->source == KT_SOURCE_ROLLUPS)
        return;
    if (filter->since_unix_ns)
        fprintf(sql, " AND start_ns + duration_ns > %" PRIu64, filter->since_unix_ns);
    if (filter->until_unix_ns)
        fprintf(sql, " AND start_ns + duration_ns <= %" PRIu64, filter->until_unix_ns);
    kt_query_ended(&loader->query, filter->since_unix_ns, filter->until_unix_ns);
}

static void put_keys(struct loader *loader)
{
    fputs("event", loader->query.sql);
    for (size_t i = 0; i < loader->filter->key_count; i++) {
        fputs(", ", loader->query.sql);
        kt_query_label(&loader->query, loader->filter->keys[i]);
    }
}

static bool number(struct kt_intern *ids, uint64_t id, uint32_t *dense)
{
    return kt_intern_add(ids, &id, sizeof(id), dense) >= 0;
}

static void put_sums(struct loader *loader, int share, int shares)
{
    FILE *sql = loader->query.sql;

    kt_source_put_sums(sql, loader->source);
    put_keys(loader);
    fputs(")) AS hash", sql);
    put_conditions(loader, false);
    if (shares > 1)
        fprintf(sql, " AND cityHash64(cgroup, comm) %% %d = %d", shares, share);
    fputs(" GROUP BY pair", sql);
}

/* A pair of a group and a stack may come from several shares and sources. */
static bool add_to_sum(struct loader *loader)
{
    struct kt_query *query = &loader->query;
    const uint64_t pair = kt_query_u64(query), stack = kt_query_u64(query);
    struct sum sum = {0};
    uint32_t index;

    if (!number(&loader->pairs, pair, &index))
        return false;
    if (index == loader->sums.count &&
        (!number(&loader->group_ids, pair ^ stack, &sum.group) ||
         !number(&loader->stacks.ids, stack, &sum.stack) || !kt_vec_push(&loader->sums, sum)))
        return false;
    loader->sums.items[index].samples += (double)kt_query_u64(query);
    loader->sums.items[index].total += (double)kt_query_u64(query);
    return true;
}

static bool reads_source(const struct loader *loader)
{
    return loader->cover.rollups.count ? kt_cover_uses(&loader->cover, loader->source)
                                       : loader->source == KT_SOURCE_ROWS;
}

/* The sources go in one query, so that the server reads them side by side. */
static int load_sums(struct loader *loader, struct kt_error *err)
{
    struct kt_query *query = &loader->query;
    const int shares = query->is_old && !loader->cover.rollups.count ? SUM_SHARES : 1;
    int parts = 0;

    for (loader->source = 0; loader->source < KT_SOURCE_COUNT; loader->source++) {
        for (int share = 0; reads_source(loader) && share < shares; share++) {
            fputs(parts++ ? " UNION ALL " : "", query->sql);
            put_sums(loader, share, shares);
        }
    }
    if (kt_query_run(query, NULL, err))
        return -1;
    while (kt_query_more(query))
        if (!add_to_sum(loader))
            return kt_fail_memory(err);
    return kt_query_check(query, err);
}

static bool read_labels(struct loader *loader)
{
    for (size_t i = 0; i < loader->filter->key_count; i++) {
        const struct kt_label label = {loader->filter->keys[i], kt_query_string(&loader->query)};
        if ((*label.value || !strcmp(label.key, "cgroup")) && !kt_vec_push(&loader->labels, label))
            return false;
    }
    return true;
}

static int read_group(struct loader *loader, struct kt_error *err)
{
    struct kt_query *query = &loader->query;
    struct group group = {.first_label = loader->labels.count};
    uint32_t index;
    const bool wanted = kt_query_known_id(query, &loader->group_ids, &index);
    const char *unit = kt_query_string(query);
    const uint64_t period = kt_query_u64(query), sampled = kt_query_u64(query);
    const char *event = kt_query_string(query);

    if (!read_labels(loader))
        return kt_fail_memory(err);
    group.label_count = loader->labels.count - group.first_label;
    if (kt_query_check(query, err) ||
        kt_profile_add_event(loader->profile, event, unit, sampled, period, &group.columns, err))
        return -1;
    if (sampled && !period)
        kt_profile_mix_rates(loader->profile, group.columns.total);
    group.is_level =
        kt_event_is_level(kt_profile_column_event(loader->profile, group.columns.total));
    if (wanted)
        loader->groups[index] = group;
    return 0;
}

/* Rows only arrive, so this later query has every group of the sums. */
static int load_groups(struct loader *loader, struct kt_error *err)
{
    struct kt_query *query = &loader->query;

    fputs("SELECT cityHash64(", query->sql);
    put_keys(loader);
    fputs("), any(unit), toUInt64(if(min(period) = max(period), min(period), 0)), "
          "toUInt64(max(sampled)), ",
          query->sql);
    put_keys(loader);
    fprintf(query->sql, " FROM %s",
            loader->source == KT_SOURCE_ROWS ? "ktally_samples_v1"
                                             : kt_source_table(loader->source));
    put_conditions(loader, false);
    fputs(" GROUP BY ", query->sql);
    put_keys(loader);
    fputs(" ORDER BY min(event_rank), event", query->sql);
    if (kt_query_run(query, NULL, err))
        return -1;
    while (kt_query_more(query))
        if (read_group(loader, err))
            return -1;
    return 0;
}

/* The sums of a level's stacks, each interval weighed by its share of its host's time. They are
 * rounded as a merge of files rounds them. */
static void put_means(struct loader *loader)
{
    FILE *sql = loader->query.sql;

    fputs(
        "SELECT pair, sum(greatest(round(taken_ns / covered_ns), 1)), "
        "sum(round(amount_ns / covered_ns)) FROM (SELECT host, "
        "bitXor(hash, stack) AS pair, sum(taken * toFloat64(duration_ns)) AS taken_ns, "
        "sum(amount * toFloat64(duration_ns)) AS amount_ns FROM ktally_samples_v1 FINAL ARRAY JOIN "
        "stacks AS stack, samples AS taken, totals AS amount, "
        "arrayResize(emptyArrayUInt64(), length(stacks), cityHash64(",
        sql);
    put_keys(loader);
    fputs(")) AS hash", sql);
    put_conditions(loader, false);
    fputs(" AND unit = 'bytes' GROUP BY host, pair) AS held ANY LEFT JOIN (SELECT host, "
          "sum(duration_ns) AS covered_ns FROM ktally_samples_v1 FINAL",
          sql);
    put_conditions(loader, true);
    fputs(" GROUP BY host) AS spans USING host WHERE covered_ns > 0 GROUP BY pair", sql);
}

/*
 * A level, such as resident memory, is a mean over each host's time, and the hosts' means add. So
 * its sums are replaced. Roll-ups cannot serve here, since they do not tell hosts apart.
 */
static int load_levels(struct loader *loader, struct kt_error *err)
{
    struct kt_query *query = &loader->query;
    bool any = false;

    KT_VEC_EACH (sum, &loader->sums)
        any |= loader->groups[sum->group].is_level;
    if (!any)
        return 0;
    kt_survey_free(&loader->survey);
    kt_cover_free(&loader->cover);
    loader->source = KT_SOURCE_ROWS;
    put_means(loader);
    if (kt_query_run(query, NULL, err))
        return -1;
    while (kt_query_more(query)) {
        uint32_t index;
        const bool known = kt_query_known_id(query, &loader->pairs, &index);
        const double samples = kt_query_real(query), total = kt_query_real(query);
        struct sum *sum = known ? &loader->sums.items[index] : NULL;
        if (sum && loader->groups[sum->group].is_level)
            *sum = (struct sum){sum->group, sum->stack, samples, total};
    }
    return kt_query_check(query, err);
}

/* Samples whose stack has been deleted from the server keep their weight under [lost]. */
static int add_sum(struct loader *loader, const struct sum *sum, struct kt_error *err)
{
    static const struct kt_frame lost = {.function = "[lost]", .kind = KT_FRAME_MARKER};
    const struct group *group = &loader->groups[sum->group];
    const struct kt_fleet_stack *stack = &loader->stacks.by_id[sum->stack];
    const struct kt_value values[] = {{group->columns.total, sum->total},
                                      {group->columns.samples, sum->samples}};
    uint32_t marker;
    const struct kt_sample sample = {
        .frames = stack->found ? loader->stacks.links.items + stack->first : &marker,
        .depth = stack->found ? stack->depth : 1,
        .labels = group->label_count ? loader->labels.items + group->first_label : NULL,
        .label_count = group->label_count,
        .values = values,
        .value_count = group->columns.samples == KT_NO_COLUMN ? 1 : 2,
    };

    if (group->columns.total == KT_NO_COLUMN)
        return kt_fail(err, "rows were deleted from ClickHouse during the query; try again");
    if (!stack->found && (kt_profile_add_frame(loader->profile, &lost, &marker, err) ||
                          kt_profile_add_loss(loader->profile, "lost", "stack_deleted",
                                              (uint64_t)sum->samples, err)))
        return -1;
    return kt_profile_add_sample(loader->profile, &sample, err);
}

/* A roll-up knows only its first and last moments. The survey tells where no row lies between. */
static int cover_rollup(const struct loader *loader, struct kt_span span, struct kt_error *err)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *measured = kt_profile_new();
    const struct kt_period *slots = loader->survey.slots.items;

    if (!measured)
        return kt_fail_memory(err);
    if (kt_profile_cover(measured, span, err))
        return -1;
    for (size_t i = 1; i < loader->survey.slots.count; i++) {
        const uint64_t start = slots[i - 1].end * KT_NS_PER_SECOND;
        if (slots[i].earliest_ns > start &&
            kt_profile_add_gap(measured, (struct kt_span){start, slots[i].earliest_ns - start},
                               err))
            return -1;
    }
    return kt_profile_cover_like(loader->profile, measured, err);
}

/* A loss with no name is added to each row, and gives the time that was measured, by the minute. */
static int load_losses(struct loader *loader, struct kt_error *err)
{
    struct kt_query *query = &loader->query;

    fprintf(query->sql,
            "SELECT kind, reason, sum(amount), min(start_ns), max(start_ns + duration_ns) "
            "FROM %s ARRAY JOIN arrayPushBack(loss_kinds, '') AS kind, "
            "arrayPushBack(loss_reasons, '') AS reason, arrayPushBack(loss_counts, 0) AS amount",
            kt_source_table(loader->source));
    put_conditions(loader, true);
    fputs(" GROUP BY kind, reason, if(kind = '', intDiv(start_ns, 60000000000), 0) "
          "ORDER BY kind, reason, min(start_ns)",
          query->sql);
    if (kt_query_run(query, NULL, err))
        return -1;
    while (kt_query_more(query)) {
        const char *kind = kt_query_string(query), *reason = kt_query_string(query);
        const uint64_t count = kt_query_u64(query), start = kt_query_u64(query);
        const struct kt_span span = {start, kt_query_u64(query) - start};
        if (*kind ? kt_profile_add_loss(loader->profile, kind, reason, count, err)
            : loader->source == KT_SOURCE_ROLLUPS ? cover_rollup(loader, span, err)
                                                  : kt_profile_cover(loader->profile, span, err))
            return -1;
    }
    return kt_query_check(query, err);
}

/* A server may have no roll-ups, or a reader no right to them. The rows give the same answer. */
static int find_cover(struct loader *loader, struct kt_error *err)
{
    const uint64_t since = loader->filter->since_unix_ns, until = loader->filter->until_unix_ns;
    struct kt_survey *survey = &loader->survey;

    if (!kt_rollups_serve(loader->filter))
        return 0;
    if (kt_survey_rollups(&loader->query, since, until, survey, err))
        return loader->query.reply.status ? 0 : -1;
    if (!survey->rollups.count)
        return 0;
    if (kt_survey_slots(&loader->query, since, until, survey, err))
        return -1;
    return kt_cover_make(survey, since + 1, until ? until + 1 : UINT64_MAX, &loader->cover, err);
}

static int for_each_source(struct loader *loader, int (*step)(struct loader *, struct kt_error *),
                           struct kt_error *err)
{
    for (loader->source = 0; loader->source < KT_SOURCE_COUNT; loader->source++)
        if (reads_source(loader) && step(loader, err))
            return -1;
    return 0;
}

static int load(const char *url, const struct kt_filter *filter, struct kt_profile *profile,
                struct kt_error *err)
{
    KT_CLEANUP(loader_free) struct loader loader = {.filter = filter, .profile = profile};

    if (kt_query_open(&loader.query, url, err) || find_cover(&loader, err) ||
        load_sums(&loader, err) || for_each_source(&loader, load_losses, err))
        return -1;
    if (!loader.sums.count)
        return 0;
    if (!(loader.groups = calloc(kt_intern_count(&loader.group_ids), sizeof(struct group))))
        return kt_fail_memory(err);
    for (size_t i = 0; i < kt_intern_count(&loader.group_ids); i++)
        loader.groups[i].columns.total = KT_NO_COLUMN;
    if (for_each_source(&loader, load_groups, err) || load_levels(&loader, err) ||
        kt_fleet_stacks_load(&loader.stacks, &loader.query, filter, profile, err))
        return -1;
    KT_VEC_EACH (sum, &loader.sums)
        if (add_sum(&loader, sum, err))
            return -1;
    return 0;
}

int kt_clickhouse_load_profile(const char *url, const struct kt_filter *filter,
                               struct kt_profile *profile, struct kt_error *err)
{
    static const char *const usual_keys[] = {"comm"};
    const struct kt_filter by_frames = {.focus = filter->focus, .ignore = filter->ignore};
    struct kt_filter by_rows = *filter;

    if (!filter->regroup) {
        by_rows.keys = usual_keys;
        by_rows.key_count = KT_COUNT_OF(usual_keys);
    }
    if (!filter->focus && !filter->ignore)
        return load(url, &by_rows, profile, err);
    KT_CLEANUP(kt_profile_freep) struct kt_profile *whole = kt_profile_new();
    if (!whole)
        return kt_fail_memory(err);
    return load(url, &by_rows, whole, err) ? -1 : kt_profile_merge(profile, whole, &by_frames, err);
}
