# `make fuzz` runs each libFuzzer target for FUZZ_SECONDS; `make fuzz-NAME` runs one.

FUZZ_SECONDS ?= 300
FUZZ_FLAGS := -std=c11 -pthread -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_OBJECTS := $(patsubst %.c,$(BUILD)/fuzz/%.o,$(LIB_SOURCES) $(PROTO_SOURCES))

.PHONY: fuzz
fuzz: $(FUZZ_NAMES:%=fuzz-%)

# Seeds come from tests/fuzz/seeds/NAME and from the folders in FUZZ_SEEDS.
fuzz-%: $(BUILD)/fuzz/fuzz_%
	@mkdir -p $(BUILD)/fuzz/corpus/$*
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$(BUILD)/fuzz/$*- \
		$(BUILD)/fuzz/corpus/$* $(wildcard tests/fuzz/seeds/$*) $(FUZZ_SEEDS)

$(BUILD)/fuzz/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CLANG) $(KT_CPPFLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

$(BUILD)/fuzz/libktally.a: $(FUZZ_OBJECTS)
	$(RM) $@
	$(AR) rcsT $@ $^

$(BUILD)/fuzz/fuzz_%: $(BUILD)/fuzz/tests/fuzz/fuzz_%.o $(BUILD)/fuzz/libktally.a
	$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^ $(LIB_LIBS)
