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

test_record_finds_whole_stacks() {
    "${LOGGED[@]}" ktally record -o out.pb.gz -o out.folded -- "$STEPS" spin 1000 touch 3000
    cat out.folded
    near "$(weight_of ';_start;.*;main;take_steps;.*spin' out.folded)" 99 20
    holds "$(weight_of '_\\[k\\] ' out.folded) > 0"
    ktally report out.pb.gz -o - | cmp - out.folded
}

test_record_charges_a_sleep_to_its_caller() {
    "${LOGGED[@]}" ktally record --off-cpu --value off-cpu -o out.folded -- "$STEPS" sleep 1500
    cat out.folded
    near "$(weight_of ';main;take_steps;.*usleep' out.folded)" 1.5e9 20
}

test_record_samples_a_tracepoint() {
    mount -t tracefs tracefs /sys/kernel/tracing
    "${LOGGED[@]}" ktally record -e syscalls:sys_enter_clock_nanosleep -c 1 -o out.folded -- \
        "$STEPS" nap 50
    umount /sys/kernel/tracing
    cat out.folded
    holds "$(weight_of ';main;take_steps;.*usleep' out.folded) == 50"
}

test_stat_counts_each_program() {
    "${LOGGED[@]}" ktally stat --by comm -x, -e page-faults,task-clock -o counts -- \
        "$STEPS" name faulting touch 2000 name busy spin 300
    cat counts
    near "$(awk -F, '/^faulting,.*page-faults/ { print $2 }' counts)" 2000 1
    near "$(awk -F, '/^busy,.*task-clock/ { print $2 }' counts)" 300 20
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
    background "${LOGGED[@]}" ktally agent -a --interval 1s --store store
    eventually wget -qO- http://127.0.0.1:9469/healthz
    "$STEPS" join "$CGROUP_DIR" spin 1000
    eventually has_charged 0.95
    kill "$PID"
    wait "$PID"
    ktally report store --where "cgroup=$CGROUP" -o out.folded
    cat out.folded
    holds "$(weight_of ';main;take_steps;.*spin' out.folded) >= 10"
}

# Every program in bpf/, as the kernel names it: by its first 15 letters.
program_names() {
    awk 'after_section && sub(/^int (BPF_PROG\()?/, "") && sub(/[,()].*/, "") { print substr($0, 1, 15) }
         { after_section = /^SEC\(/ }' "$ROOT"/bpf/*.bpf.c
}

# Reads what the tests above loaded.
test_verifier_walks_under_half_its_limit() {
    local name most
    "${LOGGED[@]}" ktally stat -e page-faults -p $$ -d 100ms
    for name in $(program_names); do
        most=$(awk -v name="$name" '$1 == name && $2 > most { most = $2 } END { print most }' $VERIFIED)
        note "$(printf '%-16s %7s instructions verified' "$name" "${most:-no}")"
        [ -n "$most" ] && [ "$most" -lt $MOST_VERIFIED ] || fail "$name: not loaded, or too long" || faults=1
    done
    [ -z "${faults:-}" ] && [ -n "$name" ]
}
