# shellcheck shell=bash
# guests: all
# timeout: 420
# files: bpf
# record, stat and agent at work on each kernel, and what their programs cost its verifier.

# Half of the kernel's limit, which leaves room for a stricter verifier or another compiler.
MOST_VERIFIED=500000
VERIFIED=/tmp/verified
STEPS=$WORKLOADS/tally_steps

LOGGED=(env "VERIFIER_LOG=$VERIFIED" "LD_PRELOAD=$WORKLOADS/verifier_log")

# weight_of PATTERN FILE: the sum of the folded lines that match.
weight_of() {
    awk -v pattern="$1" '$0 ~ pattern { sum += $NF } END { print sum + 0 }' "$2"
}

# about VALUE EXPECTED: only the arm64 guests' clocks ignore this machine's load. On x86 a busy
# machine makes the guest miss ticks and oversleep.
about() {
    if [[ $GUEST == arm64* ]]; then
        near "$1" "$2" 10
    else
        holds "$1 >= $2 / 10 && $1 <= $2 * 10"
    fi
}

test_record_finds_whole_stacks_on_and_off_the_cpu() {
    "${LOGGED[@]}" ktally record -F 199 -e '{cpu-clock,page-faults}:S' --off-cpu -o out.pb.gz \
        -o on.folded -- "$STEPS" spin 400 touch 5000 sleep 500
    ktally report out.pb.gz --value off-cpu -o off.folded
    grep -h take_step on.folded off.folded
    about "$(weight_of ';_start;.*;main;take_steps;.*spin' on.folded)" 80
    about "$(weight_of ';_start;.*;main;take_steps;.*usleep;.*schedule_.k.' off.folded)" 5e8
}

test_record_samples_a_tracepoint() {
    mount -t tracefs tracefs /sys/kernel/tracing
    "${LOGGED[@]}" ktally record -e syscalls:sys_enter_clock_nanosleep -c 1 -o out.folded -- \
        "$STEPS" nap 50
    umount /sys/kernel/tracing
    cat out.folded
    holds "$(weight_of '^[^;]*;_start;.*;main;take_steps;.*usleep' out.folded) == 50"
}

test_stat_counts_each_program() {
    make_cgroup
    "${LOGGED[@]}" ktally stat -G "$CGROUP" --by comm -x, -e page-faults,task-clock -o counts -- \
        "$STEPS" join "$CGROUP_DIR" name faulting touch 2000 name busy spin 100
    cat counts
    near "$(awk -F, '/^faulting,.*page-faults/ { print $2 }' counts)" 2000 1
    about "$(awk -F, '/^busy,.*task-clock/ { print $2 }' counts)" 100
}

# series NAME: the value of a series of the agent's.
series() {
    wget -qO- http://127.0.0.1:9469/metrics | awk -v name="$1" '$1 == name { print $2 }'
}

has_charged() {
    sleep 0.5
    holds "0$(series "ktally_cgroup_cpu_seconds_total{cgroup=\"$CGROUP\"}") > $1"
}

test_agent_serves_and_stores_the_whole_machine() {
    make_cgroup
    background "${LOGGED[@]}" ktally agent -a -F 99 --count cs --interval 1s --store store
    until wget -qO- http://127.0.0.1:9469/healthz; do
        kill -0 "$PID"
        sleep 0.5
    done
    "$STEPS" join "$CGROUP_DIR" spin 500
    eventually has_charged 0.49
    kill "$PID"
    wait "$PID"
    ktally report store --where "cgroup=$CGROUP" -o out.folded
    cat out.folded
    holds "$(weight_of ';main;take_steps;.*spin' out.folded) >= 5"
}

# Every program in bpf/, as the kernel names it: by its first 15 letters.
program_names() {
    awk 'after_section && sub(/^int (BPF_PROG\()?/, "") && sub(/[,()].*/, "") { print substr($0, 1, 15) }
         { after_section = /^SEC\(/ }' "$ROOT"/bpf/*.bpf.c
}

# Reads what the tests above loaded.
test_verifier_walks_under_half_its_limit() {
    local name most
    for name in $(program_names); do
        most=$(awk -v name="$name" '$1 == name && $2 > most { most = $2 } END { print most }' $VERIFIED)
        note "$(printf '%-16s %7s instructions verified' "$name" "${most:-no}")"
        [ -n "$most" ] && [ "$most" -lt $MOST_VERIFIED ] || fail "$name: not loaded, or too long" || faults=1
    done
    [ -z "${faults:-}" ] && [ -n "$name" ]
}
