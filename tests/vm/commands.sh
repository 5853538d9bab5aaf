# shellcheck shell=bash
# guests: x86-6.1+clang=newest arm64-6.1+clang=oldest x86-6.1+clang=19
# guests: x86-6.12+clang=oldest arm64-6.12+clang=newest x86-7+clang=newest arm64-7+clang=oldest
# guests: native+clang=oldest native+clang=19 native+clang=newest
# timeout: 420
# files: tests/cli/hardware.bash tests/inputs/events/memory_pmus.txt
# record, stat and agent at work on each kernel. Together they must load and run every BPF program,
# so a new program needs a command here that uses it. The last test checks that, and the ceilings.

# The kernel allows 1,000,000 instructions, 512 bytes of stack and 8 frames. The ceilings leave room
# for a stricter verifier or another compiler.
MOST_INSTRUCTIONS=500000
MOST_STACK_BYTES=480
MOST_FRAMES=7

# shellcheck source=tests/cli/hardware.bash
source "$ROOT/tests/cli/hardware.bash"

PROGRAMS=$WORKLOADS/bpf_programs
STEPS=$WORKLOADS/tally_steps
HOARD=$WORKLOADS/hoard
LOG=${TMPDIR:-/tmp}/verified
LOGGED=(env "VERIFIER_LOG=$LOG" "LD_PRELOAD=$WORKLOADS/verifier_log")

in_guest() {
    [ "$GUEST" != native ]
}

# The kernel then counts each program's runs.
! in_guest || echo 1 >/proc/sys/kernel/bpf_stats_enabled

# weight_of PATTERN FILE: the sum of the folded lines that match.
weight_of() {
    awk -v pattern="$1" '$0 ~ pattern { sum += $NF } END { printf "%.0f\n", sum }' "$2"
}

test_record_finds_whole_stacks_on_and_off_the_cpu() {
    local ticks=150 cpu_ns asleep_ns samples
    "${LOGGED[@]}" ktally record -F 199 -e '{cpu-clock,page-faults}:S' --off-cpu -o out.pb.gz \
        -o on.folded -- "$WORKLOADS/own_clocks" 199 $ticks >clocks
    ktally report out.pb.gz --value wall -o off.folded
    grep -hE ';main;(work|rest)' on.folded off.folded
    read -r cpu_ns asleep_ns <clocks
    samples=$(weight_of ';_start;.*;main;work' on.folded)
    # There are no more samples than the CPU time holds, and no fewer than a plain timer delivered.
    holds "$samples <= 1.1 * 199 * $cpu_ns / 1e9 && $samples >= 0.85 * $ticks"
    near "$(weight_of ';_start;.*;main;rest[.;].*schedule_.k.' off.folded)" "$asleep_ns" 5
}

test_record_finds_a_wait_that_began_before_the_run() {
    background "$WORKLOADS/deep" 8
    # Half a second of CPU time takes even an emulated program past its loader.
    eventually grep -qE '^([5-9][0-9]{8}|[0-9]{10,}) ' "/proc/$PID/schedstat"
    kill -STOP "$PID"
    eventually grep -q '^State:.T' "/proc/$PID/status"
    "${LOGGED[@]}" ktally record --off-cpu --value off-cpu -p "$PID" -d 200ms -o out.folded
    kill -KILL "$PID"
    cat out.folded
    holds "$(weight_of '^deep;_start;.*;main;descend;.*_.k.' out.folded) >= 0.2e9"
}

test_record_finds_who_ended_a_wait() {
    "${LOGGED[@]}" ktally record --wakers --by wait --value off-cpu -o out.folded -- "$WORKLOADS/waiting" pipe 1500
    cat out.folded
    holds "$(weight_of '^poll;.*;consume;.*;.woken by producer.;_start;.*;main' out.folded) > \
        0.9 * $(weight_of ';consume;.*pipe_read' out.folded)"
    holds "$(weight_of '^sleep;.*;produce;.*;.woken by a timer interrupt. ' out.folded) > \
        0.9 * $(weight_of ';produce;.*nanosleep' out.folded)"
}

test_record_finds_who_holds_memory() {
    "${LOGGED[@]}" ktally record --memory --heap -e "uprobe:$HOARD:called" -o out.pb.gz -o heap.folded -- \
        "$HOARD" kin 10 map 60 call 20
    ktally report out.pb.gz --value resident -o resident.folded
    ktally report out.pb.gz --value "uprobe:$HOARD:called" -o calls.folded
    near "$(weight_of ';_start;.*;main;.*by_realloc ' heap.folded)" '10 * 2 ^ 20' 1
    holds "$(weight_of ';_start;.*;main;map;' resident.folded) > 30 * 2 ^ 20"
    holds "$(weight_of ';_start;.*;main;call;called ' calls.folded) == 20"
}

# No guest has the hardware, so page faults are the samples. hardware.sh gives them records.
test_record_asks_for_latencies_nodes_and_branches() {
    pretend zen4
    env "VERIFIER_LOG=$LOG" "LD_PRELOAD=$WORKLOADS/verifier_log $WORKLOADS/fake_pmu" ktally record -c 1 \
        --mem-latency --branches --by data,source,node --value ibs_op// --off-cpu -o out.folded -- \
        "$WORKLOADS/pmu_script" accesses 2>summary
    cat summary
    grep -q empty_samples summary
    holds "$(weight_of '^near_table;.no source.;[^;]*;_start;.*;main;near_loads' out.folded) == 200"
}

with_tracefs() {
    # shellcheck disable=SC2016 # the inner shell expands them
    unshare -m sh -ec '[ -d $0/events ] || mount -t tracefs tracefs $0; exec "$@"' /sys/kernel/tracing "$@"
}

test_record_samples_a_tracepoint() {
    with_tracefs "${LOGGED[@]}" ktally record -e syscalls:sys_enter_clock_nanosleep -c 1 -o out.folded -- \
        "$STEPS" nap 50
    cat out.folded
    holds "$(weight_of '^[^;]*;_start;.*;main;take_steps;.*usleep' out.folded) == 50"
}

# A command that names a runtime has its stages loaded. runtimes.sh and `make test` run them.
test_record_loads_every_runtime() {
    with_tracefs "${LOGGED[@]}" ktally record -e "cpu-clock,sched:sched_process_exit,uprobe:$HOARD:called" --off-cpu \
        -o out.folded -- true python java node ruby php perl 2>summary
    cat summary
    [ "$(grep -c 'only native frames' summary)" -eq 0 ]
}

# Only this machine has a Python at hand.
test_record_runs_a_runtimes_stage() {
    ! in_guest || return 0
    "${LOGGED[@]}" ktally record -o out.folded -- /usr/bin/python3 "$ROOT/tests/inputs/python/scenes.py" chain 0.5
    cat out.folded
    holds "$(weight_of ';_start;.*;chain .*;Shop.serve .*;spin ' out.folded) > \
        $(weight_of ';Py_RunMain;' out.folded) / 2"
}

test_stat_counts_each_program() {
    "${LOGGED[@]}" ktally stat --by comm -x, -e page-faults -o counts -- \
        "$STEPS" name faulting touch 2000 name over
    cat counts
    near "$(awk -F, '/^faulting,.*page-faults/ { print $2 }' counts)" 2000 1
}

# cpu_seconds: what the kernel has charged the test's cgroup.
cpu_seconds() {
    awk '$1 == "usage_usec" { print $2 / 1e6 }' "$CGROUP_DIR/cpu.stat"
}

# stolen_seconds: what a hypervisor has taken from this machine. task-clock has it, and cpu.stat not.
stolen_seconds() {
    awk '$1 == "cpu" { print $9 / 100 }' /proc/stat
}

test_stat_counts_the_cpu_time_that_the_kernel_does() {
    local stolen counted
    make_cgroup
    stolen=$(stolen_seconds)
    "${LOGGED[@]}" ktally stat -G "$CGROUP" -x, -e task-clock -o counts -- \
        "$STEPS" join "$CGROUP_DIR" spin 500
    cat counts
    counted=$(awk -F, '/task-clock/ { print $1 / 1e3 }' counts)
    holds "$counted >= 0.9 * $(cpu_seconds) && $counted <= 1.1 * $(cpu_seconds) + $(stolen_seconds) - $stolen"
}

# Takes the second CPU away and brings it back, in the guests that have one.
replug() {
    [[ $GUEST == x86* ]] || return 0
    echo 0 >/sys/devices/system/cpu/cpu1/online
    echo 1 >/sys/devices/system/cpu/cpu1/online
}

has_stored() {
    compgen -G 'store/*.pb.gz' >/dev/null
}

# Under emulation the first names take longer than the agent waits for them when it is stopped.
has_sampled() {
    ktally report store --where "cgroup=$CGROUP/inner" -o out.folded 2>/dev/null &&
        [ "$(weight_of ';_start;.*;main;take_steps;.*spin' out.folded)" -ge 5 ]
}

# agent_stores OPTION...: the agent charges a cgroup the CPU time that the kernel does, and has its
# stacks.
agent_stores() {
    local tries
    background "${LOGGED[@]}" ktally agent -F 99 --interval 1s --store store --listen none \
        --max-overhead 100 "$@"
    until has_stored; do
        kill -0 "$PID"
        sleep 0.2
    done
    mkdir "$CGROUP_DIR/inner"
    "$STEPS" join "$CGROUP_DIR/inner" fork 1 nap 5 spin 500
    replug
    for ((tries = 0; tries < 60; tries++)); do
        ! has_sampled || break
        sleep 1
    done
    kill "$PID"
    wait "$PID"
    has_sampled
    ktally cost --store store --cpu-hour 1 --format json | tee bill
    near "$(jq -s --arg name "$CGROUP/inner" 'map(select(.cgroup == $name).cpu_seconds) | add' bill)" \
        "$(cpu_seconds)" 10
}

# Only in a guest may it watch the whole machine.
test_agent_takes_a_census() {
    make_cgroup
    if in_guest; then agent_stores -a --count cs; else agent_stores -G "$CGROUP" --count cs; fi
}

test_agent_counts_at_each_switch() {
    make_cgroup
    agent_stores -G "$CGROUP" --count faults
}

test_agent_counts_in_turns() {
    make_cgroup
    "${LOGGED[@]}" ktally agent -G "$CGROUP" --estimate faults --max-overhead 0.001 --interval 200ms \
        --listen none -- "$STEPS" sleep 600 2>log
    grep -q 'counted in turns' log
}

has_sampled_a_wait() {
    "$STEPS" join "$CGROUP_DIR" nap 200
    ktally report store --by wait --value off-cpu -o out.folded 2>/dev/null &&
        grep '^sleep;_start;.*;main;take_steps;.*usleep.*nanosleep_.k.' out.folded
}

test_agent_samples_waits() {
    make_cgroup
    background "${LOGGED[@]}" ktally agent -G "$CGROUP" --off-cpu --max-overhead 100 --interval 1s --store store --listen none
    until has_stored; do
        kill -0 "$PID"
        sleep 0.2
    done
    eventually has_sampled_a_wait
    kill "$PID"
    wait "$PID"
}

# What cannot run in this guest: with one CPU nothing is plugged, and sched_exit_tp is newer than 6.12.
idle_programs() {
    # No pages are moved here; memory.sh has that.
    echo -n 'sample/on_move_.*'
    [[ $GUEST == x86* ]] || echo -n '|.*_hotplug'
    [[ $GUEST == *-7* ]] || echo -n '|count/count_arrival|sample/on_scope_arriva'
}

# Reads what the tests above logged.
test_every_program_ran_within_its_ceilings() {
    [ -s "$PROGRAMS" ]
    awk -v instructions=$MOST_INSTRUCTIONS -v bytes=$MOST_STACK_BYTES \
        -v frames=$MOST_FRAMES -v counted="$(! in_guest || echo 1)" -v idle="^($(idle_programs))$" '
        function raise(table, value) { if (value > table[$1]) table[$1] = value }
        function fault(text) { print $1, text >"/dev/stderr"; faults++ }
        FILENAME != "-" {
            if ($2 == "loaded") { raise(walked, $3); raise(stack, $4); raise(depth, $5) }
            else if ($2 == "staged" || $3 > 0) ran[$1] = 1
            next
        }
        seen[$1]++ { fault("is the start of two names") }
        !($1 in walked) { fault("was never loaded"); next }
        { printf "%-24s %7d instructions %4d bytes of stack %2d frames\n", $1, walked[$1], stack[$1], depth[$1] }
        counted && !ran[$1] && $1 !~ idle { fault("never ran") }
        walked[$1] > instructions { fault("takes over " instructions " instructions to verify") }
        stack[$1] > bytes { fault("takes over " bytes " bytes of stack") }
        depth[$1] > frames { fault("nests over " frames " frames") }
        END { exit faults > 0 }' "$LOG" - <"$PROGRAMS" >&3
}
