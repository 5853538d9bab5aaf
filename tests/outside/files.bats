#!/usr/bin/env bats
# Other projects' real files, which this tree does not hold. `make test-outside` runs these, given:
#   PERF_METRICS   perf's tools/perf/pmu-events/arch, from the kernel's sources
#   ROCM_FILES     the sample CSV files of rocprofiler-sdk's manual and rocprofiler-compute's tests,
#                  under the names below

load ../cli/common
load ../cli/import

oracle() {
    /usr/bin/python3 "$ROOT/tests/oracles/metric_oracle.py" "$@"
}

@test "metrics: each of perf's loads, and agrees with Python on seeded counts" {
    [ -n "${PERF_METRICS:-}" ] || skip "needs PERF_METRICS"
    for folder in "$PERF_METRICS"/{x86/*/,common/common,arm64/arm/*}; do
        ktally list --metrics "$folder" -j >listed
        jq -se 'all(has("events"))' listed
        run -0 oracle perf "$folder" "$PERF_METRICS"/arm64/*.json
        [ "${lines[-1]}" = "$(jq -r .metric listed | sort -u | wc -l) agree" ]
    done
}

@test "perf's mapfiles lead to the events of an AMD and an Arm CPU" {
    [ -n "${PERF_METRICS:-}" ] || skip "needs PERF_METRICS"
    PERF_CPUID=AuthenticAMD-25-1-1 ktally list --metrics "$PERF_METRICS/x86" -j >picked
    ktally list --metrics "$PERF_METRICS/x86/amdzen3" -j | cmp - picked
    PERF_CPUID=0x00000000410fd493 ktally list --encode --event-table "$PERF_METRICS" \
        -e l1d_cache_refill,SAMPLE_POP >out
    [ "$(jq -r .config out | uniq | xargs)" = "3 16384" ]
}

@test "real files give the totals computed from them independently" {
    [ -n "${ROCM_FILES:-}" ] || skip "needs ROCM_FILES"
    model real "$ROCM_FILES/docs_pc_sampling_host_trap_debug.csv"
    [ "$(total gpu-samples)" -eq 21 ]
    gives gpu-samples rocprof "$ROCM_FILES/docs_pc_sampling_host_trap_debug.csv"
    gives active-lanes rocprof "$ROCM_FILES/docs_pc_sampling_host_trap_debug.csv" --value active-lanes
    model real "$ROCM_FILES/docs_pc_sampling_stochastic_debug.first12.csv"
    gives_every_value rocprof "$ROCM_FILES/docs_pc_sampling_stochastic_debug.first12.csv"
    model real "$ROCM_FILES/mi300a_pc_sampling_stochastic.csv" "$ROCM_FILES/mi300a_kernel_trace.csv"
    gives stalled rocprof "$ROCM_FILES/mi300a_pc_sampling_stochastic.csv" \
        --kernel-trace "$ROCM_FILES/mi300a_kernel_trace.csv"
}
