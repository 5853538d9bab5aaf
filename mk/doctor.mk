# The self-test's tests preload this, to make the kernel count the wrong thing.
$(BUILD)/workloads/swap_event: WORKLOAD_CFLAGS += -shared -fPIC
