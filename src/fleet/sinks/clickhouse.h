/*
 * What ClickHouse's writer and reader share. Rows travel as RowBinary, so no name is ever parsed
 * as SQL. The tables are in packaging/clickhouse/tables.sql.
 */
#ifndef KT_FLEET_CLICKHOUSE_H
#define KT_FLEET_CLICKHOUSE_H

#include "base/text.h"
#include "fleet/sinks/http.h"

enum kt_clickhouse_code {
    KT_CLICKHOUSE_UNKNOWN_TABLE = 60,
    KT_CLICKHOUSE_SYNTAX_ERROR = 62,
    KT_CLICKHOUSE_UNKNOWN_SETTING = 115,
    KT_CLICKHOUSE_READ_ONLY = 164,
};

/* Whether the reply is the server's error with this code. */
static inline bool kt_clickhouse_said(const struct kt_reply *reply, enum kt_clickhouse_code code)
{
    return reply->status >= 400 && kt_starts_with(reply->body.data, "Code: ") &&
           strtol((const char *)reply->body.data + strlen("Code: "), NULL, 10) == code;
}

/* Without this parameter, a cluster would answer an insert before the shards had the rows. */
#define KT_CLICKHOUSE_AWAIT_SHARDS ((struct kt_label){"insert_distributed_sync", "1"})

/* A usage row has this label if memory had a price but was not measured. No user can set it. */
#define KT_CLICKHOUSE_MEMORY_UNBILLED "__memory_unbilled"

/*
 * A usage row's `events` and `counts` also hold figures such as its unused requests, so that a new
 * figure changes no table. Their names begin with __, and a count is the bits of a double. This is
 * the SQL for one; it is 0 in a row that lacks it.
 */
#define KT_CLICKHOUSE_FIGURE(name)                                                                 \
    "reinterpretAsFloat64(reinterpretAsString(counts[indexOf(events, '__" name "')]))"

#define KT_SECONDS_PER_DAY 86400

#endif
