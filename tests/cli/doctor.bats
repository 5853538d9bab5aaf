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
