# Small programs that put the table compiler and the namer in reach of scripts and their oracles.

TEST_TOOLS := $(patsubst tests/tools/%.c,$(BUILD)/tools/%,$(wildcard tests/tools/*.c))

workloads: $(TEST_TOOLS)

$(BUILD)/tools/%: $(BUILD)/obj/tests/tools/%.o $(BUILD)/libktally-internal.a
	@mkdir -p $(@D)
	$(CC) $(KT_CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIB_LIBS)
