# What lets the tests of docs/hardware.md run without the hardware.

STAND_IN := $(BUILD)/stand-in
STAND_IN_SOURCES := tests/inputs/stand-in/sample/pmu_record.h tests/inputs/workloads/pmu_script.h
SAMPLER_LOADER := src/collect/sample/program

workloads: $(BUILD)/workloads/ktally_stand_in

$(BUILD)/workloads/fake_pmu: WORKLOAD_CFLAGS += -shared -fPIC

# ktally, but for one BPF header. Each part is made again whenever its real twin is.
$(STAND_IN)/sample.skel.h: $(BUILD)/bpf/sample.bpf.o $(STAND_IN_SOURCES)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) -iquote tests/inputs/stand-in -c -o $(@D)/full.o bpf/sample.bpf.c
	$(BPFTOOL) gen object $(@D)/sample.bpf.o $(@D)/full.o
	$(BPFTOOL) gen skeleton $(@D)/sample.bpf.o name sample_bpf > $@

$(STAND_IN)/program.o: $(BUILD)/obj/$(SAMPLER_LOADER).o $(STAND_IN)/sample.skel.h
	$(CC) -isystem $(STAND_IN) $(KT_CPPFLAGS) $(KT_CFLAGS) -c -o $@ $(SAMPLER_LOADER).c

$(BUILD)/workloads/ktally_stand_in: $(STAND_IN)/program.o $(CLI_OBJECTS) $(BUILD)/libktally-internal.a
	@mkdir -p $(@D)
	$(CC) $(KT_CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(CLI_LIBS) $(LIB_LIBS)
