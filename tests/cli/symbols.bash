# What the tests of unwind tables and names share.
# shellcheck disable=SC2034 # the variables are for the files that load this one

SOURCES=$ROOT/tests/inputs/symbols
TOOLS=$KT_BUILD/tools

# needs PROGRAM...: skips without them; in CI that is a failure.
needs() {
    local program
    for program; do
        ! command -v "$program" >/dev/null || continue
        [ -z "${CI:-}" ] || fail "$program is missing" || return
        skip "needs $program"
    done
}

# build OUTPUT FLAG...: compiles program.c.
build() {
    "${COMPILER:-gcc}" -O2 -fno-optimize-sibling-calls -o "$1" "$SOURCES/program.c" "${@:2}"
}

build_go() {
    GOCACHE=$KT_BUILD/go-cache GOFLAGS='' CGO_ENABLED=0 go build -o "$1" "${@:2}" "$SOURCES/program.go"
}

# address_of FILE SYMBOL [PLUS], in hexadecimal.
address_of() {
    printf '%x\n' $((0x$(nm "$1" | awk -v name="$2" '$3 == name { print $1; exit }') + ${3:-0}))
}

# section_at FILE SECTION [PLUS]
section_at() {
    printf '%x\n' $((0x$(readelf -SW "$1" | sed -n "s/.*] $2  *[A-Z_]*  *\([0-9a-f]*\) .*/\1/p") + ${3:-0}))
}

# is ACTUAL PATTERN
is() {
    # shellcheck disable=SC2053 # it is a pattern
    [[ $1 == $2 ]] || fail "got '$1', expected '$2'"
}

drop_section_headers() {
    printf '\0\0\0\0\0\0\0\0' | dd of="$1" bs=1 seek=40 conv=notrunc status=none
    printf '\0\0\0\0' | dd of="$1" bs=1 seek=60 conv=notrunc status=none
}

# split_debug FILE DEBUG_FILE: moves symbols and DWARF out.
split_debug() {
    mkdir -p "$(dirname "$2")"
    objcopy --only-keep-debug --compress-debug-sections "$1" "$2"
    strip "$1"
}

build_id_of() {
    readelf -n "$1" | sed -n 's/.*Build ID: //p'
}

# add_mini_debug_info FILE: strips it, as Fedora does.
add_mini_debug_info() {
    objcopy --only-keep-debug "$1" mini
    objcopy --strip-all --keep-symbol=hidden mini
    xz mini
    strip "$1"
    objcopy --add-section .gnu_debugdata=mini.xz "$1"
}

# profile OPTION... -- COMMAND...: into out.folded.
profile() {
    ktally record -F 999 -o out.folded "$@" 2>stderr || fail "$(cat stderr)"
}

# times_over COUNT PATTERN: the pattern so many times over, since some awks lack {COUNT}.
times_over() {
    local left
    for ((left = $1; left; left--)); do
        printf %s "$2"
    done
}

# share_of CHAIN AMONG LEAST: of the samples in out.folded that match the second regular
# expression, at least this share match the first.
share_of() {
    CHAIN=$1 AMONG=$2 awk -v least="$3" '
        $0 ~ ENVIRON["AMONG"] { all += $NF; if ($0 ~ ENVIRON["CHAIN"]) good += $NF; else other = $0 }
        END {
            if (all && good >= least * all) exit
            printf "%d of %d samples match %s\nanother: %s\n", good, all, ENVIRON["CHAIN"], other
            exit 1
        }' out.folded
}
