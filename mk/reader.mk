# The reader is the program that the sampler's children run. It is compiled into the library.

READER := $(BUILD)/reader/ktally-reader
READER_CARRIERS := $(foreach variant,obj asan tsan fuzz,$(BUILD)/$(variant)/src/collect/read/child.o)
READER_LIBRARY := $(filter $(addprefix $(BUILD)/obj/src/,base/% symbol/% unwind/% collect/runtime/% \
	collect/python/% collect/read/protocol.o),$(LIB_OBJECTS))

$(BUILD)/reader/parts.a: $(READER_LIBRARY)
	@mkdir -p $(@D)
	$(RM) $@
	$(AR) rcsT $@ $^

$(READER): $(READER_SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/reader/parts.a
	$(CC) $(KT_CFLAGS) $(LDFLAGS) -Wl,--strip-debug -o $@ $^ -Wl,--as-needed $(LIB_LIBS)

$(READER_CARRIERS): $(READER)
$(READER_CARRIERS): private KT_CPPFLAGS += -DKT_READER_PROGRAM='"$(READER)"'

# Packages and images are made from what a file says that it needs, and the reader is inside these.
$(BUILD)/ktally $(BUILD)/$(SHARED_LIBRARY): private KT_CFLAGS += \
	-Wl,--push-state,--no-as-needed -ldw -lelf -llzma -lzstd -lZydis -ldeflate -lz -Wl,--pop-state

# Tenants that hang, flood or bloat the sampler. They take too long for `make test`.
CI_GOALS += test-tenants

.PHONY: test-tenants
test-tenants: $(BUILD)/ktally $(BUILD)/workloads/tenant
	KT_BUILD=$(abspath $(BUILD)) bats --timing --print-output-on-failure tests/tenants
