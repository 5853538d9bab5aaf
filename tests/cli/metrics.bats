#!/usr/bin/env bats
# Metrics from perf's and LIKWID's files, against an independent evaluation, and on live counts.

load common

PERF_METRICS=$ROOT/tests/inputs/pmu-events
GROUP_FILES=/usr/share/likwid/perfgroups

oracle() {
    /usr/bin/python3 "$ROOT/tests/oracles/metric_oracle.py" "$@"
}

@test "metrics: those in perf's format agree with Python on seeded counts" {
    run -0 oracle perf "$PERF_METRICS/x86/amdzen3"
    [ "${lines[-1]}" = "9 agree" ]
    run -0 oracle perf "$PERF_METRICS/arm64/arm/neoverse" "$PERF_METRICS"/arm64/*.json
    [ "${lines[-1]}" = "3 agree" ]
}

@test "metrics: mapfile.csv picks the CPU's folder" {
    PERF_CPUID=AuthenticAMD-25-1-1 ktally list --metrics "$PERF_METRICS/x86" -j >picked
    ktally list --metrics "$PERF_METRICS/x86/amdzen3" -j | cmp - picked
}

@test "metrics: LIKWID's groups agree with Python, but for formulas that name no counter" {
    [ -d $GROUP_FILES ] || skip "needs Debian's likwid package"
    run -2 ktally list --metrics $GROUP_FILES
    [[ $output == *"for each CPU; name yours"* ]]
    run -0 oracle likwid $GROUP_FILES/*
    holds "${lines[-1]% agree} > 5000"
    sed -E '$d; s/: n\/a: .*: (.*) is not a counter of the EVENTSET$/ \1/' <<<"$output" >faults
    expected=("ivybridgeEP/UNCORECLOCK 'IBOX0'" "phi/VECTOR2 'VPU_STALL_REG'" "power8/CPISTACK1 'PM5'")
    if [ -d $GROUP_FILES/SRF ]; then # LIKWID 5.4
        expected+=("SRF/MEM_DP 'PMC3'" zen{3/L3,4/L2,4/L3,4c/L2,4c/L3}"CACHE 'FIXC1'")
    else
        expected+=(zen3/L{2,3}"CACHE 'FIXC1'")
    fi
    diff <(printf '%s\n' "${expected[@]}" | sort) <(sort -u faults)
}

@test "metrics: a LIKWID group reads the same however it was saved" {
    printf '4000,,instructions:u,1,100.00,,\n8000,,cycles:u,1,100.00,,\n' >saved
    printf '2000000000,ns,duration_time,1,100.00,,\n' >>saved
    mkdir other
    { printf '\xef\xbb\xbf'; sed 's/^EVENTSET/eventset/; s/^FIXC1 /\r\n  FIXC1\t/; s/$/ \r/' \
        "$ROOT/examples/WORK.txt"; } >other/WORK.txt
    ktally stat --from saved --metrics "$ROOT/examples/WORK.txt" -j >clean
    ktally stat --from saved --metrics other -M work -j | cmp - clean
    [ "$(jq -sc 'map(select(."metric-name")."metric-value")' clean)" = '[2,0.5,0.002]' ]
}

@test "metrics: REQUIRE_NOHT and literals follow what the user gives" {
    echo '5,,cs,1,100.00,,' >saved
    printf 'REQUIRE_NOHT\nEVENTSET\nPMC0 CS\n\nMETRICS\nEach PMC0/num_sockets\n' >G.txt
    run -0 ktally stat --from saved --metrics G.txt --metric '#smt_on=1'
    [[ $output == *"assuming #num_packages="*"n/a Each (its group needs SMT to be off"* ]]
    run -0 ktally stat --from saved --metrics G.txt --metric '#smt_on=0' --metric '#num_packages=2'
    [[ $output == *"2.500 Each"* && $output != *assuming* ]]
}

@test "metrics: -M os needs no PMU, and opens just its events" {
    needs_bpf
    ktally stat -M os -j -- "$WORKLOADS/tally_steps" touch 2000 >rows
    [ "$(jq -r '.event // empty' rows | sort | xargs)" = \
        'context-switches cpu-migrations major-faults page-faults task-clock' ]
    count() { jq -r "select(.event == \"$1\").\"counter-value\"" rows; }
    near "$(jq 'select(."metric-name" == "page_faults_per_second")."metric-value"' rows)" \
        "$(count page-faults) * 1000 / $(count task-clock)" 0.001
}

@test "metrics: a missing event gives n/a and its reason, and the rest still work" {
    needs_bpf
    ktally stat -j --metrics "$ROOT/examples/metrics.json" --metric 'x=0 * no_such_event' -- \
        "$WORKLOADS/tally_steps" spin 50 >rows
    jq -se 'map(select(."metric-name")) | INDEX(."metric-name") |
        .x."metric-value" == null and (.x."metric-error" | contains("unknown event")) and
        .cpu_seconds."metric-value" > 0.045 and .run_length."metric-unit" == "us" and
        (.kernel_share | has("metric-threshold"))' rows
    run -0 --separate-stderr ktally stat -x, --metric x=no_such_event -- true
    [ "$output" = ',,,,,n/a,x' ]
    # shellcheck disable=SC2154 # set by run
    [[ $stderr == *"x is n/a: no_such_event is not available"* ]]
}
