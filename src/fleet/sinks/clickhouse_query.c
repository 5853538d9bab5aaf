#include "fleet/sinks/clickhouse_query.h"

#include <inttypes.h>

#include "fleet/sinks/clickhouse.h"
#include "fleet/sinks/sink.h"

static int start_text(struct kt_query *query, struct kt_error *err)
{
    const int result = kt_buffer_open(&query->text, err);

    query->sql = query->text.out;
    return result;
}

int kt_query_open(struct kt_query *query, const char *url, struct kt_error *err)
{
    if (kt_http_open(&kt_clickhouse_sink, &(struct kt_endpoint){.url = url}, &query->http, err))
        return -1;
    query->owns_http = true;
    return start_text(query, err);
}

int kt_query_borrow(struct kt_query *query, struct kt_http *http, struct kt_error *err)
{
    query->http = http;
    return start_text(query, err);
}

void kt_query_free(struct kt_query *query)
{
    if (query->owns_http)
        kt_http_free(query->http);
    kt_buffer_free(&query->text);
    kt_reply_free(&query->reply);
    kt_intern_free(&query->strings);
}

static void put_bound(FILE *sql, const char *comparison, uint64_t unix_ns)
{
    const uint64_t second = KT_MIN(unix_ns / KT_NS_PER_SECOND, INT32_MAX * 2ULL);

    fprintf(sql, " AND day %s toDate(%" PRIu64 ") AND time %s toDateTime(%" PRIu64 ")", comparison,
            second / KT_SECONDS_PER_DAY, comparison, second);
}

void kt_query_ended(struct kt_query *query, uint64_t since_unix_ns, uint64_t until_unix_ns)
{
    if (since_unix_ns)
        put_bound(query->sql, ">=", since_unix_ns);
    if (until_unix_ns)
        put_bound(query->sql, "<=", until_unix_ns);
}

static int post(struct kt_query *query, const struct kt_bytes *ids, struct kt_error *err)
{
    /* It makes the server fail with a status, rather than in the middle of an answer. */
    struct kt_label parameters[7] = {{"wait_end_of_query", "1"}};
    struct kt_request request = {.parameters = parameters,
                                 .parameter_count = 1,
                                 .body = {query->text.data, strlen(query->text.data)},
                                 .is_query = true};

    /* Small blocks stay in the cache once ARRAY JOIN has widened them, which halves the time. */
    if (!query->read_only)
        parameters[request.parameter_count++] = (struct kt_label){"max_block_size", "1024"};
    if (!query->owns_http)
        parameters[request.parameter_count++] = KT_CLICKHOUSE_AWAIT_SHARDS;
    /* With these, the server stops when a reader is interrupted. */
    if (query->owns_http && !query->read_only && !query->is_old) {
        parameters[request.parameter_count++] =
            (struct kt_label){"cancel_http_readonly_queries_on_client_close", "1"};
        parameters[request.parameter_count++] = (struct kt_label){"readonly", "2"};
    }
    if (ids->data) {
        parameters[request.parameter_count++] = (struct kt_label){"query", query->text.data};
        parameters[request.parameter_count++] = (struct kt_label){"wanted_structure", "id UInt64"};
        parameters[request.parameter_count++] = (struct kt_label){"wanted_format", "RowBinary"};
        request.form_file = "wanted";
        request.body = *ids;
    }
    kt_reply_free(&query->reply);
    return kt_http_post(query->http, &request, &query->reply, err) == KT_DONE ? 0 : -1;
}

static int ask(struct kt_query *query, const struct kt_bytes *ids, struct kt_error *err)
{
    int result = post(query, ids, err);

    if (result && kt_clickhouse_said(&query->reply, KT_CLICKHOUSE_UNKNOWN_SETTING)) {
        query->is_old = true;
        result = post(query, ids, err);
    }
    if (result && kt_clickhouse_said(&query->reply, KT_CLICKHOUSE_READ_ONLY)) {
        query->read_only = true;
        result = post(query, ids, err);
    }
    if (result && kt_clickhouse_said(&query->reply, KT_CLICKHOUSE_UNKNOWN_TABLE))
        return kt_fail(err, "ClickHouse has no ktally tables in this database; start an agent with "
                            "--clickhouse, or add ?database=NAME to the URL");
    return result;
}

/* The next query starts afresh, also after a failure. */
static int send_text(struct kt_query *query, const struct kt_bytes *ids, struct kt_error *err)
{
    fputc('\0', query->sql);
    const bool failed = kt_buffer_flush(&query->text, err) || ask(query, ids, err);

    rewind(query->sql);
    query->rows =
        (struct kt_cursor){.bytes = query->reply.body.data, .size = query->reply.body.size};
    return failed ? -1 : 0;
}

int kt_query_execute(struct kt_query *query, struct kt_error *err)
{
    return send_text(query, &(struct kt_bytes){0}, err);
}

int kt_query_run(struct kt_query *query, const struct kt_intern *ids, struct kt_error *err)
{
    const size_t count = ids ? kt_intern_count(ids) : 0;
    KT_AUTO_FREE uint64_t *table = ids ? calloc(count + 1, sizeof(*table)) : NULL;

    if (ids && !table)
        return kt_fail_memory(err);
    for (uint32_t i = 0; i < count; i++)
        memcpy(&table[i], kt_intern_bytes(ids, i), sizeof(*table));
    fputs(" FORMAT RowBinary", query->sql);
    return send_text(query, &(struct kt_bytes){table, count * sizeof(*table)}, err);
}

bool kt_query_more(const struct kt_query *query)
{
    return !query->rows.failed && kt_cursor_left(&query->rows);
}

uint64_t kt_query_u64(struct kt_query *query)
{
    return kt_cursor_unsigned(&query->rows, sizeof(uint64_t));
}

double kt_query_real(struct kt_query *query)
{
    const uint64_t bits = kt_query_u64(query);
    double number;

    memcpy(&number, &bits, sizeof(number));
    return number;
}

size_t kt_query_length(struct kt_query *query)
{
    const uint64_t length = kt_cursor_leb128(&query->rows, false);

    query->rows.failed |= length > kt_cursor_left(&query->rows);
    return query->rows.failed ? 0 : length;
}

const char *kt_query_string(struct kt_query *query)
{
    const size_t length = kt_query_length(query);
    const uint8_t *bytes = kt_cursor_take(&query->rows, length);
    uint32_t id;

    query->rows.failed |= !bytes || kt_intern_add(&query->strings, bytes, length, &id) < 0;
    return !bytes || query->rows.failed ? "" : kt_intern_bytes(&query->strings, id);
}

int kt_query_check(const struct kt_query *query, struct kt_error *err)
{
    return query->rows.failed
               ? kt_fail(err, "cannot read the server's answer; is --clickhouse its HTTP address?")
               : 0;
}
