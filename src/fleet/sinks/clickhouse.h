/*
 * What ClickHouse's writer and reader share. Rows travel as RowBinary, so no name is ever parsed
 * as SQL. The tables are in packaging/clickhouse/tables.sql.
 */
#ifndef KT_FLEET_CLICKHOUSE_H
#define KT_FLEET_CLICKHOUSE_H

#include "profile/profile.h"

#define KT_CLICKHOUSE_UNKNOWN_TABLE "Code: 60"
#define KT_CLICKHOUSE_READ_ONLY "Code: 164"

/* A usage row has this label if memory had a price but was not measured. No user can set it. */
#define KT_CLICKHOUSE_MEMORY_UNBILLED "__memory_unbilled"

#define KT_SECONDS_PER_DAY 86400

#endif
