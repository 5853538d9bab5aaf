#!/usr/bin/env bats
# What all measuring commands share: refusals, the life of the command, and signals.
# shellcheck disable=SC2154 # run --separate-stderr sets stderr and stderr_lines

load common

MEASURING=(record stat cost top agent)
KTALLY=(ktally)

# refused STATUS TEXT COMMAND OPTION...: one line, no result, and the workload never ran.
refused() {
    local extra=()
    [ "$3" != agent ] || extra=(--listen 127.0.0.1:0)
    run --separate-stderr "${KTALLY[@]}" "${@:3}" "${extra[@]}" -- touch ran
    [[ $status -eq $1 && ${#stderr_lines[@]} -eq 1 && $stderr == "ktally: "*"$2"* && -z $output ]] ||
        fail "${*:3}: status $status, said: $output$stderr" || return
    [ -z "$(ls -A)" ] || fail "${*:3} left $(ls -A)"
}

all_refuse() {
    local command
    mkdir -p -m 777 empty && cd empty || return
    for command in "${MEASURING[@]}"; do
        refused "$1" "$2" "$command" "${@:3}" || return
    done
    cd ..
}

is_gone() {
    [ ! -e "/proc/$1" ]
}

@test "no privilege is one clear line" {
    [ "$EUID" -ne 0 ] || KTALLY=(setpriv --bounding-set -all --inh-caps -all ktally)
    all_refuse 1 "CAP_BPF"
}

@test "an unknown event is one line that names the nearest" {
    needs_bpf
    all_refuse 2 "'page-faults'" -e page-fualts
}

@test "a dead pid is one clear line" {
    local pid
    pid=$(sh -c 'echo $$')
    all_refuse 1 "no process $pid" -p "$pid"
}

@test "a missing cgroup is one clear line" {
    needs_bpf
    all_refuse 1 "ktally-no-such-cgroup" -G ktally-no-such-cgroup
}

@test "an unwritable output is one clear line" {
    needs_bpf
    mkdir empty && cd empty
    refused 1 "cannot write 'no/a.folded'" record -o no/a.folded
    refused 1 "cannot write 'no/a'" stat -o no/a
    refused 1 "cannot write 'no/a'" cost -o no/a
    refused 1 "/proc/no/store" agent --store /proc/no/store
    refused 1 "needs a terminal" top
}

@test "there is one target, and never a default" {
    local command
    for command in "${MEASURING[@]}"; do
        run -2 ktally "$command" -d 1
        [[ $output == *"-p PID"* ]]
    done
    all_refuse 2 "only one" -p $$ -G x
    all_refuse 2 "is empty" -G ''
    all_refuse 2 "not a process id" -p 12,abc
}

@test "a command that cannot be run is one clear line" {
    needs_bpf
    touch plain
    run -1 ktally cost -o bill -- ktally-no-such-program
    [ "$output" = "ktally: cannot run 'ktally-no-such-program': No such file or directory" ]
    run -1 ktally cost -o bill -- ./plain
    [ "$output" = "ktally: cannot run './plain': Permission denied" ]
    [ ! -e bill ]
}

@test "the status is the command's own, even where SIGCHLD is ignored" {
    needs_bpf
    run -7 env --ignore-signal=CHLD ktally cost --cpu-hour 1 -- sh -c 'exit 7'
    [[ $output == *"[total]"* ]]
    run -137 ktally cost --cpu-hour 1 -- sh -c 'kill -KILL $$'
}

@test "the command inherits signals, limits and descriptors as if ktally were not there" {
    needs_bpf
    ulimit -Sn 200
    local show=(grep -hE '^Sig(Blk|Ign)|open files' /proc/self/status /proc/self/limits)
    env --block-signal=USR1 "${show[@]}" >plain
    env --block-signal=USR1 ktally cost --cpu-hour 1 -o bill -- "${show[@]}" >measured
    ls /proc/self/fd >>plain
    ktally cost --cpu-hour 1 -o bill -- ls /proc/self/fd >>measured
    diff plain measured
    # shellcheck disable=SC2016
    ktally cost --cpu-hour 1 -o bill -- sh -c 'grep "open files" /proc/$PPID/limits' >own
    [ "$(awk '{ print $4 }' own)" = "$(ulimit -Hn)" ]
}

@test "at the end of -d the command is ended, and that is no failure" {
    needs_bpf
    run -0 ktally cost --cpu-hour 1 -d 100ms -o bill -- sleep 600
    grep -q total bill
}

@test "a signal ends the run with its results written, and the command with it" {
    needs_bpf
    local signal
    for signal in INT TERM; do
        background ktally cost --cpu-hour 1 -o "$signal" -- sh -c "echo \$\$ >$signal.pid; exec sleep 600"
        eventually test -s "$signal.pid"
        kill -"$signal" "$PID"
        wait "$PID"
        grep -q total "$signal"
        is_gone "$(cat "$signal.pid")"
    done
}

@test "a second signal leaves behind a command that will not end" {
    needs_bpf
    background ktally cost --cpu-hour 1 -o bill -- sh -c 'trap "" TERM; echo $$ >pid; exec sleep 600'
    eventually test -s pid
    cat pid >>.pids
    kill -TERM "$PID"
    eventually test -s bill
    kill -TERM "$PID"
    wait "$PID"
    run ! is_gone "$(cat pid)"
}

@test "-p ends when the last of its processes does" {
    needs_bpf
    background sleep 600
    local first=$PID
    background "$WORKLOADS/tally_steps" await go spin 100
    background ktally cost --cpu-hour 1 --format json -o bill.json -p "$first,$PID" -- \
        "$WORKLOADS/tally_steps" say begun sleep 600000
    eventually test -e begun
    kill "$first"
    touch go
    wait "$PID"
    holds "$(jq -s 'map(.cpu_seconds) | add' bill.json) >= 0.099"
}

@test "a hang-up ends a run with its results written, unless under nohup" {
    needs_bpf
    # shellcheck disable=SC2016 # the command's own parent
    local hang_up='kill -HUP $PPID'
    env --default-signal=HUP ktally cost --cpu-hour 1 -o bill.txt -- sh -c "$hang_up; exec sleep 600"
    grep -q total bill.txt
    run -7 nohup ktally cost --cpu-hour 1 -- sh -c "$hang_up; sleep 0.2; exit 7"
}
