#!/usr/bin/env bats
# Frames are named from the very file that was mapped, and charged to the right process.

load common
load stacks

sample() {
    needs_bpf
    ktally record -F 999 --no-inline -o out.folded "$@" >out 2>summary || fail "$(cat summary)"
    cat summary out.folded
}

# paused PROGRAM KIND...: starts it, and holds it back until resume.sh runs, which waits for its end.
paused() {
    mkfifo gate
    # shellcheck disable=SC2016 # the inner shell expands it
    background bash -c 'exec "$@" <>gate >log' - "$1" 100 pause_here "${@:2}"
    eventually grep -qs paused log
    echo "echo >gate; while grep -qs '^State:.[^Z]' /proc/$PID/task/*/status; do sleep 0.05; done" >resume.sh
}

@test "a deleted program is named" {
    cp "$WORKLOADS/chains" program
    paused ./program plain
    rm program
    sample -p "$PID" -- sh resume.sh
    chain_is out.folded middle "$ENTRY;plain;middle"
}

@test "a program that an upgrade has replaced keeps its own names" {
    cp "$WORKLOADS/chains" program
    paused ./program plain
    cp "$WORKLOADS/loads" upgrade
    mv upgrade program
    sample -p "$PID" -- sh resume.sh
    chain_is out.folded middle "$ENTRY;plain;middle"
}

@test "two programs that take turns at one path each have their own names" {
    # shellcheck disable=SC2016 # the inner shell expands it
    sample -- sh -c 'cp "$0/chains" program; ./program 300 plain; rm program
        cp "$0/loads" program; ./program phases 1 150' "$WORKLOADS"
    chain_is out.folded middle "$ENTRY;plain;middle"
    chain_is out.folded computing "$ENTRY;phases;computing"
}

@test "a file that is overwritten in place gives offsets, not the newcomer's names" {
    # shellcheck disable=SC2016 # the inner shell expands it
    sample --drain 1m -- sh -c 'cp "$0/chains" program; ./program 100 plain; cat "$0/loads" >program' \
        "$WORKLOADS"
    grep -q "program' have no names" summary
    holds "$(weight out.folded ';program\+0x[0-9a-f]+$') > 50"
    run ! grep -E ';(split|phases|computing|faulting|main)[; ]' out.folded
}

@test "a program that is only touched keeps its names" {
    cp "$WORKLOADS/chains" program
    sample --drain 1m -- sh -c './program 100 plain; touch -d @1 program'
    chain_is out.folded middle "$ENTRY;plain;middle"
}

@test "a program on overlayfs, in a mount namespace that has since gone, is named" {
    mkdir -p lower upper work merged
    cp "$WORKLOADS/chains" lower/program
    sample --drain 1m -- unshare --mount sh -c \
        'mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work merged
         exec merged/program 300 plain'
    chain_is out.folded middle "$ENTRY;plain;middle"
}

@test "a program on a private tmpfs is not named from the file at the same path outside" {
    mkdir folder
    cp "$WORKLOADS/loads" folder/program
    # shellcheck disable=SC2016 # the inner shell expands it
    sample --drain 1m -- unshare --mount sh -c \
        'mount -t tmpfs tmpfs folder; cp "$0" folder/program; exec folder/program 300 plain' \
        "$WORKLOADS/chains"
    chain_is out.folded middle "$ENTRY;plain;middle"
}

@test "a process that exits, and takes its mounts along, before ktally runs again is named" {
    needs_bpf
    mkdir real seen
    cp "$WORKLOADS/chains" real/program
    # shellcheck disable=SC2016 # the inner shell expands it
    sample -- sh -c "$STOP_KTALLY"'
        unshare --mount sh -c "mount --bind real seen; exec seen/program 40 plain"; kill -CONT $PPID'
    chain_is out.folded middle "$ENTRY;plain;middle"
}

@test "a link that a program leaves in its place is not followed" {
    cp "$WORKLOADS/chains" program
    # shellcheck disable=SC2016 # the inner shell expands it
    sample -- sh -c "$STOP_KTALLY"' ./program 40 plain; mv program moved; ln -s moved program
        kill -CONT $PPID'
    grep -q "program' have no names: the file could not be reached" summary
    run ! grep middle out.folded
}

@test "a cut-off file costs only its own names" {
    head -c 16384 "$WORKLOADS/plugin-one.so" >cut.so
    sample -- "$WORKLOADS/chains" 60 plugin ./cut.so plain
    chain_is out.folded middle "$ENTRY;plain;middle"
    holds "$(weight out.folded 'work_one|cut.so\+0x') > 20"
}

@test "exec changes the name, and a leader that exits leaves its threads profiled" {
    # shellcheck disable=SC2016 # the inner shell expands it
    sample --by pid,comm -- bash -c 'echo $$; for ((i = 0; i < 30000; i++)); do :; done
        exec "$0" 100 leader_exits' "$WORKLOADS/chains"
    holds "$(weight out.folded "^$(cat out);bash;") > 5"
    holds "$(weight out.folded "^$(cat out);chains;[^;]+;[^;]+;thread_main;leaf") > 80"
}

@test "in a pid namespace, pids are ktally's own, and a reused one does not merge" {
    needs_bpf
    # shellcheck disable=SC2016 # the inner shell expands it
    unshare --pid --fork --mount-proc ktally record -F 999 --by pid -o out.folded -- sh -c \
        'for turn in 1 2; do echo 499 >/proc/sys/kernel/ns_last_pid; "$0" 50 plain; done' \
        "$WORKLOADS/chains"
    holds "$(weight out.folded '^500;.*;middle;') > 30 && $(weight out.folded '^500#2;.*;middle;') > 30"
}

@test "a target in a pid namespace of its own has the pid that we see" {
    # shellcheck disable=SC2016 # the inner shell expands it
    sample --by pid -- unshare --pid --fork sh -c 'read -r pid rest </proc/self/stat; echo "$pid"
        exec "$0" 50 plain' "$WORKLOADS/chains"
    holds "$(cat out) > 1 && $(weight out.folded "^$(cat out);.*;middle;") > 30"
}
