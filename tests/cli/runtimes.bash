# For the tests of runtimes. A file that uses `at` sets SCENES, its program of known chains.
# shellcheck disable=SC2034 # the variables are for the files that load this one

# Any number of native frames: only a runtime's frame has a bracket in its name.
C='(;[^;(]*)*'

setup() {
    needs_bpf
    # A scene waits this long before it begins, so that its interpreter's file has been read.
    export SETTLE=0.3
    cd "$BATS_TEST_TMPDIR" || return
}

# at FUNCTION [COMMENT]: matches its frame, at the line of $SCENES that ends in "in COMMENT".
at() {
    local line='[0-9]+'
    [ $# -eq 1 ] || line=$(grep -n " in $2\$" "$SCENES" | cut -d: -f1)
    echo ";$1 [(][^;]*${SCENES##*/}:${line}[)]"
}

# pairs_agree FIRST SECOND: the patterns match two frames in a row, each up to a number of two digits.
# At least 15 different pairs occur, and in each the numbers are the same.
pairs_agree() {
    grep -o "$1..[^;]*;$2.." out.folded | sort -u >pairs
    holds "$(wc -l <pairs) >= 15"
    run ! grep -v "$1\(..\).*$2\1" pairs
}

# checks_layout SOURCE PROGRAM FLAG...: builds a layout.c with those flags, and runs it on PROGRAM.
checks_layout() {
    gcc -O1 -w -D_GNU_SOURCE -I "$ROOT/bpf/shared" -iquote "$ROOT/src" "${@:3}" -o layout "$1" \
        "$KT_BUILD/libktally-internal.a" -lelf -lz -lzstd -ldeflate -llzma -lxxhash -liberty
    ./layout "$2"
}

# joins OPTIONS COMMAND...: profiles a command from the time that it has made the file `started`.
joins() {
    rm -f started
    SETTLE=0 background "${@:2}"
    eventually test -e started
    # shellcheck disable=SC2086 # several options
    profile $1 -p "$PID"
    kill "$PID"
    wait "$PID" || true
}

# Whether a recorder and its readers sleep, and so have read the files that they have met.
is_idle() {
    ! grep -qs '^State:.[RD]' "/proc/$1"/task/*/status || return
    local child children
    children=$(cat "/proc/$1"/task/*/children 2>/dev/null)
    for child in $children; do
        ! grep -qs ^ktally "/proc/$child/comm" || is_idle "$child" || return
    done
}

stays_idle() {
    for _ in 1 2 3 4; do
        sleep 0.03
        is_idle "$1" || return
    done
}
