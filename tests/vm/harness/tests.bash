# Runs the test_* functions of one file, in the order written, with the helpers of the bats tests.
# $GUEST is the guest's name, and $CGROUPS its layout: v2, v1 or hybrid.
# shellcheck disable=SC2317,SC2034 # the helpers and their variables are for the test files

SKIPPED=77

bats_require_minimum_version() { :; }

skip() {
    note "$*"
    exit "$SKIPPED"
}

# shellcheck source=tests/cli/common.bash
source "${BASH_SOURCE[0]%/*}/../../cli/common.bash"

# Prints even when the test passes; other output is shown only for a failure.
note() {
    echo "$*" >&3
}

# patiently COMMAND...: as `eventually`, for what takes minutes in a guest on a busy machine.
patiently() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        [ "$SECONDS" -lt "$deadline" ] || fail "never true: $*" || return
        sleep 1
    done
}

# On cgroup v1 a cgroup has the same name in each hierarchy, and CGROUP_DIR is perf_event's.
if [ "${CGROUPS:-}" = v1 ]; then
    make_cgroup() {
        CGROUP_DIR=$(mktemp -d /sys/fs/cgroup/perf_event/ktally-test-XXXXXX)
        CGROUP=${CGROUP_DIR##*/}
    }

    in_cgroup() {
        local hierarchy name=${1#/sys/fs/cgroup/perf_event/}
        for hierarchy in /sys/fs/cgroup/*; do
            [ -d "$hierarchy/$name" ] || mkdir -p "$hierarchy/$name"
            echo "$BASHPID" >"$hierarchy/$name/cgroup.procs"
        done
        exec "${@:2}"
    }
fi

say_where() {
    local i
    for i in "${!FUNCNAME[@]}"; do
        [[ ${FUNCNAME[i]} != test_* ]] || echo "failed at line ${BASH_LINENO[i - 1]}" >&2
    done
}

run_test() (
    set -eE
    trap say_where ERR
    trap 'set +e; trap - ERR; teardown' EXIT
    setup
    "$1"
)

# shellcheck source=/dev/null
source "$1" || exit
mapfile -t tests < <(sed -n 's/^\(test_[A-Za-z0-9_]*\) *().*/\1/p' "$1")
for name in "${tests[@]}"; do
    [[ $name == *"$ONLY"* ]] || continue
    BATS_TEST_TMPDIR=$(mktemp -d)
    run_test "$name" 3>&1 >"$BATS_TEST_TMPDIR.log" 2>&1
    case $? in
    0) echo "== pass $name" ;;
    "$SKIPPED") echo "== skip $name" ;;
    *)
        echo "== fail $name"
        tail -n 60 "$BATS_TEST_TMPDIR.log" | sed 's/^/    /'
        ;;
    esac
done
echo "== end"
