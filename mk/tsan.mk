# `make test-tsan` runs the commands that have threads under ThreadSanitizer.

CI_GOALS += test-tsan
# gcc warns that it cannot follow fences. Ours order memory against the kernel, not other threads.
TSAN := -O1 -fsanitize=thread -Wno-error

.PHONY: test-tsan
test-tsan: $(BUILD)/tsan/ktally workloads
	@$(BATS) tests/tsan

# The plain object is remade whenever a header or an embedded file changes, so it stands for them.
$(BUILD)/tsan/%.o: %.c $(BUILD)/obj/%.o
	@mkdir -p $(@D)
	$(CC) $(KT_CPPFLAGS) $(KT_CFLAGS) $(TSAN) -c -o $@ $<

$(BUILD)/tsan/ktally: $(patsubst $(BUILD)/obj/%,$(BUILD)/tsan/%,$(CLI_OBJECTS) $(LIB_OBJECTS))
	$(CC) $(KT_CFLAGS) $(TSAN) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(CLI_LIBS) $(LIB_LIBS)
