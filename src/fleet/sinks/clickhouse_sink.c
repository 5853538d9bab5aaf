/* Inserts a batch's rows into ClickHouse, and creates the tables when they are missing. */
#include "base/gzip.h"
#include "base/text.h"
#include "fleet/sinks/clickhouse.h"
#include "fleet/sinks/clickhouse_rows.h"
#include "fleet/sinks/clickhouse_upkeep.h"

/* What the sink remembers between batches. */
struct memory {
    struct kt_map known; /* the stacks and frames that the server has */
    struct kt_upkeep upkeep;
};

static enum kt_outcome not_clickhouse(struct kt_error *err)
{
    kt_error_set(err, false, 0, "the server at --clickhouse does not answer as ClickHouse does");
    return KT_TRY_AGAIN;
}

/* Asks a question that only a database can answer. */
static enum kt_outcome ask_sum(struct kt_http *http, struct kt_error *err)
{
    char question[] = "SELECT 9000 + 469 FORMAT TabSeparated";
    const struct kt_request request = {.body = {question, strlen(question)}};
    KT_CLEANUP(kt_reply_free) struct kt_reply reply;

    if (kt_http_post(http, &request, &reply, err) != KT_DONE)
        return KT_TRY_AGAIN;
    return strcmp(kt_trim(reply.body.data), "9469") ? not_clickhouse(err) : KT_DONE;
}

static enum kt_outcome insert(struct kt_http *http, enum kt_clickhouse_table table,
                              const struct kt_buffer *rows, bool *table_missing,
                              struct kt_error *err)
{
    const struct kt_label parameters[] = {{"query", kt_clickhouse_inserts[table]},
                                          KT_CLICKHOUSE_AWAIT_SHARDS};
    KT_CLEANUP(kt_bytes_free) struct kt_bytes packed = {0};

    if (kt_gzip(&(struct kt_bytes){rows->data, rows->size}, &packed, err))
        return kt_local_failure(err);
    const struct kt_request request = {.parameters = parameters,
                                       .parameter_count = KT_COUNT_OF(parameters),
                                       .headers = {"Content-Encoding: gzip"},
                                       .body = packed};
    KT_CLEANUP(kt_reply_free) struct kt_reply reply;
    const enum kt_outcome outcome = kt_http_post(http, &request, &reply, err);

    *table_missing = kt_clickhouse_said(&reply, KT_CLICKHOUSE_UNKNOWN_TABLE);
    if (outcome != KT_DONE)
        return outcome;
    if (*kt_trim(reply.body.data))
        return not_clickhouse(err);
    /* Any web server may answer with an empty 200, and a proxy may drop ClickHouse's headers. */
    return kt_http_reply_has_header(http, "X-ClickHouse-Server-Display-Name") ? KT_DONE
                                                                              : ask_sum(http, err);
}

static enum kt_outcome send_once(struct kt_map *known, struct kt_http *http,
                                 const struct kt_batch *batch, bool *table_missing,
                                 struct kt_error *err)
{
    KT_CLEANUP(kt_clickhouse_rows_free) struct kt_clickhouse_rows rows = {0};
    enum kt_outcome outcome = KT_DONE;

    if (kt_clickhouse_encode(batch, known, &rows, err))
        outcome = kt_local_failure(err);
    for (int table = 0; outcome == KT_DONE && table < KT_CLICKHOUSE_TABLE_COUNT; table++)
        if (rows.tables[table].size)
            outcome = insert(http, table, &rows.tables[table], table_missing, err);
    if (outcome != KT_DONE)
        kt_map_free(known, NULL);
    if (outcome != KT_DONE || !rows.profile_is_lost)
        return outcome;
    kt_error_set(err, false, 0, "only its usage was sent: %.900s", rows.loss.message);
    return KT_REFUSED;
}

static enum kt_outcome send_batch(void *state, struct kt_http *http, const struct kt_batch *batch,
                                  struct kt_error *err)
{
    struct memory *memory = state;
    bool missing = false;
    const enum kt_outcome outcome = send_once(&memory->known, http, batch, &missing, err);

    if (!missing)
        return outcome;
    if (kt_clickhouse_create_tables(http, err))
        return KT_TRY_AGAIN;
    memory->upkeep.has_ttls = false;
    return send_once(&memory->known, http, batch, &missing, err);
}

static void tend(void *state, struct kt_http *http, const struct kt_pause *pause)
{
    kt_upkeep_run(&((struct memory *)state)->upkeep, http, pause);
}

static void forget(void *state)
{
    struct memory *memory = state;

    kt_map_free(&memory->known, NULL);
    kt_upkeep_free(&memory->upkeep);
}

const struct kt_sink kt_clickhouse_sink = {
    .url = {"clickhouse", "Insert stacks and usage into ClickHouse, over HTTP"},
    .auth_file = {"clickhouse-auth-file", "Holds USER:PASSWORD; or set KTALLY_CLICKHOUSE_AUTH"},
    .title = "ClickHouse",
    .auth_variable = "KTALLY_CLICKHOUSE_AUTH",
    .auth_file_variable = "KTALLY_CLICKHOUSE_AUTH_FILE",
    .takes_usage = true,
    .max_batch = SIZE_MAX,
    .state_size = sizeof(struct memory),
    .send = send_batch,
    .tend = tend,
    .release = forget,
};
