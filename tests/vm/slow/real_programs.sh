# shellcheck shell=bash
# guests: native x86-7+memory=2048
# timeout: 900
# packages: gcc libc6-dev libxxhash-dev python3
# files: src tests/inputs/python/scenes.py
# Whole stacks of programs as Debian ships them, from this system's compilers: `make test-real`.

# share_is_whole AMONG CHAIN: 97% of the samples that match the first pattern match the second too.
share_is_whole() {
    local all whole
    read -r whole all < <(awk -v among="$1" -v chain="$2" '
        $0 ~ among { all += $NF; if ($0 ~ chain) whole += $NF }
        END { print whole + 0, all + 0 }' out.folded)
    note "$whole of $all samples are whole"
    grep -E "$1" out.folded | grep -vE "$2" | head -n 5
    holds "$all >= 30 && $whole >= 0.97 * $all"
}

# The demo compiles the whole folder. Under emulation one file is work enough.
test_the_demos_compiler() {
    local sources=("$ROOT"/src/profile/*.c)
    [ "$GUEST" = native ] || sources=("$ROOT/src/profile/merge.c")
    ktally record -o out.folded -- gcc -O2 -S -D_GNU_SOURCE "-I$ROOT/src" "${sources[@]}"
    share_is_whole '^cc1;' '^cc1;_(dl_)?start(_user)?;'
}

test_python() {
    ktally record -o out.folded -- /usr/bin/python3 "$ROOT/tests/inputs/python/scenes.py" chain 2
    share_is_whole ';Py_RunMain;|truncated' '^python3;_start;'
    share_is_whole ';spin ' '^python3;_start;.*;<module> .*;chain .*;Shop.serve .*;spin .[^;]*scenes.py:'
}
