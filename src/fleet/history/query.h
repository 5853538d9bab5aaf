/* Writing a filter's labels into a ClickHouse query, and reading ids from its answer. */
#ifndef KT_FLEET_QUERY_H
#define KT_FLEET_QUERY_H

#include "fleet/sinks/clickhouse_query.h"
#include "profile/merge.h"

/* Writes the expression for a label's value, which is '' where a row lacks it. */
void kt_query_label(struct kt_query *query, const char *key);

/* Writes " AND ..." for each of the filter's keys; with `hosts_only`, for those of whole hosts. */
void kt_query_where(struct kt_query *query, const struct kt_filter *filter, bool hosts_only);

/* Reads one of the server's ids, and finds its number in `ids`. False if it has none. */
bool kt_query_known_id(struct kt_query *query, const struct kt_intern *ids, uint32_t *dense);

#endif
