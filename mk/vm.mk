# `make test-vm` runs each tests/vm/NAME.sh in the QEMU guests that it names.

.PHONY: test-vm
test-vm: $(BUILD)/ktally
	+KT_BUILD=$(abspath $(BUILD)) tests/vm/run

$(BUILD)/workloads/verifier_log: WORKLOAD_CFLAGS += -shared -fPIC
