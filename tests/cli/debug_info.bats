#!/usr/bin/env bats
# Debug information that is compressed, split or kept in another file gives what the plain kind does.

load common
load symbols

# names_of FILE: for each address of its own functions.
names_of() {
    seq $((0x$(section_at "$1" .text))) $((0x$(section_at "$1" .fini))) | xargs printf '%x\n' |
        "$TOOLS/name_code" "$1"
}

@test "sections that zstd compressed give the same names and rules" {
    build plain -g -fno-asynchronous-unwind-tables -fno-unwind-tables
    objcopy --compress-debug-sections=zstd plain packed
    readelf -tW packed | grep -q ZSTD
    names_of plain >expected
    grep -q 'hidden @.*;inlined @.*;innermost @' expected
    names_of packed | diff expected -
    "$TOOLS/dump_table" packed | diff <("$TOOLS/dump_table" plain) -
}

@test "rules come from a debug file when the program has none" {
    build program -g -fno-asynchronous-unwind-tables -fno-unwind-tables
    "$TOOLS/dump_table" program >expected
    split_debug program program.debug
    "$TOOLS/dump_table" -d program.debug program | diff expected -
}
