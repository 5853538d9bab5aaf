/* Finds which roll-ups still hold, covers a span of time with them, and makes new ones. */
#include "fleet/sinks/clickhouse_rollups.h"

#include <inttypes.h>

#include "base/text.h"
#include "fleet/sinks/clickhouse.h"

/* A query's text may have 256 KiB. Once a cover has this many parts, rows cover the rest. */
#define MAX_COVER_PARTS 1500

/*
 * Roll-ups leave out what tells one copy of a program from another: host and cgroup, which are
 * columns, these labels, and the units that are scopes, since those are named after containers.
 */
#define COPY_LABELS "'pod', 'pod_name', 'container'"
#define IS_KEPT "k NOT IN (" COPY_LABELS ") AND NOT (k = 'unit' AND v LIKE '%.scope')"
#define KEPT_KEYS "arrayFilter((k, v) -> " IS_KEPT ", label_keys, label_values)"
#define KEPT_VALUES "arrayFilter((v, k) -> " IS_KEPT ", label_values, label_keys)"

const uint32_t kt_rollup_lengths[KT_ROLLUP_LEVELS] = {120, 600, 3600, KT_SECONDS_PER_DAY};

static bool is_left_out(const char *key)
{
    char quoted[16];

    return snprintf(quoted, sizeof(quoted), "'%s'", key) < (int)sizeof(quoted) &&
           strstr("'host', 'cgroup', " COPY_LABELS, quoted);
}

bool kt_rollups_serve(const struct kt_filter *filter)
{
    for (size_t i = 0; i < filter->key_count; i++)
        if (is_left_out(filter->keys[i]) || !strcmp(filter->keys[i], "unit"))
            return false;
    for (size_t i = 0; i < filter->where_count; i++) {
        const struct kt_label *label = &filter->where[i];
        if (is_left_out(label->key) || (!strcmp(label->key, "unit") &&
                                        (!*label->value || kt_ends_with(label->value, ".scope"))))
            return false;
    }
    return true;
}

/* A roll-up's last row says how many it has, so one that was cut short is never used. */
int kt_survey_rollups(struct kt_query *query, uint64_t since_unix_ns, uint64_t until_unix_ns,
                      struct kt_survey *survey, struct kt_error *err)
{
    fputs("SELECT id, toUInt64(seconds), max(fingerprint) FROM ktally_rollups_v1 WHERE seconds > 0",
          query->sql);
    kt_query_ended(query, since_unix_ns, until_unix_ns);
    fputs(" GROUP BY id, seconds HAVING max(row_count) = count() ORDER BY id", query->sql);
    if (kt_query_run(query, NULL, err))
        return -1;
    while (kt_query_more(query)) {
        struct kt_rollup rollup = {.id = kt_query_u64(query)};
        rollup.seconds = kt_query_u64(query);
        rollup.fingerprint = kt_query_u64(query);
        if (!kt_vec_push(&survey->rollups, rollup))
            return kt_fail_memory(err);
    }
    return kt_query_check(query, err);
}

int kt_survey_slots(struct kt_query *query, uint64_t since_unix_ns, uint64_t until_unix_ns,
                    struct kt_survey *survey, struct kt_error *err)
{
    const uint32_t seconds = kt_rollup_lengths[0];

    fprintf(query->sql,
            "SELECT toUInt64(intDiv(toUInt32(time), %u) AS slot), sum(start_ns), min(start_ns) "
            "FROM ktally_samples_v1 WHERE 1",
            seconds);
    kt_query_ended(query, since_unix_ns, until_unix_ns);
    fputs(" GROUP BY slot ORDER BY slot", query->sql);
    if (kt_query_run(query, NULL, err))
        return -1;
    while (kt_query_more(query)) {
        struct kt_period slot = {.start = kt_query_u64(query) * seconds};
        slot.end = slot.start + seconds;
        slot.fingerprint = kt_query_u64(query);
        slot.earliest_ns = kt_query_u64(query);
        if (!kt_vec_push(&survey->slots, slot))
            return kt_fail_memory(err);
    }
    return kt_query_check(query, err);
}

void kt_survey_free(struct kt_survey *survey)
{
    kt_vec_free(&survey->slots);
    kt_vec_free(&survey->rollups);
}

struct kt_period kt_survey_period(const struct kt_survey *survey, size_t slot, uint32_t seconds)
{
    const struct kt_period *slots = survey->slots.items;
    const uint64_t start = slots[slot].start - slots[slot].start % seconds;
    struct kt_period period = {.start = start, .end = start + seconds};

    for (; slot < survey->slots.count && slots[slot].start < period.end; slot++)
        period.fingerprint += slots[slot].fingerprint;
    return period;
}

/* The place of the first roll-up whose id is not below this one. */
static size_t place_of(const struct kt_survey *survey, uint64_t id)
{
    size_t low = 0, high = survey->rollups.count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (survey->rollups.items[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct kt_rollup *kt_survey_find(const struct kt_survey *survey,
                                       const struct kt_period *period)
{
    const struct kt_rollup *found = NULL;

    for (size_t i = place_of(survey, period->start << 32); i < survey->rollups.count; i++) {
        const struct kt_rollup *rollup = &survey->rollups.items[i];
        if (rollup->id >> 32 != period->start)
            break;
        if (rollup->seconds == period->end - period->start &&
            (!found || rollup->fingerprint == period->fingerprint))
            found = rollup;
    }
    return found;
}

/* The longest roll-up that still holds, lies within the bounds, and has `slot` as its first. */
static const struct kt_rollup *longest_from(const struct kt_survey *survey, size_t slot,
                                            uint64_t start_ns, uint64_t end_ns)
{
    for (int level = KT_ROLLUP_LEVELS - 1; level >= 0; level--) {
        if (!kt_survey_begins(survey, slot, kt_rollup_lengths[level]))
            continue;
        const struct kt_period period = kt_survey_period(survey, slot, kt_rollup_lengths[level]);
        const struct kt_rollup *rollup = kt_survey_find(survey, &period);
        if (period.start * KT_NS_PER_SECOND >= start_ns &&
            period.end * KT_NS_PER_SECOND <= end_ns && rollup &&
            rollup->fingerprint == period.fingerprint)
            return rollup;
    }
    return NULL;
}

int kt_cover_make(const struct kt_survey *survey, uint64_t start_ns, uint64_t end_ns,
                  struct kt_cover *cover, struct kt_error *err)
{
    struct kt_period *gap = NULL;
    uint64_t covered_ns = start_ns;

    for (size_t i = 0; i < survey->slots.count; i++) {
        const struct kt_period *slot = &survey->slots.items[i];
        if (slot->end * KT_NS_PER_SECOND <= covered_ns || slot->start * KT_NS_PER_SECOND >= end_ns)
            continue;
        const bool has_room = cover->rollups.count + cover->gaps.count < MAX_COVER_PARTS;
        const struct kt_rollup *rollup =
            has_room ? longest_from(survey, i, start_ns, end_ns) : NULL;
        if (rollup) {
            covered_ns = ((rollup->id >> 32) + rollup->seconds) * KT_NS_PER_SECOND;
            gap = NULL;
            if (!kt_vec_push(&cover->rollups, rollup->id))
                return kt_fail_memory(err);
        } else if (gap) {
            gap->end = slot->end;
            gap->earliest_ns = KT_MIN(gap->earliest_ns, slot->earliest_ns);
        } else if (kt_vec_push(&cover->gaps, *slot)) {
            gap = &cover->gaps.items[cover->gaps.count - 1];
        } else {
            return kt_fail_memory(err);
        }
    }
    return 0;
}

void kt_cover_free(struct kt_cover *cover)
{
    kt_vec_free(&cover->rollups);
    kt_vec_free(&cover->gaps);
}

const char *kt_source_table(enum kt_source source)
{
    return source == KT_SOURCE_ROLLUPS ? "ktally_rollups_v1" : "ktally_samples_v1 FINAL";
}

/* One number as the key is several times faster than two. */
void kt_source_put_sums(FILE *sql, enum kt_source source)
{
    fprintf(
        sql,
        "SELECT bitXor(hash, stack) AS pair, any(stack) AS id_of, sum(taken) AS samples_of, "
        "sum(amount) AS total_of FROM %s ARRAY JOIN stacks AS stack, samples AS taken, totals AS "
        "amount, arrayResize(emptyArrayUInt64(), length(stacks), cityHash64(",
        kt_source_table(source));
}

void kt_cover_put(FILE *sql, const struct kt_cover *cover, enum kt_source source)
{
    if (source == KT_SOURCE_ROLLUPS) {
        fputs(" AND row_count = 0 AND id IN (0", sql);
        KT_VEC_EACH (id, &cover->rollups)
            fprintf(sql, ", %" PRIu64, *id);
    } else {
        fputs(" AND (0", sql);
        KT_VEC_EACH (gap, &cover->gaps)
            fprintf(sql,
                    " OR time >= toDateTime(%" PRIu64 ") AND time <= toDateTime(%" PRIu64
                    ") AND start_ns >= %" PRIu64 " AND start_ns < %" PRIu64,
                    gap->start, gap->end - 1, gap->earliest_ns,
                    (uint64_t)(gap->end * KT_NS_PER_SECOND));
    }
    fputc(')', sql);
}

static void put_insert(FILE *sql, const struct kt_rollup *rollup, const char *columns)
{
    const uint64_t start = rollup->id >> 32;

    fprintf(sql,
            "INSERT INTO ktally_rollups_v1 (day, time, id, seconds, %s) SELECT toDate(%" PRIu64
            "), toDateTime(%" PRIu64 "), %" PRIu64 ", %" PRIu64 ", ",
            columns, start / KT_SECONDS_PER_DAY, start, rollup->id, rollup->seconds);
}

static void put_rows(FILE *sql, const struct kt_rollup *rollup, const struct kt_cover *cover,
                     enum kt_source source)
{
    fprintf(sql, " PREWHERE day = toDate(%" PRIu64 ")", (rollup->id >> 32) / KT_SECONDS_PER_DAY);
    kt_cover_put(sql, cover, source);
}

/*
 * Stacks are summed under a hash of their labels, which is several times faster than sumMap, and
 * then joined to the labels. The rows of losses have no stacks to join.
 */
static void put_sums(FILE *sql, const struct kt_rollup *rollup, const struct kt_cover *cover,
                     enum kt_source source)
{
    put_insert(sql, rollup,
               "start_ns, duration_ns, comm, label_keys, label_values, event, event_rank, unit, "
               "period, sampled, stacks, samples, totals, loss_kinds, loss_reasons, loss_counts");
    fprintf(
        sql,
        "first_ns, last_ns - first_ns, comm, kept_keys, kept_values, event, least_rank, any_unit, "
        "one_period, is_sampled, all_stacks, all_samples, all_totals, loss_kinds, loss_reasons, "
        "all_losses FROM (SELECT cityHash64(event, comm, kept_keys, kept_values) AS tag, event, "
        "comm, "
        "%s AS kept_keys, %s AS kept_values, min(start_ns) AS first_ns, "
        "max(start_ns + duration_ns) AS last_ns, min(event_rank) AS least_rank, any(unit) AS "
        "any_unit, "
        "if(min(period) = max(period), min(period), 0) AS one_period, max(sampled) AS is_sampled, "
        "loss_kinds, loss_reasons, sumForEach(loss_counts) AS all_losses FROM %s",
        KEPT_KEYS, KEPT_VALUES, kt_source_table(source));
    put_rows(sql, rollup, cover, source);
    fputs(" GROUP BY event, comm, kept_keys, kept_values, loss_kinds, loss_reasons) AS labelled "
          "ANY LEFT JOIN (SELECT bitXor(pair, id_of) AS tag, groupArray(id_of) AS all_stacks, "
          "groupArray(samples_of) AS all_samples, groupArray(total_of) AS all_totals FROM (",
          sql);
    kt_source_put_sums(sql, source);
    fputs("event, comm, " KEPT_KEYS ", " KEPT_VALUES ")) AS hash", sql);
    put_rows(sql, rollup, cover, source);
    fputs(" GROUP BY pair) GROUP BY tag) AS summed USING tag", sql);
}

int kt_rollup_make(struct kt_query *query, struct kt_survey *survey, const struct kt_period *period,
                   struct kt_error *err)
{
    const struct kt_rollup rollup = {period->start << 32 | arc4random(),
                                     period->end - period->start, period->fingerprint};
    KT_CLEANUP(kt_cover_free) struct kt_cover cover = {0};

    if (!kt_vec_reserve(&survey->rollups, survey->rollups.count + 1))
        return kt_fail_memory(err);
    if (kt_cover_make(survey, period->start * KT_NS_PER_SECOND, period->end * KT_NS_PER_SECOND,
                      &cover, err))
        return -1;
    for (int source = 0; source < KT_SOURCE_COUNT; source++) {
        if (!kt_cover_uses(&cover, source))
            continue;
        put_sums(query->sql, &rollup, &cover, source);
        if (kt_query_execute(query, err))
            return -1;
    }
    put_insert(query->sql, &rollup, "fingerprint, row_count");
    fprintf(query->sql,
            "%" PRIu64 ", count() + 1 FROM ktally_rollups_v1 WHERE id = %" PRIu64
            " HAVING count() > 0",
            rollup.fingerprint, rollup.id);
    if (kt_query_execute(query, err))
        return -1;

    const size_t place = place_of(survey, rollup.id);
    struct kt_rollup *items = survey->rollups.items;
    memmove(items + place + 1, items + place, (survey->rollups.count++ - place) * sizeof(rollup));
    items[place] = rollup;
    return 0;
}
