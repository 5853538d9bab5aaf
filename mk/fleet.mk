# The agent carries its ClickHouse tables within it.
$(foreach kind,obj asan,$(BUILD)/$(kind)/src/fleet/sinks/clickhouse_upkeep.o): packaging/clickhouse/tables.sql

# `make soak` runs the agent under churn for SOAK_MINUTES. It is too long for CI.
SOAK_MINUTES ?= 20

.PHONY: soak
soak: $(BUILD)/ktally workloads
	KT_BUILD=$(abspath $(BUILD)) /usr/bin/python3 bench/soak.py $(SOAK_MINUTES)

# `make test-clickhouse` runs ClickHouse's tests on a current engine, which npm brings as a library
# of 540 MiB. `make bench-fleet` measures on that engine and on Debian's.
CHDB_PACKAGE := @chdb/lib-linux-$(if $(filter x86_64,$(ARCH)),x64,arm64)-gnu@26.7.3-stable.1
CHDB := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ktally/chdb-$(lastword $(subst @, ,$(CHDB_PACKAGE)))/libchdb.so

$(CHDB):
	@mkdir -p $(@D)
	cd $(@D) && tar xzf "$$(npm pack --silent $(CHDB_PACKAGE))" package/libchdb.so
	mv $(@D)/package/libchdb.so $@ && $(RM) -r $(@D)/package $(@D)/*.tgz

.PHONY: test-clickhouse
test-clickhouse: $(BUILD)/ktally $(BUILD)/workloads/tally_steps $(CHDB)
	cd tests/fleet && KT_BUILD=$(abspath $(BUILD)) KT_CHDB=$(CHDB) \
		/usr/bin/python3 -B -W ignore -m unittest test_clickhouse test_rollups

bench bench-fleet: $(CHDB)
bench bench-fleet: export KT_BENCH_CHDB = $(CHDB)
