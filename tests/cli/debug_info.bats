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

@test "split DWARF gives the same names, from .dwo files and from a package" {
    needs clang llvm-dwp
    local compiler
    echo 'int other(int x) { return 3 * x; }' >other.c
    # Where a unit's code is all in one section, its ranges count from the unit's start.
    for compiler in {gcc,clang}" -gdwarf-"{4,5} "gcc -gdwarf-5 -fno-reorder-functions"; do
        echo "$compiler"
        rm -f ./*.dwo ./*.dwp
        $compiler -O2 other.c "$SOURCES/program.c" -o plain
        $compiler -O2 -gsplit-dwarf -c other.c "$SOURCES/program.c"
        $compiler other.o program.o -o split
        names_of plain >expected
        grep -q 'hidden @.*;inlined @.*;innermost @' expected
        names_of split | diff expected -
        # The packer of LLVM 14 cannot take gcc's DWARF 5.
        [[ $compiler != "gcc -gdwarf-5"* ]] || continue
        llvm-dwp other.dwo program.dwo -o split.dwp
        rm ./*.dwo
        names_of split | diff expected -
    done
}

@test "a .dwo file of another build is not used" {
    gcc -O2 -g -gsplit-dwarf -c "$SOURCES/program.c"
    gcc program.o -o program
    gcc -O2 -g -gsplit-dwarf -Dinnermost=renamed -c "$SOURCES/program.c"
    names_of program >names
    grep -q ' hidden @' names
    [ "$(grep -c ';' names)" -eq 0 ]
}
