/* What an agent does for ClickHouse between its batches: it sets TTLs and makes roll-ups. */
#ifndef KT_FLEET_CLICKHOUSE_UPKEEP_H
#define KT_FLEET_CLICKHOUSE_UPKEEP_H

#include "base/vec.h"
#include "fleet/sinks/sink.h"

/* It starts zeroed. Times are on CLOCK_MONOTONIC. */
struct kt_upkeep {
    uint64_t due_ns, sweep_due_ns;
    bool has_table, has_ttls;
    bool told_of_ttls, told_of_rollups; /* that they failed */
    KT_VEC(uint64_t) days;              /* that the sweep has still to look at, the oldest first */
};

/* Does what is due. A failure becomes a notice, and is tried again later. */
void kt_upkeep_run(struct kt_upkeep *upkeep, struct kt_http *http, const struct kt_pause *pause);
void kt_upkeep_free(struct kt_upkeep *upkeep);

/* Runs packaging/clickhouse/tables.sql, which leaves alone the tables that exist. */
int kt_clickhouse_create_tables(struct kt_http *http, struct kt_error *err);

#endif
