# What the guests' tests of --memory share: a program that takes steps when told to, and a recording of it.
# shellcheck disable=SC2034 # the variables are for the files that source this one

# shellcheck source=tests/cli/stacks.bash
source "$ROOT/tests/cli/stacks.bash"

mib() {
    awk "BEGIN { print $(weight out.folded "$1") / 2 ^ 20 }"
}

has_paused() {
    [ "$(wc -l <said)" -ge "$1" ]
}

# start_hoard STEP...: in a cgroup with the memory controller, up to its first pause.
start_hoard() {
    make_cgroup
    echo +memory >"$CGROUP_DIR/../cgroup.subtree_control"
    mkfifo steps
    exec 9<>steps
    : >said
    background in_cgroup "$CGROUP_DIR" sh -c 'exec "$@" <steps >said' - "$HOARD" "$@"
    HOARDER=$PID
    eventually has_paused 1
}

# go_on N: lets it run to its Nth pause.
go_on() {
    echo >&9
    until has_paused "$1"; do sleep 0.2; done
}

start_record() {
    background ktally record --memory -G "$CGROUP" -o out.folded -- sh -c 'touch begun; exec sleep 999'
    until [ -e begun ]; do
        kill -0 "$PID"
        sleep 0.2
    done
}

stop() {
    kill -INT "$PID"
    wait "$PID"
}

vmstat() {
    awk -v name="$1" '$1 == name { print $2 }' /proc/vmstat
}

# cgroup_mib FIELD: from its memory.stat.
cgroup_mib() {
    awk -v name="$1" '$1 == name { print $2 / 2 ^ 20 }' "$CGROUP_DIR/memory.stat"
}
