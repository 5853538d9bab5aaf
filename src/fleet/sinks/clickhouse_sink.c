/* Inserts a batch's rows into ClickHouse, and creates the tables when they are missing. */
#include "base/embed.h"
#include "base/gzip.h"
#include "base/text.h"
#include "fleet/sinks/clickhouse.h"
#include "fleet/sinks/clickhouse_rows.h"

KT_EMBED(kt_clickhouse_tables, "packaging/clickhouse/tables.sql");

static enum kt_outcome create_tables(struct kt_http *http, struct kt_error *err)
{
    for (const char *start = kt_clickhouse_tables; (start = strstr(start, "CREATE TABLE"));) {
        const struct kt_request request = {.body = {(void *)start, strcspn(start, ";")}};
        KT_CLEANUP(kt_reply_free) struct kt_reply reply;
        if (kt_http_post(http, &request, &reply, err)) {
            kt_error_prefix(err, "cannot create the tables");
            return KT_TRY_AGAIN;
        }
        start += request.body.size;
    }
    return KT_DONE;
}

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
    /* Without the second, a cluster would answer before the shards had the rows. */
    const struct kt_label parameters[] = {{"query", kt_clickhouse_inserts[table]},
                                          {"insert_distributed_sync", "1"}};
    KT_CLEANUP(kt_bytes_free) struct kt_bytes packed = {0};

    if (kt_gzip(&(struct kt_bytes){rows->data, rows->size}, &packed, err))
        return kt_local_failure(err);
    const struct kt_request request = {.parameters = parameters,
                                       .parameter_count = KT_COUNT_OF(parameters),
                                       .header = "Content-Encoding: gzip",
                                       .body = packed};
    KT_CLEANUP(kt_reply_free) struct kt_reply reply;
    const enum kt_outcome outcome = kt_http_post(http, &request, &reply, err);

    *table_missing =
        reply.status == 404 && kt_starts_with(reply.body.data, KT_CLICKHOUSE_UNKNOWN_TABLE);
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

static void forget(void *known)
{
    kt_map_free(known, NULL);
}

static enum kt_outcome send_batch(void *known, struct kt_http *http, const struct kt_batch *batch,
                                  struct kt_error *err)
{
    bool missing = false;
    const enum kt_outcome outcome = send_once(known, http, batch, &missing, err);

    if (!missing)
        return outcome;
    return create_tables(http, err) ? KT_TRY_AGAIN : send_once(known, http, batch, &missing, err);
}

const struct kt_sink kt_clickhouse_sink = {
    .url = {"clickhouse", "Insert stacks and usage into ClickHouse, over HTTP"},
    .auth_file = {"clickhouse-auth-file", "Holds USER:PASSWORD; or set KTALLY_CLICKHOUSE_AUTH"},
    .title = "ClickHouse",
    .auth_variable = "KTALLY_CLICKHOUSE_AUTH",
    .auth_file_variable = "KTALLY_CLICKHOUSE_AUTH_FILE",
    .takes_usage = true,
    .max_batch = SIZE_MAX,
    .state_size = sizeof(struct kt_map),
    .send = send_batch,
    .release = forget,
};
