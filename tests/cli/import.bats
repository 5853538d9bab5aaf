#!/usr/bin/env bats
# ktally import, against a model.

load common
load import

@test "files in the layouts of rocprofv3's releases give the totals computed independently" {
    local data=$ROOT/tests/inputs/rocm
    model real "$data/host_trap.csv"
    [ "$(total gpu-samples)" -eq 5 ]
    gives gpu-samples rocprof "$data/host_trap.csv"
    gives active-lanes rocprof "$data/host_trap.csv" --value active-lanes
    model real "$data/stochastic.csv"
    gives_every_value rocprof "$data/stochastic.csv"
    model real "$data/stochastic.csv" "$data/kernel_trace.csv"
    [ "$(total stalled 'saxpy(')" -eq 2 ]
    gives_every_value rocprof "$data/stochastic.csv" --kernel-trace "$data/kernel_trace.csv"
}

@test "seeded packet streams match the model under both doorbell conventions" {
    for shift in 3 0; do
        model packets "1$shift" "$shift"
        gives_every_value rocr packets.bin --doorbell-shift "$shift"
        gives place rocr - --doorbell-shift "$shift" --gfx 9 --by chiplet,shader_engine,cu <packets.bin
        grep -q "$(total gpu-samples '[unmatched]') of them unmatched; left out $(cat invalid) invalid" said
    done
    run -0 ktally import rocr packets.bin -o wrong.folded
    [[ $output == *"try --doorbell-shift 0"* ]]
    ktally import rocr packets.bin --gfx 950 --value issued -o ahead.folded
    grep -q ';0x7f0012345670 ' ahead.folded
}

@test "CSV with each kind of trace, and JSON, match the model" {
    model rocprof 1
    gives_every_value rocprof samples.csv --kernel-trace trace.csv
    gives gpu-samples rocprof - --kernel-trace oldest.csv <samples.csv
    gives_every_value rocprof results.json
    gives place rocprof results.json --by workgroup
}

@test "report gives the ratios of each kernel, also after a merge with a CPU profile" {
    model rocprof 2
    ktally import rocprof samples.csv --kernel-trace trace.csv -o gpu.pb.gz -o gpu.html
    grep -q issue_rate gpu.html
    ktally report gpu.pb.gz >table
    grep -q 'issue_rate.*stall_share.*lane_utilisation' table
    ktally report gpu.pb.gz --format json --ratio issued/gpu-samples >rows
    near "$(jq 'select(.function | startswith("copy(")).ratio' rows)" \
        "$(total issued 'copy(') / $(total gpu-samples 'copy(')" 0.01

    echo 'main;work 5' >cpu.folded
    ktally report cpu.folded gpu.pb.gz -o both.pb.gz
    ktally report both.pb.gz --value samples -o - | diff - cpu.folded
    ktally report both.pb.gz --value gpu-samples -o - | LC_ALL=C sort | diff - gpu-samples.expected
}

@test "host traps beside snapshots do not lower the issue rate" {
    model packets 4 3
    ktally import rocr packets.bin -o gpu.pb.gz
    ktally report gpu.pb.gz --format json >rows
    local issued stalled
    issued=$(total issued 'device 7;') stalled=$(total stalled 'device 7;')
    near "$(jq 'select(.function == "device 7").issue_rate' rows)" \
        "100 * $issued / ($issued + $stalled)" 0.1
}

# gpu_run NAME ISSUED STALLED [OPTION...]: NAME.pb.gz has that many samples of the instruction NAME.
gpu_run() {
    awk -v name="$1" -v issued="$2" -v stalled="$3" 'BEGIN {
        print "Exec_Mask,Instruction,Instruction_Comment,Wave_Issued_Instruction"
        for (i = 0; i < issued + stalled; i++) print 3 "," name ",k:1," (i < issued)
    }' | ktally import rocprof - -o "$1.pb.gz" "${@:4}"
}

# json_process INTERVAL UNIT: a process of rocprofv3's JSON, with one sample.
json_process() {
    jq -n --argjson interval "$1" --arg unit "$2" '{
        metadata: {pid: 1, config: {pc_sampling_interval: $interval, pc_sampling_unit: $unit}},
        strings: {pc_sample_instructions: ["json"]},
        buffer_records: {pc_sample_host_trap: [{inst_index: 0, record: {exec_mask: 1}}]}}'
}

json_run() {
    jq -s '{"rocprofiler-sdk-tool": .}' | ktally import rocprof - "$@"
}

@test "runs at different intervals are weighed by them, in any order and when merged again" {
    gpu_run fine 40 0 --interval 1024cycles
    gpu_run coarse 0 10 --interval 4096cycles
    gpu_run finest 8 0 --interval 512cycles
    for order in "fine coarse" "coarse fine"; do
        read -r first second <<<"$order"
        ktally report "$first.pb.gz" "$second.pb.gz" -o both.pb.gz
        [ "$(ktally report both.pb.gz -o -)" = $'k:1;coarse 40\nk:1;fine 40' ]
        [ "$(ktally report both.pb.gz --value samples -o -)" = $'k:1;coarse 10\nk:1;fine 40' ]
        [ "$(ktally report both.pb.gz --value active-lanes -o -)" = $'k:1;coarse 80\nk:1;fine 80' ]
        ktally report both.pb.gz --format json >rows
        near "$(jq 'select(.function == "k:1").issue_rate' rows)" 50 0.01
        [ "$(ktally report both.pb.gz finest.pb.gz -o -)" = $'k:1;coarse 80\nk:1;fine 80\nk:1;finest 8' ]
    done
    [ "$(ktally report fine.pb.gz fine.pb.gz -o -)" = 'k:1;fine 80' ]
    ktally report fine.pb.gz --diff coarse.pb.gz --format json >rows
    [ "$(jq 'select(.function == "k:1") | [.total_before, .total_after]' rows | plain_numbers)" = '[40,40]' ]
}

@test "samples that count several times make a ratio no surer" {
    gpu_run fine 1 0 --interval 1cycles
    gpu_run coarse 20 180 --interval 64cycles
    bounds() {
        ktally report "$@" --ratio issued/snapshots --format json |
            jq -c 'select(.function == "coarse") | [.ratio_low, .ratio_high] | map(. * 1000 | round)'
    }
    alone=$(bounds coarse.pb.gz)
    [ "$(bounds coarse.pb.gz fine.pb.gz)" = "$alone" ]
}

@test "JSON gives its own interval, and may give only one" {
    gpu_run csv 1 0 --interval 100us
    json_process 500 time | json_run -o json.pb.gz
    [ "$(ktally report csv.pb.gz json.pb.gz -o -)" = $'json 5\nk:1;csv 1' ]

    run -1 json_run -o - --interval 100us < <(json_process 500 time)
    [[ $output == *"interval is given as both 100us and 500us"* ]]
    run -1 json_run -o - < <(json_process 500 time && json_process 500 cycles)
    [[ $output == *"interval is given as both 500us and 500cycles"* ]]
    run -1 json_run -o - < <(json_process 1 none && json_process 500 time)
    [[ $output == *"only some processes give their sampling interval"* ]]
}

@test "runs that cannot be weighed against each other are neither merged nor compared" {
    gpu_run unknown 1 1
    gpu_run cycles 1 1 --interval 1024cycles
    gpu_run timed 1 1 --interval 512us
    for sources in "unknown.pb.gz unknown.pb.gz" "cycles.pb.gz unknown.pb.gz" "unknown.pb.gz --diff cycles.pb.gz"; do
        read -ra words <<<"$sources"
        run -1 ktally report "${words[@]}"
        [[ $output == *"interval of a GPU run is not known"*"--interval"* ]]
    done
    run -1 ktally report cycles.pb.gz timed.pb.gz
    [[ $output == *"cannot merge 'timed.pb.gz'"*"every 1024cycles and every 512us"* ]]
    [ "$(ktally report unknown.pb.gz cycles.pb.gz --focus cycles -o -)" = 'k:1;cycles 2' ]
}

@test "a fault names its place and leaves the old output alone" {
    model packets 1 3
    echo old >out.folded
    head -c 100 packets.bin >short.bin
    run -1 ktally import rocr short.bin -o out.folded
    [[ $output == *"short.bin: byte 64: the stream is cut off"* ]]
    [ "$(cat out.folded)" = old ]
}

@test "a device keeps its name in a trace that a spreadsheet gave decimals" {
    printf 'Agent_Id,Dispatch_Id,Kernel_Name\n2.0,1.0,add\n' >trace.csv
    printf 'Exec_Mask,Dispatch_Id,Instruction\n1,1,s_endpgm\n' >samples.csv
    [ "$(ktally import rocprof samples.csv --kernel-trace trace.csv -o -)" = 'Agent 2;add;s_endpgm 1' ]
}

@test "wrong usage" {
    run -2 ktally import nvprof file
    run -2 ktally import rocr
    run -2 ktally import rocr /dev/null --gfx 11
    run -2 ktally import rocr /dev/null --doorbell-shift 2
    run -2 ktally import rocr /dev/null --by comm
    run -2 ktally import rocr /dev/null --interval 1024
    run -2 ktally import rocr /dev/null --interval 0us
    run -0 ktally import --help
    [[ $output == *chiplet* && $output != *cgroup* ]]
    run -2 ktally import rocprof /dev/null --doorbell-shift 0
}
