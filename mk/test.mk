# `make test`: cmocka programs under ASan and UBSan, then the command through bats.

SANITIZE := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
ASAN_OBJECTS := $(patsubst %.c,$(BUILD)/asan/%.o,\
	$(LIB_SOURCES) $(PROTO_SOURCES) $(wildcard src/fleet/*.c src/fleet/*/*.c) $(UNIT_SUPPORT))
WORKLOADS := $(patsubst tests/workloads/%.c,$(BUILD)/workloads/%,$(wildcard tests/workloads/*.c))
WORKLOAD_CFLAGS = -O2 -g -fno-optimize-sibling-calls

.PHONY: test test-unit test-cli workloads
test: test-cli
test-cli: | test-unit

test-unit: $(UNIT_TESTS) $(BUILD)/ktally workloads
	@set -e; for program in $(UNIT_TESTS); do KT_BUILD=$(abspath $(BUILD)) $$program; done

test-cli: $(BUILD)/ktally workloads
	KT_BUILD=$(abspath $(BUILD)) bats --timing --print-output-on-failure tests/cli

workloads: $(WORKLOADS)

$(BUILD)/asan/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(KT_CPPFLAGS) $(KT_CFLAGS) $(SANITIZE) -MD -MP -c -o $@ $<

$(BUILD)/asan/libktally.a: $(ASAN_OBJECTS)
	$(RM) $@
	$(AR) rcsT $@ $^

$(BUILD)/tests/%: $(BUILD)/asan/tests/unit/%.o $(BUILD)/asan/libktally.a
	@mkdir -p $(@D)
	$(CC) $(KT_CFLAGS) $(SANITIZE) $(LDFLAGS) -o $@ $^ -Wl,--as-needed -lcmocka $(CLI_LIBS) $(LIB_LIBS)

$(BUILD)/workloads/%: tests/workloads/%.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -pthread $(WARNINGS) $(WORKLOAD_CFLAGS) $(LDFLAGS) -o $@ $< $(WORKLOAD_LIBS)
