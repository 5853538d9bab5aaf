#!/usr/bin/env bats
# top in a real terminal, which tmux provides.

load common

terminal() {
    LC_ALL=C.UTF-8 tmux -f /dev/null -S "$BATS_TEST_TMPDIR/tmux" "$@" 3>&-
}

teardown() {
    terminal capture-pane -p 2>/dev/null || true
    terminal kill-server 2>/dev/null || true
    clean_up
}

# Runs top between two looks at the terminal's modes, and keeps the terminal afterwards.
start_top() {
    # shellcheck disable=SC2016 # the session's shell expands them
    printf '%s\n' 'echo before; stty -g >modes.before' \
        "sh -c 'echo \$\$ >top.pid; exec \"\$@\"' sh $(printf '%q ' "$KT_BUILD/ktally" top -I 100 "$@")" \
        'status=$?; stty -g >modes.after; echo "status $status"; sleep 600' >session.sh
    terminal new-session -d -x 100 -y 20 bash session.sh
}

# shows PATTERN: the screen, with | between its lines, matches.
shows() {
    terminal capture-pane -p | tr '\n' '|' | grep -Eq -- "$1"
}

is_restored() {
    eventually shows "^before\|.*status $1\|"
    cmp modes.before modes.after
    [ "$(terminal display -p '#{alternate_on}#{cursor_flag}')" = 01 ]
}

@test "cgroups are sorted by CPU, cost or an event's rate" {
    needs_bpf
    make_cgroup
    mkdir "$CGROUP_DIR"/{busy,waking}
    background in_cgroup "$CGROUP_DIR/busy" "$WORKLOADS/top_spin"
    # The spinner takes no faults, so it costs nothing.
    background in_cgroup "$CGROUP_DIR/waking" bash -c 'while sleep 0.03; do :; done'
    start_top -G "$CGROUP" --event-price page-faults=1
    eventually shows '>CPU%.*/busy\|.*/waking\|'
    terminal send-keys s
    eventually shows '>COST/h.*/waking\|.*/busy\|'
    terminal send-keys s r
    eventually shows '<page-faults/s.*/busy\|.*/waking\|'
    terminal send-keys q
    is_restored 0
}

@test "Enter opens a cgroup's own processes and hottest functions" {
    needs_bpf
    make_cgroup
    mkdir -p "$CGROUP_DIR/web.service/child"
    background in_cgroup "$CGROUP_DIR/web.service/child" "$WORKLOADS/top_spin" second
    background in_cgroup "$CGROUP_DIR/web.service" "$WORKLOADS/top_spin" first
    # All costs are equal, so the rows go by name.
    start_top -G "$CGROUP/web.service" --cpu-hour 0 --sort cost
    eventually shows 'web.service\|.*/child\|'
    terminal send-keys Enter
    eventually shows "unit web.service\|.* $PID +top_spin\|.*FUNCTION\|[ 0-9.]+first_function\|"
    run ! shows second_function
    terminal send-keys Left
    eventually shows 'web.service\|.*/child\|'
    terminal send-keys Down Enter
    eventually shows 'FUNCTION\|[ 0-9.]+second_function\|'
    terminal send-keys C-c
    is_restored 0
}

@test "--off-cpu shows waits by reason, and the neighbour behind which a pod is queued" {
    needs_bpf
    make_cgroup
    local uid=0b8e2f1c-5d3a-4c7e-9f10-2a6b4c8d0e12 cpu
    cpu=$(taskset -pc $$ | grep -o '[0-9]*$')
    mkdir -p "$CGROUP_DIR"/{"pod$uid",noisy} "pods/shop_web-0_$uid" containers
    # With a session each, they get their share of a busy machine.
    background in_cgroup "$CGROUP_DIR/pod$uid" setsid taskset -c "$cpu" "$WORKLOADS/top_spin"
    background in_cgroup "$CGROUP_DIR/noisy" setsid taskset -c "$cpu" "$WORKLOADS/top_spin"
    start_top -G "$CGROUP" --off-cpu --sort queued --pod-logs "$PWD/pods"
    eventually shows 'throttled +>queued +lock +disk +CGROUP\|.*[0-9]  shop/web-0\|'
    eventually shows "BEHIND\|.* shop/web-0 +$CGROUP/noisy\|"
    terminal send-keys Enter
    eventually shows 'Waits: throttled 0.00, queued (0.[3-9]|1.).*BEHIND\|.*(/noisy|shop/web-0)\|.*FUNCTION'
    terminal send-keys q
    is_restored 0
}

@test "it survives any size, keeps names as text, and restores the terminal on SIGTERM" {
    needs_bpf
    make_cgroup
    local odd=$CGROUP_DIR/$'caf\xc3\xa9\e[2J%s-at-the-end' size
    mkdir "$odd"
    background in_cgroup "$odd" "$WORKLOADS/top_spin"
    start_top -G "$CGROUP"
    eventually shows "$CGROUP/café \[2J%s-at-the-end\|"
    for size in '1 1' '3 40' '40 8'; do
        terminal resize-window -x "${size% *}" -y "${size#* }"
    done
    eventually shows '\.\.\.[^|]*at-the-end\|.* Up/Down[^|]*\|$'
    terminal resize-window -x 120 -y 30
    eventually shows "$CGROUP/café.*q quit\|$"
    kill -TERM "$(cat top.pid)"
    is_restored 0
}

@test "it ends when its terminal goes, even if SIGHUP is ignored" {
    needs_bpf
    make_cgroup
    terminal new-session -d env --ignore-signal=HUP sh -c \
        " $(printf %q "$KT_BUILD/ktally") top -G $CGROUP -d 60; touch ended"
    eventually shows 'ktally top'
    terminal kill-server
    eventually test -e ended
}

@test "an error is printed after the terminal is given back" {
    needs_bpf
    start_top -- ktally-no-such-program
    is_restored 1
    shows "cannot run 'ktally-no-such-program'"
    run -2 ktally top --sort speed -- true
    [[ $output == *"cannot sort by 'speed'"*"cpu, memory"* ]]
}
