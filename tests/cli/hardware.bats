#!/usr/bin/env bats
# Latencies, data sources, nodes and branch records. docs/hardware.md says what stands in for the CPU.

load common
load stacks
load hardware

needs_perf() {
    needs_bpf
    [[ $(perf --version) == *" 6.1."* ]] || skip "needs perf 6.1"
}

# perf picks by the real CPU's vendor. tests/vm/hardware.sh has both.
@test "--mem-latency and --branches ask the kernel for what perf does" {
    needs_perf
    pretend guest
    asks_as_perf 'record -b' -b
    if grep -q AuthenticAMD /proc/cpuinfo; then pretend zen4; else pretend sapphire; fi
    asks_as_perf 'mem record' --mem-latency
}

@test "each spelling finds the CPU's own event, with the least latency that is asked for" {
    needs_bpf
    pretend icelake
    requests ktally record -q -o out.folded --mem-latency >usual
    requests ktally record -q -o out.folded --by source | diff usual -
    requests ktally record -q -o out.folded --value weight | diff usual -
    requests ktally record -q -o out.folded --mem-latency=100 | grep 'config=0x1cd config1=100 '
    pretend zen5
    requests ktally record -q -o out.folded --mem-latency=256 | grep 'type=9060 config=0 config1=256 '
}

@test "on AMD, branch records are not asked of IBS" {
    needs_bpf
    pretend zen4
    is "$(requests ktally record -q -o out.folded -b | grep -o 'precise=.' | sort -u)" precise=0
    pretend icelake
    is "$(requests ktally record -q -o out.folded -b | grep -o 'precise=.' | sort -u)" precise=3
}

@test "a machine or an event that lacks a feature is told which, and nothing runs" {
    needs_bpf
    refused() {
        run ktally record "${@:2}" -- touch ran
        [ "$status" -ne 0 ]
        [ ! -e ran ]
        [[ $output == *"$1"* ]] || fail "$output"
    }
    refused 'need a precise memory event' -e page-faults --by source
    refused 'need a precise memory event' -e cpu-clock --value weight
    refused "'node' needs an event with an address" -e cpu-clock --by node
    refused 'add -e cycles' -e cpu-clock --branches
    refused '--mem-latency' --mem-latency=0
    refused 'at most 11 events' --by source -e "{cycles:p$(printf ',faults%.0s' {1..12})}:S"
    compgen -G '/sys/bus/event_source/devices/@(cpu|armv)*' ||
        refused 'branch records come from the hardware counters' --branches
    pretend guest
    refused "neither Intel's load latency (mem-loads) nor AMD's IBS" --mem-latency
    pretend zen4
    refused 'cannot pass over short loads' --mem-latency=200
    refused 'add -e cycles' -e ibs_op// --branches
    refused 'add -e cycles' -e cycles:pp --branches
}

@test "functions, variables and sources get their weights and mean latencies" {
    needs_bpf
    accesses_are_weighed
    ktally report out.pb.gz --by data | grep -E ' 300 \([0-9]+ to [0-9]+\) +far_table +far_loads$'
}

@test "a latency counts for each access that its sample stands for" {
    needs_bpf
    pretend zen4
    LD_PRELOAD=$WORKLOADS/fake_pmu "$WORKLOADS/ktally_stand_in" record -q -c 5 --mem-latency -o out.pb.gz -- \
        taskset -c 0 "$WORKLOADS/pmu_script" accesses
    # Others' faults on that CPU move which of the 100 are sampled, but not what each is worth.
    read -r weight latency <<<"$(rows '.function == "far_loads"' '.total, .latency' out.pb.gz \
        --where 'source=remote RAM')"
    is "$latency" 400
    holds "$weight % 2000 == 0 && $weight >= 12000 && $weight <= 36000"
}

@test "weights survive merging, conversion and comparison" {
    needs_bpf
    pretend zen4
    scripted accesses --mem-latency -o before.pb.gz
    scripted 'accesses 3' --mem-latency
    ktally report before.pb.gz out.pb.gz -o both.pb.gz
    is "$(rows '.function == "main"' '.data, .total, .latency' both.pb.gz --by data)" \
        'far_table 120000 600|near_table 2800 7'
    is "$(rows '.function == "far_loads"' '.source, .total_before, .total_after, .change_unit' \
        out.pb.gz --diff before.pb.gz --by source --sort total)" \
        'remote RAM 24000 72000 cycles|L3 snoop modified 6000 18000 cycles'
    ktally report both.pb.gz --by source -o both.folded -o both.html
    is "$(weight both.folded '^L2;.*;main;near_loads')" 1600
}

@test "weights keep their place beside a :S group, waits and a clock" {
    needs_bpf
    pretend zen4
    scripted accesses -e '{ibs_op//,faults}:S,cpu-clock/freq=99/' --off-cpu --by source
    is "$(rows '.function == "far_loads"' '.total, .latency' out.pb.gz --value weight)" '30000 300'
    near "$(rows '.function == "near_loads"' .total out.pb.gz --value faults)" 200 5
}

@test "latencies and branches in one run each come from their own event" {
    needs_bpf
    pretend zen4
    scripted accesses --mem-latency --branches
    is "$(rows '.function == "far_loads"' '.total, .latency' out.pb.gz)" '30000 300'
    pretend icelake
    scripted branches --mem-latency --branches
    is "$(rows true .taken out.pb.gz --branches -n 1)" 400
}

@test "a precise sample in the kernel has the stack of a plain one" {
    needs_bpf
    sample() { ktally record -c 1 -o "$@" -- dd if=/dev/zero of=/dev/null bs=1M count=1 status=none; }
    sample plain.folded -e minor-faults:k
    pretend zen4
    LD_PRELOAD=$WORKLOADS/fake_pmu sample precise.folded -e ibs_op//k
    # read() fills the buffer, a page at a time.
    hottest() { awk '{ print $NF, $0 }' "$1" | sort -n | tail -n 1; }
    holds "$(weight precise.folded 'read_zero.*_\[k\]') >= 250"
    is "$(hottest precise.folded)" "$(hottest plain.folded)"
    sample precise.folded -e minor-faults:kp
    is "$(hottest precise.folded)" "$(hottest plain.folded)"
}

@test "samples with no latency and no records are said to have none" {
    needs_bpf
    pretend icelake
    LD_PRELOAD=$WORKLOADS/fake_pmu ktally record -c 1 --mem-latency -b -o out.pb.gz -- \
        "$WORKLOADS/pmu_script" accesses 2>summary
    grep 'no sample had a latency' summary
    grep 'no sample had a branch record' summary
    is "$(rows '.function == "far_loads" and .data == "far_table"' '.source, .total' out.pb.gz \
        --by data,source --value cpu/mem-stores/P)" '[no source] 100'
}

@test "branches are counted by source and target, and named by function and line" {
    needs_bpf
    branches_are_counted
    ktally report out.pb.gz --branches | grep -E '^ *400 .* 100 +25.0% +chooser +pmu_script.c:1001 +target +pmu_script.c:1002$'
    is "$(rows true .from_function out.pb.gz --branches --value mispredicted -n 2)" 'target|chooser'
    is "$(rows '.taken > 400' '.comm, .taken, .mispredicted' out.pb.gz out.pb.gz --branches --by comm)" \
        'pmu_script 800 200'
    # The samples' own stacks are what they would be without branches.
    ktally report out.pb.gz -o out.folded
    conserved out.folded summary
    run ktally report out.folded --branches
    [ "$status" -ne 0 ]
    [[ $output == *'record it with --branches'* ]]
}

@test "branches that find no room are kept under [lost], and counted" {
    needs_bpf
    scripted flood --branches --no-inline
    is "$(rows true .taken out.pb.gz --branches | tr '|' '\n' | sort | uniq -c | xargs)" '6400 1'
    scripted flood --branches --max-stacks 1000 --drain 1m
    lost=$(rows '.from_function == "[lost]"' .taken out.pb.gz --branches)
    holds "$lost >= 5400"
    grep "lost branch records: maps_full $lost\$" summary
    is "$(ktally report out.pb.gz --branches --format json | jq -sc '[map(.taken), map(.mispredicted)] | map(add)')" \
        '[6400,1600]'
}

@test "a page fault's page has a node, and its physical address is not kept" {
    needs_bpf
    run ktally record -e minor-faults -c 1 --by node,data -o out.folded -o out.pb.gz -- "$WORKLOADS/pmu_script" accesses
    if [[ $(uname -r) == 6.[12].* ]]; then
        [[ $output == *'upgrade to Linux 6.3'* ]]
        return
    fi
    is "$(weight out.folded '^[0-9]+;near_table;.*;near_loads')" 200
    # A row for each page would take hundreds.
    holds "$(ktally report out.pb.gz --focus near_loads --by node,data,pid,cgroup -o - | wc -l) < 10"
    ktally record -e page-faults -c 1 --by node,data -o out.folded -- "$WORKLOADS/pmu_script" accesses 2>summary
    grep 'before its page is there' summary
    is "$(weight out.folded '^\[no page\];near_table;')" 200
}

@test "a :S group reports what it counted after the last sample" {
    needs_bpf
    # The leader never overflows.
    ktally record -e '{cpu-clock/period=100000000000/,page-faults}:S' --value page-faults -o out.folded -- \
        "$WORKLOADS/loads" phases 5000 1 2>summary
    cat summary out.folded
    near "$(weight out.folded '^\[after the last sample\]')" 5100 3

    # A task that is still on its CPU when the run ends has left no count at a switch.
    background "$WORKLOADS/loads" laps 1 >/dev/null
    spent() { awk '{ print $1 }' "/proc/$PID/schedstat"; }
    before=$(spent)
    ktally record -e '{dummy/period=1/,task-clock}:S' --value task-clock -p "$PID" -d 500ms -o out.folded
    cat out.folded
    holds "$(weight out.folded '^\[after the last sample\]') > $(($(spent) - before)) / 20"
}
