#!/usr/bin/env bats

load common

status_of() {
    jq -r --arg check "$1" 'select(.check == $check) | .status' <<<"$output"
}

@test "doctor finds that root can measure, and agrees with what stat can count" {
    needs_bpf
    run -0 ktally doctor --format json
    local check expected=ok
    for check in btf privileges cgroups counting sampling; do
        [ "$(status_of "$check")" = ok ]
    done
    if ktally stat -e cycles -- true 2>&1 | grep -q 'not supported'; then
        expected=limited
    fi
    [ "$(status_of pmu)" = "$expected" ]
    jq -es 'all(.status == "ok" or .cure != null)' <<<"$output"
}

@test "without privilege it fails with the cure, and guesses nothing" {
    local drop=()
    [ "$EUID" -ne 0 ] || drop=(setpriv --bounding-set -all --inh-caps -all)
    run -1 "${drop[@]}" ktally doctor --format json
    [ "$(status_of privileges)" = failed ]
    [ "$(status_of btf)" = ok ]
    [ "$(status_of pmu)" = unknown ]
    run -1 "${drop[@]}" ktally doctor
    [[ $output == *"cure: run as root (sudo), or with CAP_BPF and CAP_PERFMON"* ]]
}

@test "it notices missing BTF and missing cgroups" {
    needs_bpf
    run -1 unshare --mount sh -c 'mount -t tmpfs none /sys/kernel/btf &&
        umount -l /sys/fs/cgroup && ktally doctor --format json'
    [ "$(status_of btf)" = failed ]
    [ "$(status_of cgroups)" = limited ]
    [ "$(status_of memory)" = limited ]
}

@test "the self-test agrees with known answers, also with no names, and says what is lacking" {
    needs_bpf
    strip -o stripped "$KT_BUILD/ktally"
    run -0 ./stripped doctor --self-test --format json
    local check
    for check in cpu-time task-clock page-faults context-switches watchpoint sampled-faults \
        sampled-watchpoint; do
        [ "$(status_of "$check")" = agrees ]
    done
    # A hypervisor that takes the CPU away makes the kernel skip ticks.
    [[ $(status_of sampled-clock) =~ ^(agrees|unknown)$ ]]
    jq -es 'map(select(.check == "watchpoint"))[0] | .expected == 2000 and .measured == 2000' <<<"$output"
    jq -es 'map(select(.status == "agrees")) | all(.low <= .measured and .measured <= .high)' <<<"$output"
    if ktally stat -e instructions -- true 2>&1 | grep -q 'not supported'; then
        jq -es 'map(select(.check == "instructions"))[0] | .status == "lacking" and .measured == null and
            .detail == "needs a counter of instructions"' <<<"$output"
    fi
}

@test "the self-test reports a wrong count as a disagreement" {
    needs_bpf
    # Page faults become major faults, of which the workload has none.
    run -1 --separate-stderr env LD_PRELOAD="$WORKLOADS/swap_event" SWAP_EVENT='1 2 1 6' \
        ktally doctor --self-test
    grep -E '^page-faults +[0-9]+ +4000 +[0-9]+ +[0-9]+ +[0-9] +disagrees' <<<"$output"
    grep -E '^sampled-faults .* disagrees' <<<"$output"
    grep -E '^watchpoint .* agrees' <<<"$output"
    # shellcheck disable=SC2154 # run sets it
    [[ $stderr == *" agree, 2 disagree, "*" 0 failed" ]]
}

@test "the self-test runs every hardware workload, and is not fooled by a PMU that counts nothing" {
    needs_bpf
    # Every hardware event becomes the software event that never happens.
    run -1 env LD_PRELOAD="$WORKLOADS/swap_event" SWAP_EVENT='0 -1 1 9' \
        ktally doctor --self-test --format json
    jq -es 'all(.status != "failed")' <<<"$output"
    local check
    for check in instructions cycles branches branch-misses cache-misses multiplexing sampled-cycles; do
        [ "$(status_of "$check" | sort -u)" = disagrees ]
    done
}

@test "the self-test tries the hardware on each type of core that it may use" {
    needs_bpf
    [ "$(nproc)" -ge 2 ] && taskset -c 0,1 true || lacks_hardware "needs CPUs 0 and 1"
    mkdir -p pmus/cpu_{core,atom}
    echo 4 >pmus/cpu_core/type
    echo 0 >pmus/cpu_core/cpus
    echo 4000 >pmus/cpu_atom/type
    echo 1 >pmus/cpu_atom/cpus
    run unshare --mount sh -c 'mount --bind pmus /sys/bus/event_source/devices &&
        taskset -c 0 ktally doctor --self-test --format json'
    jq -es 'map(select(.check == "instructions")) | sort_by(.cpu) |
        map(.cpu) == [null, 0] and .[0].status == "unknown"' <<<"$output"
}

@test "the self-test says which privileges it needs" {
    local drop=()
    [ "$EUID" -ne 0 ] || drop=(setpriv --bounding-set -all --inh-caps -all)
    run -1 "${drop[@]}" ktally doctor --self-test
    [[ $output == *"run it as root (sudo), or with CAP_BPF and CAP_PERFMON" ]]
}
