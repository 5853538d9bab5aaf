# `make test`: cmocka programs under ASan and UBSan, then the command through bats.

SANITIZE := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
ASAN_OBJECTS := $(patsubst %.c,$(BUILD)/asan/%.o,\
	$(LIB_SOURCES) $(PROTO_SOURCES) $(wildcard src/fleet/*.c src/fleet/*/*.c) $(UNIT_SUPPORT))
WORKLOADS := $(patsubst tests/inputs/workloads/%.c,$(BUILD)/workloads/%,$(wildcard tests/inputs/workloads/*.c))
WORKLOAD_CFLAGS = -O2 -g -fno-optimize-sibling-calls

BATS := KT_BUILD=$(abspath $(BUILD)) bats --timing --print-output-on-failure
UNIT_RUNS := $(UNIT_TESTS:$(BUILD)/tests/test_%=unit/%)
CLI_RUNS := $(patsubst tests/%.bats,%,$(sort $(wildcard tests/cli/*.bats)))
# Test programs run side by side. A few cores are enough, as many tests want two for themselves.
TEST_JOBS ?= $(if $(filter 1,$(shell nproc)),1,2)

# The goals beside `test` that CI calls. Another mk file adds to them with +=.
CI_GOALS += demo

.PHONY: test test-unit test-cli test-outside workloads $(UNIT_RUNS) $(CLI_RUNS)
test: RUNS := $(CLI_RUNS) $(UNIT_RUNS)
test-unit: RUNS := $(UNIT_RUNS)
test-cli: RUNS := $(CLI_RUNS)
NEEDED = all workloads $(if $(filter unit/%,$(RUNS)),$(UNIT_TESTS))

# Each program runs even if another has failed. Its output comes in one piece, when it ends.
test test-unit test-cli: | $(filter-out test test-unit test-cli,$(MAKECMDGOALS))
	@$(MAKE) --no-print-directory -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) $(NEEDED)
	@MAKEFLAGS= $(MAKE) --no-print-directory -s -j$(TEST_JOBS) $(MAKEOVERRIDES) --keep-going \
		--output-sync $(RUNS)

$(UNIT_RUNS): unit/%: $(BUILD)/tests/test_% | all workloads
	@KT_BUILD=$(abspath $(BUILD)) $<

$(CLI_RUNS): | all workloads
	@echo '# $@'; $(BATS) tests/$@.bats

# Checks against other projects' files, which are not in this tree: see tests/outside.
test-outside: $(BUILD)/ktally
	@$(BATS) tests/outside

workloads: $(WORKLOADS)

$(BUILD)/asan/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(KT_CPPFLAGS) $(KT_CFLAGS) $(SANITIZE) -MD -MP -c -o $@ $<

$(BUILD)/asan/libktally.a: $(ASAN_OBJECTS)
	$(RM) $@
	$(AR) rcsT $@ $^

$(BUILD)/tests/%: $(BUILD)/asan/tests/unit/%.o $(BUILD)/asan/libktally.a
	@mkdir -p $(@D)
	$(CC) $(KT_CFLAGS) $(SANITIZE) $(LDFLAGS) -o $@ $^ -Wl,--wrap=_skip,--as-needed -lcmocka $(CLI_LIBS) $(LIB_LIBS)

$(BUILD)/workloads/%: tests/inputs/workloads/%.c $(wildcard tests/inputs/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -pthread $(WARNINGS) $(WORKLOAD_CFLAGS) $(LDFLAGS) -o $@ $< $(WORKLOAD_LIBS)

.PHONY: ci-stages
ci-stages:
	@echo test $(CI_GOALS) test-vm lint
