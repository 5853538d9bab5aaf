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
    run -0 ktally import --help
    [[ $output == *chiplet* && $output != *cgroup* ]]
    run -2 ktally import rocprof /dev/null --doorbell-shift 0
}
