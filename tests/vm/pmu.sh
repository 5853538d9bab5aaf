# shellcheck shell=bash
# guests: arm64-6.1 arm64-6.12 native
# timeout: 420
# files: examples/WORK.txt
# Hardware counters through BPF: on the emulated PMU, and on this machine's if it has one.

STEPS=$WORKLOADS/tally_steps
ROUNDS=30000000 # of two instructions

needs_pmu() {
    [ "$GUEST" != native ] || ktally stat -x, -e instructions -- true | grep -q '^[0-9]' ||
        lacks_hardware "this machine has no PMU"
}

# field COLUMN PATTERN: from the lines of `counts` that match.
field() {
    awk -F, -v column="$1" -v pattern="$2" '$0 ~ pattern { print $column }' counts
}

test_each_cgroup_gets_its_own_instructions_and_ipc() {
    needs_pmu
    make_cgroup
    mkdir "$CGROUP_DIR/a" "$CGROUP_DIR/b"
    # shellcheck disable=SC2016 # the inner shell expands these
    ktally stat -G "$CGROUP" --by cgroup -x, -o counts -e '{instructions:u,cycles:u}' \
        --metrics "$ROOT/examples/WORK.txt" -- bash -c '
            "$2" join "$1/a" loop "$3" &
            "$2" join "$1/b" loop $(($3 * 3 / 2))
            wait' - "$CGROUP_DIR" "$STEPS" "$ROUNDS"
    cat counts
    near "$(field 1 ",instructions:u,$CGROUP/a,")" $((2 * ROUNDS)) 0.1
    near "$(field 1 ",instructions:u,$CGROUP/b,")" $((3 * ROUNDS)) 0.1
    near "$(field 1 ",instructions:u,$CGROUP,")" $((5 * ROUNDS)) 0.1
    note "instructions for $((2 * ROUNDS)) and $((3 * ROUNDS)): $(field 1 ",instructions:u,$CGROUP/" | xargs)"
    for name in a b; do
        ipc=$(field 7 ",$CGROUP/$name,.*insn per cycle")
        # The emulator takes two cycles for each instruction.
        [ "$GUEST" = native ] || [ "$ipc" = 0.50 ]
        near "$(field 7 ",$CGROUP/$name,.*Instructions per cycle")" "$ipc" 2
    done
}

test_ten_multiplexed_events_scale_back() {
    needs_pmu
    ktally stat -x, -o counts -e "$(printf 'instructions:u,%.0s' {1..9})instructions:u" -- \
        "$STEPS" loop $((10 * ROUNDS))
    cat counts
    [ "$(field 1 instructions | wc -l)" -eq 10 ]
    for count in $(field 1 instructions); do
        near "$count" $((20 * ROUNDS)) "$([ "$GUEST" = native ] && echo 10 || echo 1)"
    done
    [ "$GUEST" = native ] || holds "$(field 5 instructions | sort -n | tail -n 1) < 90"
    note "for $((20 * ROUNDS)): $(field 1 instructions | sort -n | sed -n '1p;$p' | xargs)"
}

test_sampling_on_cycles_gives_whole_stacks() {
    needs_pmu
    ktally record -e cycles -c 2000000 -o out.folded -- "$STEPS" loop $((2 * ROUNDS))
    cat out.folded
    whole=$(awk '/;_start;.*;main;take_steps;.*loop/ { sum += $NF } END { print sum + 0 }' out.folded)
    holds "$whole > 20 && $whole >= 0.95 * $(awk '{ sum += $NF } END { print sum }' out.folded)"
}
