# `make bench` runs every bench/bench_NAME.py in turn; `make bench-NAME` runs one.

BENCHMARKS := $(patsubst bench/bench_%.py,%,$(wildcard bench/bench_*.py))
RUN_BENCHMARK = KT_BUILD=$(abspath $(BUILD)) /usr/bin/python3 bench/bench_$(1).py

.PHONY: bench
bench: $(BUILD)/ktally workloads
	@set -e; for name in $(BENCHMARKS); do $(call RUN_BENCHMARK,$$name); done

bench-%: $(BUILD)/ktally workloads
	@$(call RUN_BENCHMARK,$*)
