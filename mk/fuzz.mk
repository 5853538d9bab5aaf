# `make fuzz` runs each libFuzzer target for FUZZ_SECONDS; `make fuzz-NAME` runs one.

FUZZ_SECONDS ?= 300
FUZZ_CORPUS ?= $(BUILD)/fuzz/corpus
FUZZ_FLAGS := -std=c11 -pthread -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_OBJECTS := $(patsubst %.c,$(BUILD)/fuzz/%.o,$(LIB_SOURCES) $(PROTO_SOURCES))

.PHONY: fuzz
fuzz: $(FUZZ_NAMES:%=fuzz-%)

# Seeds come from tests/fuzz/seeds/NAME and from the folders in FUZZ_SEEDS.
fuzz-%: $(BUILD)/fuzz/fuzz_%
	@mkdir -p $(FUZZ_CORPUS)/$*
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$(BUILD)/fuzz/$*- \
		$(FUZZ_OPTIONS) $(FUZZ_CORPUS)/$* $(wildcard tests/fuzz/seeds/$*) $(FUZZ_SEEDS)

# `make test-fuzz` is the short run for CI: a fixed seed, and no corpus from earlier runs.
CI_GOALS += test-fuzz
.PHONY: test-fuzz
test-fuzz:
	@$(RM) -r $(BUILD)/fuzz/brief
	@$(MAKE) --no-print-directory --keep-going --output-sync fuzz FUZZ_SECONDS=5 \
		FUZZ_CORPUS=$(BUILD)/fuzz/brief FUZZ_OPTIONS='-seed=1 -runs=20000 -verbosity=0 -print_funcs=0'

$(BUILD)/fuzz/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CLANG) $(KT_CPPFLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

$(BUILD)/fuzz/libktally.a: $(FUZZ_OBJECTS)
	$(RM) $@
	$(AR) rcsT $@ $^

$(BUILD)/fuzz/fuzz_%: $(BUILD)/fuzz/tests/fuzz/fuzz_%.o $(BUILD)/fuzz/libktally.a
	$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^ $(LIB_LIBS)
