/*
 * One agent at a time makes the roll-ups: the one with the lease, which is a row that it writes
 * each minute. If two work at once, each makes a whole roll-up and readers take either, so the
 * lease only saves effort. Each turn looks at the last hours. A sweep looks at every day, for data
 * that came late or was there before roll-ups were. It leaves out the shortest periods, which cost
 * the most to make and save the least.
 */
#include "fleet/sinks/clickhouse_upkeep.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/embed.h"
#include "base/text.h"
#include "fleet/sinks/clickhouse.h"
#include "fleet/sinks/clickhouse_rollups.h"

#define TURN_SECONDS 50
#define LEASE_SECONDS 180
#define RETRY_SECONDS 600
#define SWEEP_SECONDS (6 * 3600)
#define RECENT_SECONDS (2 * 3600)
/* A period waits for agents' batches: first for the default's minute, then for longer ones. */
#define SETTLE_SECONDS 90
#define RESETTLE_SECONDS 360

KT_EMBED(kt_clickhouse_tables, "packaging/clickhouse/tables.sql");

struct turn {
    struct kt_upkeep *upkeep;
    const struct kt_pause *pause;
    struct kt_query query;
    uint64_t now;      /* in Unix seconds, by the server's clock */
    uint64_t renew_ns; /* when the lease should be written again */
    bool has_lease;
    bool has_worked;
    bool is_cut_short;
};

static void turn_free(struct turn *turn)
{
    kt_query_free(&turn->query);
}

static uint64_t in_seconds(uint64_t seconds)
{
    return kt_clock_ns(CLOCK_MONOTONIC) + seconds * KT_NS_PER_SECOND;
}

int kt_clickhouse_create_tables(struct kt_http *http, struct kt_error *err)
{
    for (const char *start = kt_clickhouse_tables; (start = strstr(start, "CREATE TABLE"));) {
        const struct kt_request request = {.body = {(void *)start, strcspn(start, ";")}};
        KT_CLEANUP(kt_reply_free) struct kt_reply reply;
        if (kt_http_post(http, &request, &reply, err))
            return kt_fail_within(err, "cannot create the tables");
        start += request.body.size;
    }
    return 0;
}

/* Sets `*engine` to a table's engine with its clauses, or to "" if there is no such table. */
static int read_engine(struct kt_query *query, const char *database, const char *table,
                       const char **engine, struct kt_error *err)
{
    fprintf(query->sql, "SELECT engine_full FROM system.tables WHERE database = %s AND name = '%s'",
            database, table);
    if (kt_query_run(query, NULL, err))
        return -1;
    *engine = kt_query_more(query) ? kt_query_string(query) : "";
    return kt_query_check(query, err);
}

/* An older release's server lacks the roll-ups. A cluster's tables are its operator's to make. */
static int add_missing_table(struct kt_query *query, struct kt_error *err)
{
    const char *rollups, *samples;

    if (read_engine(query, "currentDatabase()", "ktally_rollups_v1", &rollups, err))
        return -1;
    if (*rollups)
        return 0;
    if (read_engine(query, "currentDatabase()", "ktally_samples_v1", &samples, err))
        return -1;
    if (!kt_starts_with(samples, "ReplacingMergeTree"))
        return kt_fail(err, "the cluster lacks ktally_rollups_v1; run tables.sql and cluster.sql "
                            "again on every node");
    return kt_clickhouse_create_tables(query->http, err);
}

/* A day's rows go together, once its last moment is old enough, so no sample outlives its stack. */
static int set_ttl(struct kt_query *query, const char *table, uint32_t days, struct kt_error *err)
{
    char clause[80] = " TTL ";
    const char *engine;

    if (read_engine(query, "currentDatabase()", table, &engine, err))
        return -1;
    const bool is_sharded = kt_starts_with(engine, "Distributed");
    if (is_sharded && read_engine(query, "'ktally_shard'", table, &engine, err))
        return -1;
    if (days != KT_TTL_NONE)
        snprintf(clause, sizeof(clause), " TTL toDateTime(day, 'UTC') + toIntervalDay(%u) ",
                 days + 1);
    /* Each change makes the server read the whole table, and every agent comes here. */
    if (!*engine || (strstr(engine, clause) != NULL) == (days != KT_TTL_NONE))
        return 0;
    fprintf(query->sql, "ALTER TABLE %s%s %s%s", is_sharded ? "ktally_shard." : "", table,
            days == KT_TTL_NONE ? "REMOVE" : "MODIFY", clause);
    if (!kt_query_execute(query, err))
        return 0;
    if (kt_clickhouse_said(&query->reply, KT_CLICKHOUSE_SYNTAX_ERROR))
        return kt_fail(err, "this server is too old to have TTLs; drop old partitions instead");
    return -1;
}

static int set_ttls(struct turn *turn, struct kt_error *err)
{
    static const char *const profile_tables[] = {"ktally_samples_v1", "ktally_stacks_v1",
                                                 "ktally_frames_v1", "ktally_rollups_v1"};
    const struct kt_endpoint *endpoint = turn->pause->endpoint;

    if (endpoint->usage_ttl_days &&
        set_ttl(&turn->query, "ktally_usage_v1", endpoint->usage_ttl_days, err))
        return -1;
    for (size_t i = 0; endpoint->profile_ttl_days && i < KT_COUNT_OF(profile_tables); i++)
        if (set_ttl(&turn->query, profile_tables[i], endpoint->profile_ttl_days, err))
            return -1;
    return 0;
}

/* The same after a restart, so that the agent goes on with its lease. */
static uint32_t own_number(const struct turn *turn)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host) - 1);
    return XXH32(turn->pause->folder, strlen(turn->pause->folder), XXH32(host, strlen(host), 0));
}

/* A lease's id is its time and its writer's number. The oldest that has not run out counts. */
static int read_lease(struct turn *turn, bool *is_free, struct kt_error *err)
{
    struct kt_query *query = &turn->query;

    fprintf(query->sql,
            "SELECT toUInt64(now()), min(id) FROM ktally_rollups_v1 WHERE "
            "seconds = 0 AND id >= toUInt64(now() - %d) * 0x100000000",
            LEASE_SECONDS);
    if (kt_query_run(query, NULL, err))
        return -1;
    turn->now = kt_query_u64(query);
    const uint64_t id = kt_query_u64(query);
    *is_free = !id;
    turn->has_lease = id && (uint32_t)id == own_number(turn);
    return kt_query_check(query, err);
}

static int renew_lease(struct turn *turn, struct kt_error *err)
{
    bool is_free;

    turn->renew_ns = in_seconds(TURN_SECONDS);
    if (read_lease(turn, &is_free, err))
        return -1;
    if (!is_free && !turn->has_lease)
        return 0;
    fprintf(turn->query.sql,
            "INSERT INTO ktally_rollups_v1 (day, time, id) VALUES (%" PRIu64 ", %" PRIu64
            ", %" PRIu64 ")",
            turn->now / KT_SECONDS_PER_DAY, turn->now, turn->now << 32 | own_number(turn));
    if (kt_query_execute(&turn->query, err))
        return -1;
    return is_free ? read_lease(turn, &is_free, err) : 0;
}

static bool is_due(const struct turn *turn, const struct kt_survey *survey,
                   const struct kt_period *period)
{
    const struct kt_rollup *old = kt_survey_find(survey, period);

    return period->end + (old ? RESETTLE_SECONDS : SETTLE_SECONDS) <= turn->now &&
           (!old || old->fingerprint != period->fingerprint);
}

/* A turn gives way to a batch only after one roll-up, so that even a busy agent gets on. */
static bool must_stop(struct turn *turn)
{
    const enum kt_urgency urgency = turn->pause->urgency(turn->pause->context);

    turn->is_cut_short |= !turn->has_lease || urgency == KT_URGENCY_STOPPING ||
                          (urgency == KT_URGENCY_BATCH && turn->has_worked);
    return turn->is_cut_short;
}

/* Makes what is due between two seconds. Short periods go first, as long ones are made of them. */
static int roll_up(struct turn *turn, uint64_t start, uint64_t end, int first_level,
                   struct kt_error *err)
{
    const uint64_t since_ns = start * KT_NS_PER_SECOND, until_ns = end * KT_NS_PER_SECOND - 1;
    KT_CLEANUP(kt_survey_free) struct kt_survey survey = {0};

    if (kt_survey_rollups(&turn->query, since_ns, until_ns, &survey, err) ||
        kt_survey_slots(&turn->query, since_ns, until_ns, &survey, err))
        return -1;
    for (int level = first_level; level < KT_ROLLUP_LEVELS; level++) {
        for (size_t slot = survey.slots.count; slot--;) {
            if (!kt_survey_begins(&survey, slot, kt_rollup_lengths[level]))
                continue;
            const struct kt_period period =
                kt_survey_period(&survey, slot, kt_rollup_lengths[level]);
            if (period.start < start || !is_due(turn, &survey, &period))
                continue;
            if (kt_clock_ns(CLOCK_MONOTONIC) >= turn->renew_ns && renew_lease(turn, err))
                return -1;
            if (must_stop(turn))
                return 0;
            if (kt_rollup_make(&turn->query, &survey, &period, err))
                return -1;
            turn->has_worked = true;
        }
    }
    return 0;
}

static int list_days(struct turn *turn, struct kt_error *err)
{
    struct kt_query *query = &turn->query;

    fputs("SELECT toUInt64(toUInt16(day)) FROM ktally_samples_v1 GROUP BY day ORDER BY day",
          query->sql);
    if (kt_query_run(query, NULL, err))
        return -1;
    while (kt_query_more(query)) {
        const uint64_t day = kt_query_u64(query);
        if (!kt_vec_push(&turn->upkeep->days, day))
            return kt_fail_memory(err);
    }
    turn->upkeep->sweep_due_ns = in_seconds(SWEEP_SECONDS);
    return kt_query_check(query, err);
}

static int make_rollups(struct turn *turn, struct kt_error *err)
{
    struct kt_upkeep *upkeep = turn->upkeep;

    if (renew_lease(turn, err))
        return -1;
    if (!turn->has_lease)
        return 0;
    const uint64_t recent = turn->now - RECENT_SECONDS;
    if (roll_up(turn, recent - recent % 3600, turn->now, 0, err))
        return -1;
    if (!upkeep->days.count && kt_clock_ns(CLOCK_MONOTONIC) >= upkeep->sweep_due_ns &&
        !must_stop(turn) && list_days(turn, err))
        return -1;
    while (upkeep->days.count && !must_stop(turn)) {
        const uint64_t start = upkeep->days.items[upkeep->days.count - 1] * KT_SECONDS_PER_DAY;
        const int result = roll_up(turn, start, start + KT_SECONDS_PER_DAY, 1, err);
        /* A day that fails waits for the next sweep, so that it holds back no other. */
        upkeep->days.count -= !turn->is_cut_short;
        if (result)
            return -1;
        turn->has_worked = true;
    }
    return 0;
}

/* Each kind of failure is told once. A query that the agent's end cut off is no news. */
static void tell(const struct turn *turn, bool *told, const char *effect,
                 const struct kt_error *err)
{
    if (!*told && turn->pause->urgency(turn->pause->context) != KT_URGENCY_STOPPING)
        kt_notice(turn->pause->notices, "%s: %s", effect, err->message);
    *told = true;
}

void kt_upkeep_run(struct kt_upkeep *upkeep, struct kt_http *http, const struct kt_pause *pause)
{
    KT_CLEANUP(turn_free) struct turn turn = {upkeep, .pause = pause};
    struct kt_error err, ttl_err;

    if (kt_clock_ns(CLOCK_MONOTONIC) < upkeep->due_ns || kt_query_borrow(&turn.query, http, &err))
        return;
    upkeep->has_table = upkeep->has_table || !add_missing_table(&turn.query, &err);
    if (!upkeep->has_ttls && set_ttls(&turn, &ttl_err))
        tell(&turn, &upkeep->told_of_ttls, "cannot set ClickHouse's TTLs", &ttl_err);
    else
        upkeep->has_ttls = upkeep->has_table;
    if (!upkeep->has_table || make_rollups(&turn, &err)) {
        tell(&turn, &upkeep->told_of_rollups, "cannot make the roll-ups that speed up queries",
             &err);
        upkeep->has_table = false;
        upkeep->due_ns = in_seconds(RETRY_SECONDS);
    } else if (!turn.has_lease) {
        upkeep->due_ns = in_seconds(LEASE_SECONDS + arc4random_uniform(RETRY_SECONDS));
    } else if (!turn.is_cut_short) {
        upkeep->due_ns = in_seconds(TURN_SECONDS);
    }
}

void kt_upkeep_free(struct kt_upkeep *upkeep)
{
    kt_vec_free(&upkeep->days);
}
