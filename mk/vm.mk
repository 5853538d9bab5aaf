# `make test-vm` runs each tests/vm/NAME.sh in the QEMU guests that it names. `make test-bpf` is the
# quick part of that: it loads and runs every BPF program, from each clang, in each of GUESTS.

GUESTS ?= native

.PHONY: guests test-vm test-bpf test-real
guests: $(BUILD)/ktally
	+KT_BUILD=$(abspath $(BUILD)) tests/vm/run --prepare

test-vm: $(BUILD)/ktally
	+KT_BUILD=$(abspath $(BUILD)) tests/vm/run

test-bpf: $(BUILD)/ktally
	+KT_BUILD=$(abspath $(BUILD)) tests/vm/run tests/vm/commands.sh \
		$(foreach guest,$(GUESTS),$(CLANG_VERSIONS:%=-g $(guest)+clang=%))

# Whole stacks of gcc and Python, here and in a Linux 7 guest. It is too slow for CI.
test-real: $(BUILD)/ktally
	+KT_BUILD=$(abspath $(BUILD)) tests/vm/run tests/vm/slow/real_programs.sh

$(BUILD)/workloads/verifier_log: WORKLOAD_CFLAGS += -shared -fPIC

# Every program of every BPF object, one a line, as verifier_log names them.
$(BUILD)/workloads/bpf_programs: $(SKELETONS) mk/vm.mk
	@mkdir -p $(@D)
	grep -H '^\s*struct bpf_program \*' $(SKELETONS) | sed -E 's|.*/([^.]*).*\*(\w{1,15}).*|\1/\2|' >$@

# $(BUILD)/clang-N/ktally has its BPF compiled by clang N. Of the rest, only the few files that hold
# a skeleton are compiled again.
THIS_CLANG = $(firstword $(subst ., ,$(shell $(CLANG) -dumpversion)))

$(BUILD)/clang-%/ktally: $(BUILD)/ktally always
	+@mkdir -p $(@D) && $(if $(filter $*,$(THIS_CLANG)),ln -sf ../ktally $@,\
		$(MAKE) --no-print-directory BUILD=$(@D) CLANG=clang-$* REUSED_BUILD=$(BUILD) $@)

.PHONY: always
