#!/usr/bin/env bats
# ktally list, and its encodings against perf's.

load common

TABLES=$ROOT/tests/inputs/pmu-events

agree() {
    /usr/bin/python3 "$ROOT/tests/oracles/agree_with_perf.py" "$@"
}

# Later releases changed perf's defaults for guests, and its log.
needs_perf() {
    needs_bpf
    [[ $(perf --version) == *" 6.1."* ]] || skip "needs perf 6.1"
}

@test "generic, raw and breakpoint events and modifiers encode as in perf" {
    needs_perf
    run -0 agree this <<'END'
cycles cpu-cycles instructions cache-references cache-misses branches branch-misses bus-cycles
stalled-cycles-frontend idle-cycles-backend ref-cycles cpu-clock task-clock faults cs migrations
minor-faults major-faults alignment-faults emulation-faults cgroup-switches
L1-dcache-loads L1-dcache-store-misses l1d-prefetches L1-icache-load-misses LLC-stores L2-misses
dTLB-speculative-read-miss iTLB-loads branch-load-misses node-write-access Data-TLB
r1a8 r20000038f:u
cs:u cs:k cs:h cs:uk cs:I cs:G cs:H cs:uG cs:D cs:e cycles:p cycles:ppp cs/period=9/
{cs,faults}:u {cs:k,faults}:u {cs,faults}:D {cs:G,faults:u}:k
mem:0x1000 mem:0x1000:x mem:4096/8:w mem:0x2000/2:rw:u
END
    [ "$output" -eq 55 ]
}

@test "events count in guests too, unless they say otherwise" {
    [ "$(ktally list --encode -e 'cycles,cycles:u,cycles:p,{cs,faults}:u,cs:H' | jq -cs 'map(.exclude_guest)')" = '[0,0,0,0,0,1]' ]
}

@test "PMU terms and aliases encode as in perf on AMD, hybrid and uncore trees" {
    needs_perf
    [ "$(uname -m)" = x86_64 ] || lacks_hardware "perf knows these PMUs only on x86"
    run -0 agree amd <<'END'
cpu/event=0x28f,umask=3/ cpu/event=0xc0,inv,cmask=2/k cpu/cache-misses/u cpu/r1c0/
cpu/config=0x3c,config1=5,config2=6/ cpu/umask=1,config=0x3c/ amd_df/event=0x3fff,umask=1/ msr/aperf/
END
    [ "$output" -eq 8 ]
    PERF_CPUID=GenuineIntel-6-97-2 run -0 agree hybrid <<'END'
cycles instructions:u r3c cpu_atom/event=0xc0/ cpu_core/mem-loads/ cpu_core/slots/
END
    [ "$output" -eq 6 ]
    PERF_CPUID=GenuineIntel-6-FF-0 run -0 agree server <<'END'
cpu/event=0xb7,umask=1,offcore_rsp=0x3fbc000001/ cpu/event=0x3c,any,in_tx,in_tx_cp/ mem-loads
uncore_imc/cas_count_read/ imc/event=4,thresh=2/ uncore_cha_1/umask=0xc817fe,filter_tid=3/
power/energy-pkg/
END
    [ "$output" -eq 7 ]
}

@test "events from perf's JSON encode as in perf's built-in table" {
    needs_perf
    [ "$(uname -m)" = x86_64 ] || lacks_hardware "perf knows these PMUs only on x86"
    PERF_CPUID=AuthenticAMD-25-1-1 run -0 agree amd --event-table "$TABLES" <<'END'
ex_ret_instr ic_tag_hit_miss.all_instruction_cache_accesses:u op_cache_hit_miss.op_cache_miss
l3_lookup_state.all_l3_req_typs dram_channel_data_controller_4
END
    [ "$output" -eq 5 ]
}

@test "Arm's standard events are found through the mapfile" {
    PERF_CPUID=0x00000000410fd493 ktally list --encode --event-table "$TABLES" \
        -e l1d_cache_refill,SAMPLE_POP >out
    [ "$(jq -r .config out | uniq | xargs)" = "3 16384" ]
}

@test "a tracepoint needs tracefs only when it is named" {
    needs_bpf
    unshare -m bash -ec 'mountpoint -q /sys/kernel/tracing || mount -t tracefs nodev /sys/kernel/tracing
        cat /sys/kernel/tracing/events/sched/sched_process_exec/id >id
        ktally list --encode -e "sched:sched_process_exe?" >encoded
        ktally list sched:sched_process >listed'
    [ "$(jq -r '"\(.name) \(.type) \(.config)"' encoded)" = "sched:sched_process_exec 2 $(cat id)" ]
    grep -q sched:sched_process_exit listed
}

@test "list shows events and metrics, and searches names and descriptions" {
    ktally list >all
    grep -q 'page-faults or faults  *Page faults' all
    grep -q insn_per_cycle all
    ktally list -j STORAGE >found
    [ "$(jq -r 'select(.source == "software").event' found)" = major-faults ]
    run -0 ktally list gadgets.busy --event-table "$ROOT/tests/inputs/events/perf.json"
    [[ $output == *"GADGETS.BUSY"*"Busy gadgets"* ]]
    run -0 ktally list no-such-word
    [[ $output == *"no event or metric mentions"* ]]
}

@test "options come in any order, and events keep theirs" {
    SYSFS_PATH=$PWD ktally list -e WIDGETS_ANY:PMC0 --hwc insts,1009 --encode -e duration_time \
        --event-table "$ROOT/tests/inputs/events/likwid.txt" >out
    [ "$(jq -c '[.name, .sample_period]' out | xargs)" = \
        "[WIDGETS_ANY:PMC0,0] [insts,1009] [duration_time,null]" ]
}

@test "a wrong spec is wrong usage, and a wrong table a failure" {
    run -2 ktally list --encode -e cs,cylces
    [[ $output == *"did you mean 'cycles'? (column 4 "* ]]
    run -2 ktally list --encode
    run -1 ktally list --event-table missing.json
    [[ $output == *missing.json* ]]
}
