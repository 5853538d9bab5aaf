#include "fleet/history/query.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"
#include "fleet/labels.h"
#include "fleet/sinks/clickhouse.h"
#include "fleet/sinks/sink.h"

static int start_text(struct kt_query *query, struct kt_error *err)
{
    kt_buffer_free(&query->text);
    const int result = kt_buffer_open(&query->text, err);
    query->sql = query->text.out;
    return result;
}

int kt_query_open(struct kt_query *query, const char *url, struct kt_error *err)
{
    if (kt_http_open(&kt_clickhouse_sink, &(struct kt_endpoint){.url = url}, &query->http, err))
        return -1;
    return start_text(query, err);
}

void kt_query_free(struct kt_query *query)
{
    kt_http_free(query->http);
    kt_buffer_free(&query->text);
    kt_reply_free(&query->reply);
    kt_intern_free(&query->strings);
}

/* Only letters and digits stand for themselves, so no text can end the literal. */
static void put_literal(FILE *sql, const char *text, const char *ending)
{
    fputc('\'', sql);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        fprintf(sql, *at < 0x80 && isalnum(*at) ? "%c" : "\\x%02x", *at);
    fprintf(sql, "%s'", ending);
}

void kt_query_label(struct kt_query *query, const char *key)
{
    if (!strcmp(key, "host") || !strcmp(key, "cgroup") || !strcmp(key, "comm")) {
        fputs(key, query->sql);
        return;
    }
    fputs("label_values[indexOf(label_keys, ", query->sql);
    put_literal(query->sql, key, "");
    fputs(")]", query->sql);
}

static void put_match(struct kt_query *query, const struct kt_label *wanted)
{
    fputs(" OR ", query->sql);
    kt_query_label(query, wanted->key);
    fputs(" = ", query->sql);
    put_literal(query->sql, wanted->value, "");
    if (strcmp(wanted->key, "cgroup") != 0)
        return;
    fputs(" OR position(concat('/', cgroup), ", query->sql);
    fputs("concat('/', ", query->sql);
    put_literal(query->sql, wanted->value, *wanted->value ? "/" : "");
    fputs(")) = 1", query->sql);
}

void kt_query_where(struct kt_query *query, const struct kt_filter *filter, bool hosts_only)
{
    for (size_t i = 0; i < filter->where_count; i++) {
        const char *key = filter->where[i].key;
        size_t first = 0;
        while (strcmp(filter->where[first].key, key) != 0)
            first++;
        if (first < i || (hosts_only && kt_label_varies_on_host(key)))
            continue;
        fputs(" AND (0", query->sql);
        for (size_t j = i; j < filter->where_count; j++)
            if (!strcmp(filter->where[j].key, key))
                put_match(query, &filter->where[j]);
        fputc(')', query->sql);
    }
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
    struct kt_label parameters[5] = {{"wait_end_of_query", "1"}};
    struct kt_request request = {.parameters = parameters,
                                 .parameter_count = 1,
                                 .body = {query->text.data, query->text.size},
                                 .is_query = true};

    /* Small blocks stay in the cache once ARRAY JOIN has widened them, which halves the time. */
    if (!query->read_only)
        parameters[request.parameter_count++] = (struct kt_label){"max_block_size", "1024"};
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

static bool server_said(const struct kt_query *query, const char *code)
{
    return query->reply.status && kt_starts_with(query->reply.body.data, code);
}

static int ask(struct kt_query *query, const struct kt_bytes *ids, struct kt_error *err)
{
    int result = post(query, ids, err);

    if (result && server_said(query, KT_CLICKHOUSE_READ_ONLY)) {
        query->read_only = true;
        result = post(query, ids, err);
    }
    if (result && server_said(query, KT_CLICKHOUSE_UNKNOWN_TABLE))
        return kt_fail(err, "ClickHouse has no ktally tables in this database; start an agent with "
                            "--clickhouse, or add ?database=NAME to the URL");
    return result;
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
    if (kt_buffer_flush(&query->text, err) ||
        ask(query, &(struct kt_bytes){table, count * sizeof(*table)}, err))
        return -1;
    query->rows =
        (struct kt_cursor){.bytes = query->reply.body.data, .size = query->reply.body.size};
    return start_text(query, err);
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
