# The agent carries its ClickHouse tables within it.
$(foreach kind,obj asan,$(BUILD)/$(kind)/src/fleet/sinks/clickhouse_sink.o): packaging/clickhouse/tables.sql

# `make soak` runs the agent under churn for SOAK_MINUTES. It is too long for CI.
SOAK_MINUTES ?= 20

.PHONY: soak
soak: $(BUILD)/ktally workloads
	KT_BUILD=$(abspath $(BUILD)) /usr/bin/python3 tests/fleet/soak.py $(SOAK_MINUTES)
