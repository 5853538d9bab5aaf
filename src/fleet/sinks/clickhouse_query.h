/* Asking ClickHouse a question, and reading its answer. */
#ifndef KT_FLEET_CLICKHOUSE_QUERY_H
#define KT_FLEET_CLICKHOUSE_QUERY_H

#include "base/cursor.h"
#include "base/intern.h"
#include "fleet/buffer.h"
#include "fleet/sinks/http.h"

/* One connection, used for one query after another. It must stay in place while it is open. */
struct kt_query {
    struct kt_http *http;
    bool owns_http;
    bool read_only; /* the user may change no setting */
    bool is_old;    /* the server is from before 2019, and lacks a setting */
    struct kt_buffer text;
    FILE *sql; /* write the next query here */
    struct kt_reply reply;
    struct kt_cursor rows;    /* the last answer, as RowBinary */
    struct kt_intern strings; /* all that kt_query_string returned */
};

/* Fills a zeroed query, which the caller frees even on failure. */
int kt_query_open(struct kt_query *query, const char *url, struct kt_error *err);
/* The same over a connection that outlives the query. */
int kt_query_borrow(struct kt_query *query, struct kt_http *http, struct kt_error *err);
void kt_query_free(struct kt_query *query);

/* Writes " AND ..." to keep the intervals that ended between two times, to the second. */
void kt_query_ended(struct kt_query *query, uint64_t since_unix_ns, uint64_t until_unix_ns);

/* Runs what was written. `ids`, unless NULL, holds 64-bit keys and becomes the table `wanted`. */
int kt_query_run(struct kt_query *query, const struct kt_intern *ids, struct kt_error *err);

/* Runs what was written, for a statement that has no answer. */
int kt_query_execute(struct kt_query *query, struct kt_error *err);

/* Reading an answer: while kt_query_more, read one row; then kt_query_check. */
bool kt_query_more(const struct kt_query *query);
uint64_t kt_query_u64(struct kt_query *query);
double kt_query_real(struct kt_query *query);
size_t kt_query_length(struct kt_query *query);
const char *kt_query_string(struct kt_query *query);
int kt_query_check(const struct kt_query *query, struct kt_error *err);

#endif
