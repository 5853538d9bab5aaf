# Loaded by every bats file. Each test starts in an empty folder of its own.
# shellcheck disable=SC2034 # the variables are for the files that load this one

bats_require_minimum_version 1.5.0

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
KT_BUILD=${KT_BUILD:-$ROOT/build}
WORKLOADS=$KT_BUILD/workloads
KT_CONDA=${KT_CONDA:-${XDG_CACHE_HOME:-${HOME:-}/.cache}/ktally/conda}
PATH=$KT_BUILD:$PATH

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

teardown() {
    clean_up
}

fail() {
    echo "$*" >&2
    return 1
}

# lacks_hardware REASON: skips the test. It is the only skip that CI allows.
declare -F lacks_hardware >/dev/null || eval "lacks_hardware() $(declare -f skip | tail -n +2)"

# skip REASON: skips the test, or fails it if CI is set.
skip() {
    [ -n "${CI:-}" ] || lacks_hardware "$@"
    echo "CI allows no test to be skipped: $*" >&2
    exit 1
}

needs_bpf() {
    [ "$EUID" -eq 0 ] || skip "needs root"
}

# needs_conda NAME VERSION: sets CONDA to the folder of that line of tests/conda.txt.
needs_conda() {
    grep -qxF "$1 $2" "$ROOT/tests/conda.txt" || fail "tests/conda.txt lacks '$1 $2'" || return
    CONDA=$KT_CONDA/$1-$2
    [ -d "$CONDA/bin" ] || skip "needs $1 $2, which 'make conda' installs"
}

# python_tests NAME...: runs tests of Python's unittest. If one is skipped, so is the calling test.
python_tests() {
    local log=$BATS_TEST_TMPDIR/unittest.log status=0
    KT_BUILD=$KT_BUILD /usr/bin/python3 -B -W ignore -m unittest -v "$@" >"$log" 2>&1 3>&- || status=$?
    cat "$log"
    [ "$status" -eq 0 ] || grep -q '^OK.*skipped=' "$log" || return 1
    ! grep -q '^OK.*skipped=' "$log" || skip "$(grep -m 1 -o 'skipped .*' "$log")"
}

# background COMMAND...: starts it, sets PID, and ends it after the test.
background() {
    "$@" 3>&- &
    PID=$!
    echo "$PID" >>"$BATS_TEST_TMPDIR/.pids"
}

# Makes a cgroup that goes after the test. Sets CGROUP (from the root) and CGROUP_DIR.
make_cgroup() {
    CGROUP_DIR=$(mktemp -d "$(findmnt -n -t cgroup2 -o TARGET | head -n 1)/ktally-test-XXXXXX")
    chmod 755 "$CGROUP_DIR"
    CGROUP=${CGROUP_DIR##*/}
    echo "$CGROUP_DIR" >>"$BATS_TEST_TMPDIR/.cgroups"
}

# in_cgroup DIR COMMAND...: replaces the calling subshell with the command, inside that cgroup.
in_cgroup() {
    echo "$BASHPID" >"$1/cgroup.procs"
    exec "${@:2}"
}

# eventually COMMAND...: retries for up to 30 seconds.
eventually() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        [ "$SECONDS" -lt "$deadline" ] || fail "never true: $*" || return
        sleep 0.05
    done
}

# holds EXPRESSION: asserts arithmetic on decimals, such as "$share >= 0.97".
holds() {
    awk "BEGIN { exit !($1) }" || fail "false: $1"
}

# Filters JSON so that 50.0 becomes 50. From version 1.7, jq prints a number as it was written.
plain_numbers() {
    jq -c 'walk(if type == "number" then . + 0 else . end)'
}

# near VALUE EXPECTED PERCENT
near() {
    holds "($1 - $2) ^ 2 <= ($2 * $3 / 100) ^ 2"
}

clean_up() {
    local pid dir
    if [ -f "$BATS_TEST_TMPDIR/.pids" ]; then
        while read -r pid; do
            kill -KILL "$pid" 2>/dev/null || true
            wait "$pid" 2>/dev/null || true
        done <"$BATS_TEST_TMPDIR/.pids"
    fi
    if [ -f "$BATS_TEST_TMPDIR/.cgroups" ]; then
        while read -r dir; do
            [ -d "$dir" ] || continue
            echo 1 >"$dir/cgroup.kill"
            eventually find "$dir" -depth -type d -delete 2>/dev/null
        done <"$BATS_TEST_TMPDIR/.cgroups"
    fi
}
