# The sampler's workloads, linked in each of the ways that trip unwinders.

CHAINS_fp := -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer
CHAINS_static := -static -DSTATIC
CHAINS_no-pie := -fno-pie -no-pie
CHAINS_no-header := -Wl,--no-eh-frame-hdr
CHAINS_debug-frame := -fno-asynchronous-unwind-tables -fno-unwind-tables
CHAINS_lld := -fuse-ld=lld
CHAINS_mold := -fuse-ld=mold
CHAINS_2mb := -Wl,-z,max-page-size=0x200000
CHAINS_pac := -mbranch-protection=pac-ret
CHAINS_VARIANTS := fp static no-pie no-header debug-frame lld mold 2mb
PLUGIN_two := -DWORK=work_two -DROOM=904

workloads: $(CHAINS_VARIANTS:%=$(BUILD)/workloads/chains-%) \
	$(BUILD)/workloads/plugin-one.so $(BUILD)/workloads/plugin-two.so

$(BUILD)/workloads/chains-%: tests/inputs/workloads/chains.c tests/inputs/workloads/burn.h
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -pthread $(WORKLOAD_CFLAGS) $(LDFLAGS) $(CHAINS_$*) -o $@ $<

$(BUILD)/workloads/plugin-%.so: tests/inputs/plugin/plugin.c tests/inputs/workloads/burn.h
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -shared -fPIC $(WORKLOAD_CFLAGS) $(LDFLAGS) $(PLUGIN_$*) -o $@ $<

.PHONY: stress
stress: $(BUILD)/ktally workloads
	@KT_BUILD=$(abspath $(BUILD)) /usr/bin/python3 bench/stress.py $(STRESS_SCALES)
