# Builds build/ktally and libktally. Tests, benchmarks and packaging are in mk/.

VERSION := 0.2.0
BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
PKG_CONFIG ?= pkg-config
ARCH ?= $(shell uname -m)
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wwrite-strings $(if $(WERROR),-Werror)
KT_CPPFLAGS = -D_GNU_SOURCE -DKT_VERSION='"$(VERSION)"' -Iinclude -Isrc -Ibpf/shared \
	-isystem $(BUILD)/gen $(CPPFLAGS)
KT_CFLAGS = -std=c11 -pthread -fPIC -fvisibility=hidden $(WARNINGS) $(CFLAGS)
BPF_CFLAGS = -target bpf -mcpu=v3 -O2 -g -Wall $(if $(WERROR),-Werror) -Ibpf -Ibpf/shared -Ivmlinux \
	-D__TARGET_ARCH_$(if $(filter aarch64,$(ARCH)),arm64,x86) $(BPF_CPPFLAGS)

LIB_LIBS := -lbpf -ldw -lelf -liberty -lpfm -lprotobuf-c -ljansson -lcsv -linih -llzma -lxxhash \
	-ldeflate -lzstd -lZydis -lz -lm
# The network and the terminal are the command's business, never the library's.
CLI_LIBS := -lcurl -lmicrohttpd -lncursesw -lresolv

CLI_SOURCES := $(wildcard src/cli/*.c src/cli/*/*.c src/fleet/*.c src/fleet/*/*.c)
READER_SOURCES := $(wildcard src/collect/reader/*.c)
LIB_SOURCES := $(filter-out $(CLI_SOURCES) $(READER_SOURCES),$(wildcard src/*/*.c src/*/*/*.c))
PROTOS := $(wildcard src/*/*.proto)
PROTO_SOURCES := $(patsubst %.proto,$(BUILD)/gen/%.pb-c.c,$(notdir $(PROTOS)))
BPF_OBJECTS := $(patsubst bpf/%.c,$(BUILD)/bpf/%.o,$(wildcard bpf/*.bpf.c))
SKELETONS := $(BPF_OBJECTS:$(BUILD)/bpf/%.bpf.o=$(BUILD)/gen/%.skel.h)
GENERATED := $(SKELETONS) $(PROTO_SOURCES)
LIB_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(LIB_SOURCES) $(PROTO_SOURCES))
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/obj/%.o)

# A build that differs from REUSED_BUILD only in its BPF takes from it each object with no skeleton.
ifdef REUSED_BUILD
REUSED := $(patsubst $(REUSED_BUILD)/%.d,%.o,$(shell grep -rL --include='*.d' '\.skel\.h' $(REUSED_BUILD)/obj))
reuse = $(foreach object,$(1:$(BUILD)/%=%),$(if $(filter $(object),$(REUSED)),$(REUSED_BUILD),$(BUILD))/$(object))
LIB_OBJECTS := $(call reuse,$(LIB_OBJECTS))
CLI_OBJECTS := $(call reuse,$(CLI_OBJECTS))
endif

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:
all: $(BUILD)/ktally

$(BUILD)/ktally: $(CLI_OBJECTS) $(BUILD)/libktally-internal.a
	$(CC) $(KT_CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(CLI_LIBS) $(LIB_LIBS)

$(BUILD)/libktally-internal.a: $(LIB_OBJECTS)
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/obj/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(KT_CPPFLAGS) $(KT_CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) -MMD -MP -MT $@ -c -o $(@:.o=.full.o) $<
	$(BPFTOOL) gen object $@ $(@:.o=.full.o)

$(BUILD)/gen/%.skel.h: $(BUILD)/bpf/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name $*_bpf > $@

vpath %.proto $(sort $(dir $(PROTOS)))
$(BUILD)/gen/%.pb-c.c: %.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

clean:
	$(RM) -r $(BUILD)

include $(sort $(wildcard mk/*.mk))
-include $(shell find $(addprefix $(BUILD)/,obj bpf asan fuzz) -name '*.d' 2>/dev/null)
