# The agent carries its ClickHouse tables within it.

$(foreach kind,obj asan,$(BUILD)/$(kind)/src/fleet/clickhouse_sink.o): packaging/clickhouse/tables.sql
