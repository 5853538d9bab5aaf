/* A batch of intervals as rows of ClickHouse's tables, in the format RowBinary. */
#ifndef KT_FLEET_CLICKHOUSE_ROWS_H
#define KT_FLEET_CLICKHOUSE_ROWS_H

#include "base/map.h"
#include "fleet/buffer.h"
#include "fleet/sinks/sink.h"

/* In the order of sending: bills first, and no id before the row that explains it. */
enum kt_clickhouse_table {
    KT_TABLE_USAGE,
    KT_TABLE_FRAMES,
    KT_TABLE_STACKS,
    KT_TABLE_SAMPLES,
    KT_CLICKHOUSE_TABLE_COUNT,
};

/* The statement that each table's rows follow. */
extern const char *const kt_clickhouse_inserts[KT_CLICKHOUSE_TABLE_COUNT];

struct kt_clickhouse_rows {
    struct kt_buffer tables[KT_CLICKHOUSE_TABLE_COUNT];
    bool profile_is_lost; /* so the batch, which is one interval, has only usage */
    struct kt_error loss;
};

/*
 * Fills zeroed rows, which the caller frees even on failure. `known` holds the stacks and frames
 * that the server has, and gains the new ones: empty it if the rows do not arrive.
 */
int kt_clickhouse_encode(const struct kt_batch *batch, struct kt_map *known,
                         struct kt_clickhouse_rows *rows, struct kt_error *err);
void kt_clickhouse_rows_free(struct kt_clickhouse_rows *rows);

#endif
