# Small programs that put the table compiler and the namer in reach of scripts and their oracles.

TEST_TOOLS := $(patsubst tests/tools/%.c,$(BUILD)/tools/%,$(wildcard tests/tools/*.c))

workloads: $(TEST_TOOLS)

$(BUILD)/tools/%: $(BUILD)/obj/tests/tools/%.o $(BUILD)/libktally-internal.a
	@mkdir -p $(@D)
	$(CC) $(KT_CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIB_LIBS)

# A small program with a known build id, for tests and fuzzers to damage.
workloads: $(BUILD)/tools/named_program

$(BUILD)/tools/named_program: tests/inputs/symbols/program.c
	@mkdir -p $(@D)
	$(CC) -O2 -g -ffile-prefix-map=$(CURDIR)=. -fPIE -pie -Wl,--build-id=0x6b74616c6c792121,-z,noseparate-code,-z,norelro -o $@ $<

# The fuzzers of ELF input start from it, so that no binary is kept in the tree.
ELF_FUZZERS := unwind_table module
$(ELF_FUZZERS:%=fuzz-%): $(BUILD)/fuzz/elf-seeds/plain
$(ELF_FUZZERS:%=fuzz-%): FUZZ_SEEDS += $(BUILD)/fuzz/elf-seeds

$(BUILD)/fuzz/elf-seeds/plain: $(BUILD)/tools/named_program tests/inputs/symbols/arm64.s tests/inputs/symbols/rules.s
	@mkdir -p $(@D)
	$(CLANG) --target=aarch64-linux-gnu -nostdlib -shared -fuse-ld=lld -o $(@D)/arm64 tests/inputs/symbols/arm64.s
	$(CLANG) --target=x86_64-linux-gnu -nostdlib -static -fuse-ld=lld -o $(@D)/rules tests/inputs/symbols/rules.s
	cp $< $@
