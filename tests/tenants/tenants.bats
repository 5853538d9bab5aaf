#!/usr/bin/env bats
# No tenant's files or stacks can stop the sampler, bloat it, or cost a neighbour its samples.
# shellcheck disable=SC2030,SC2031 # each test sets AGENT for itself

load ../cli/common
load ../cli/stacks

TENANT=$WORKLOADS/tenant

setup() {
    needs_bpf
    cd "$BATS_TEST_TMPDIR" || return
}

teardown() {
    clean_up
    [ ! -s maps ] || xargs rm -f <maps
}

# start_agent OPTION...: on a cgroup with the tenants good and odd. Sets AGENT.
start_agent() {
    make_cgroup
    mkdir "$CGROUP_DIR"/{good,odd}
    background "${WRAPPER[@]}" ktally agent -G "$CGROUP" --max-overhead 100 --store store --listen 127.0.0.1:0 -F 499 "$@" 2>log
    AGENT=$PID
    eventually grep -qs serving log
}

as() {
    (in_cgroup "$CGROUP_DIR/$1" "${@:2}")
}

# Ends the agent, and writes each tenant's stacks to TENANT.folded.
stop_agent() {
    kill "$AGENT"
    wait "$AGENT"
    cat log
    ktally report store --where "cgroup=$CGROUP/good" -o good.folded || true
    ktally report store --where "cgroup=$CGROUP/odd" -o odd.folded || true
}

children() {
    cat /proc/"$AGENT"/task/*/children
}

# child NAME: the pids of the agent's children with that name.
child() {
    local pid
    for pid in $(children); do
        [ "$(cat "/proc/$pid/comm")" != "$1" ] || echo "$pid"
    done
}

peak_mib() {
    local pid
    for pid in "$AGENT" $(children); do
        cat "/proc/$pid/status"
    done | awk '/^VmHWM/ { sum += $2 } END { print int(sum / 1024) }'
}

metric() {
    curl -s --noproxy '*' "$(grep -o 'http://[^ ]*/metrics' log)" |
        awk -v name="$1" 'index($1, name) == 1 { sum += $2 } END { print sum + 0 }'
}

reaches() {
    holds "$(metric "$1") >= $2" 2>/dev/null
}

# Waits until all that has run so far has been through a drain.
settle() {
    eventually reaches ktally_intervals_total $(($(metric ktally_intervals_total) + 3))
}

# The tenant good has run `spin`: none of its samples is lost, and all in hot() are whole and named.
good_is_whole() {
    run ! grep -E '\[lost\]|tenant\+0x' good.folded
    chain_is good.folded hot "$ENTRY;hot"
}

@test "a name on which the demangler loops stays mangled, and costs no other name" {
    /usr/bin/python3 "$ROOT/tests/tenants/hostile_files.py" endless_name "$TENANT" odd
    timeout -s KILL 60 ktally record -F 499 -o out.folded -- ./odd spin 100
    chain_is out.folded '_Z1fIDp[^;]*' "$ENTRY;_Z1fIDp[^;]*"
}

@test "a section that inflates past the budget costs only its own file's rules" {
    /usr/bin/python3 "$ROOT/tests/tenants/hostile_files.py" huge_section "$TENANT" odd
    start_agent --interval 200ms --max-memory 160M
    as odd ./odd spin 50
    as good "$TENANT" spin 100
    settle
    holds "$(peak_mib) + $(metric ktally_agent_map_bytes) / 2 ^ 20 < 160"
    stop_agent
    good_is_whole
    holds "$(weight odd.folded ';hot') > 5"
}

@test "the parser has no capabilities, and one that hangs between jobs costs no file its names" {
    start_agent --interval 200ms
    settle
    eventually grep -q '^Seccomp:.2' "/proc/$(child ktally-parser)/status"
    [ "$(grep -cE '^Cap(Inh|Prm|Eff|Amb):.0+$' "/proc/$(child ktally-parser)/status")" = 4 ]

    kill -STOP "$(child ktally-parser)"
    cp "$TENANT" odd
    cp "$TENANT" tenant
    as odd ./odd spin 50
    as good ./tenant spin 100
    stored() { ktally report store --where "cgroup=$CGROUP/$1" -o - 2>&1 | grep -q ';main;hot'; }
    eventually stored good
    eventually stored odd
    stop_agent
    run ! grep 'took too long' log
    chain_is good.folded hot "$ENTRY;hot"
    chain_is odd.folded hot "$ENTRY;hot"
}

@test "record obeys SIGTERM while a parser hangs, and counts what it could not name" {
    background "$TENANT" spin 1000000
    local target=$PID
    background ktally record -p "$target" -F 499 --drain 1m -o out.folded 2>summary
    AGENT=$PID
    examined() { [ -n "$(child ktally-parser)" ] && find "/proc/$AGENT/fd" -lname "$TENANT" | grep -q .; }
    eventually examined
    kill -STOP "$(child ktally-parser)"
    kill "$AGENT"
    wait "$AGENT"
    grep -q 'lacks its name: too_slow' summary
    grep -q 'tenant+0x' out.folded
}

@test "a pool that waits under ever new stacks is charged for them itself" {
    start_agent --interval 1s --wakers --max-memory 160M
    background in_cgroup "$CGROUP_DIR/odd" "$TENANT" pool
    eventually reaches 'ktally_samples_lost_total{reason="over_share"' 1
    as good "$TENANT" spin 300
    holds "$(peak_mib) + $(metric ktally_agent_map_bytes) / 2 ^ 20 < 160"
    kill "$PID"
    stop_agent
    good_is_whole
    ktally report store --where "cgroup=$CGROUP/odd" --value runnable -o - | grep -q '\[lost\]'
    ktally report store --where "cgroup=$CGROUP/good" --value runnable -o waits.folded
    run ! grep '\[lost\]' waits.folded
}

@test "more programs than descriptors are all named" {
    WRAPPER=(prlimit --nofile=160:160)
    start_agent --interval 1s
    # shellcheck disable=SC2016 # the inner shell expands it
    as odd sh -c 'for i in $(seq 120); do cp "$0" odd$i; ./odd$i spin 4; done' "$TENANT"
    as good "$TENANT" spin 100
    stop_agent
    run ! grep 'open files' log
    good_is_whole
}

@test "a file system can be unmounted once its processes have gone, and they keep their names" {
    mkdir mounted
    WRAPPER=(unshare --mount)
    start_agent --interval 1h
    inside() { nsenter --target "$AGENT" --mount --wd "$@"; }
    inside mount -t tmpfs tmpfs "$PWD/mounted"
    inside cp "$TENANT" "$PWD/mounted"
    as good nsenter --target "$AGENT" --mount "$PWD/mounted/tenant" spin 200
    eventually inside umount "$PWD/mounted"
    stop_agent
    good_is_whole
}

@test "a sample never gets the name of code that took its address later" {
    ktally record -F 499 --drain 1m -o out.folded -- "$TENANT" reuse 900 >maps
    cat out.folded
    run ! grep -E '^first;.*jit_second|^second;.*jit_first' out.folded
    holds "$(weight out.folded '^first;.*jit_first') > 50 && $(weight out.folded '^second;.*jit_second') > 50"
}

@test "a JIT that calls exec leaves no descriptors behind" {
    # shellcheck disable=SC2016 # the inner shell expands it
    background ktally record -F 999 --drain 200ms -o out.folded -- sh -c 'echo $$ >pid; exec "$0" execs 40' "$TENANT"
    eventually test -e ./done
    cat pid >>.pids
    few() { [ "$(find "/proc/$PID/fd" -lname /tmp | wc -l)" -le 1 ]; }
    eventually few
}

@test "a file whose announcement was lost gives its slot in the kernel back" {
    start_agent --interval 100ms --wakers --max-memory 120M
    local id map
    while read -r id; do
        [ "$(bpftool -j map show id "$id" | jq -r .name)" != files ] || map=$id
    done < <(awk '/^map_id/ { print $2 }' /proc/"$AGENT"/fdinfo/*)
    entries() { bpftool -j map dump id "$map" | jq length; }
    as good sh -c "$TENANT spin 20"
    settle

    # While the agent is stopped, the announcements of long paths fill the ring.
    local deep=$PWD count
    for count in $(seq 14); do
        deep+=/$(printf '%0250d' "$count")
    done
    mkdir -p "$deep"
    kill -STOP "$AGENT"
    # shellcheck disable=SC2016 # the inner shell expands it
    as odd sh -c 'for i in $(seq 300); do cp /bin/sleep "$0/$i"; "$0/$i" 0.0001; done' "$deep"
    count=$(entries)
    kill -CONT "$AGENT"
    fewer() { [ "$(entries)" -lt "$count" ]; }
    eventually fewer
}

@test "the processes that have had one pid are numbered in order of birth" {
    unshare --pid --fork --mount-proc ktally record -F 999 --by pid,comm -o out.folded -- "$TENANT" pids
    [ "$(grep -oE '^100[^;]*;n[1-6];' out.folded | sort -u -t';' -k2 | cut -d';' -f1 | xargs)" = \
        '100 100#2 100#3 100#4 100#5 100#6' ]
}

@test "a profile of ever new stacks levels off, and keeps its totals, leaves and common callers" {
    ktally record -e page-faults -c 1 --profile-budget 1M --max-stacks 100000 --no-inline -o out.folded -- "$TENANT" paths 40000 2>summary
    cat summary
    grep -q 'without their rare callers' summary
    holds "$(said summary 'distinct stacks') < 12000"
    # Debian 12's own awk knows no {16}.
    near "$(weight out.folded ";main;$(printf '(branch;|left;|right;)%.0s' {1..16}).*;touch")" 40000 1
}

@test "doctor notices that libraries cannot be opened" {
    run -1 "$TENANT" no_openat2 ktally doctor --format json
    jq -es 'any(.check == "symbols" and .status == "failed")' <<<"$output"
}
