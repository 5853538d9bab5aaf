#!/usr/bin/env bats
# The table compiler, against readelf and against what each kind of linker really writes.

load common
load symbols

AT_ENTRY="register r7+8 0 cfa-8 same+0 00000000*"

agrees_with_readelf() {
    /usr/bin/python3 "$ROOT/tests/oracles/compare_frames.py" "$TOOLS/dump_table" "$1" >counts
    holds "$(awk '$2 == "agree" { print $1 }' counts) >= $2"
    holds "$(awk '$2 == "replaced" { n = $1 } END { print n + 0 }' counts) < 10"
}

# rule_at FILE ADDRESS
rule_at() {
    local offset address
    read -r _ offset address _ < <(readelf -lW "$1" | grep 'LOAD.*R E')
    "$TOOLS/dump_table" "$1" | awk -v wanted="$(printf 'x%08x' $((0x$2 - address + offset)))" '
        "x" $1 <= wanted { rule = substr($0, 10) } END { print rule ? rule : "none" }'
}

# rule_is FILE SYMBOL PATTERN
rule_is() {
    is "$(rule_at "$1" "$(address_of "$1" "$2")")" "$3"
}

x86_only() {
    [ "$(uname -m)" = x86_64 ] || lacks_hardware "x86-64 only"
}

@test "libc, libstdc++ and cc1 agree with readelf on every row, in under 8 bytes a row" {
    for file in "$(gcc -print-file-name=libc.so.6)" "$(gcc -print-file-name=libstdc++.so.6)" \
        "$(gcc -print-prog-name=cc1)"; do
        agrees_with_readelf "$file" 10000
        echo "# ${file##*/}: $(paste -s -d, counts | sed 's/,/, /g')" >&3
        "$TOOLS/dump_table" -s "$file" | jq -e '.bytes <= 8 * .rows and .unsupported < 10'
    done
}

@test "arm64's libc agrees with readelf" {
    [ -f /usr/aarch64-linux-gnu/lib/libc.so.6 ] || skip "needs libc6-arm64-cross"
    agrees_with_readelf /usr/aarch64-linux-gnu/lib/libc.so.6 10000
}

@test "rows are keyed by file offset in every layout" {
    needs ld.lld mold
    for flags in -no-pie -fuse-ld=lld -fuse-ld=mold "-fuse-ld=lld -no-pie" -Wl,--no-eh-frame-hdr \
        -Wl,-z,max-page-size=0x200000 -Wl,-z,noseparate-code; do
        # shellcheck disable=SC2086 # several flags
        build program $flags
        agrees_with_readelf program 8
    done
}

@test ".debug_frame fills in for .eh_frame, compressed or not" {
    build plain -g -fno-asynchronous-unwind-tables -fno-unwind-tables
    agrees_with_readelf plain 8
    rule_is plain exported "register *"
    objcopy --compress-debug-sections plain packed
    is "$("$TOOLS/dump_table" packed)" "$("$TOOLS/dump_table" plain)"
}

@test "a file with no section headers keeps the rows of its FDEs" {
    build program
    cp program bare
    drop_section_headers bare
    for symbol in _start main hidden exported; do
        address=$(address_of program $symbol 4)
        is "$(rule_at bare "$address")" "$(rule_at program "$address")"
        is "$(rule_at bare "$address")" "r*"
    done
}

@test "expressions, gaps, entry code and a sigreturn with no FDE" {
    x86_only
    gcc -nostdlib -static -o rules "$SOURCES/rules.s"
    rule_is rules in_entry root
    rule_is rules after_entry none
    rule_is rules cfa_in_r10 "register r10+0 0 cfa-8 same+0 00000000*"
    rule_is rules like_gcc "deref r6-8 0 cfa-8 fp+0 0000000f"
    rule_is rules like_openssl "deref r7+40 8 cfa-8 same+0 00000000*"
    rule_is rules above_array "indexed r9+8 8 cfa-8 same+0 00000000"
    rule_is rules multiplies unsupported
    rule_is rules like_vfork "register r7+0 0 register+5 same+0 00000000*"
    rule_is rules very_large "register r7+268435464 0 cfa-8 same+0 00000000*"
    rule_is rules in_false_fde "register r7+16 0 cfa-8 same+0 00000002 inferred"
    rule_is rules gap none
    rule_is rules before_sigreturn signal
    rule_is rules sigreturn signal
    rule_is rules after_sigreturn none
    "$TOOLS/dump_table" -s rules | jq -e '.unsupported == 1'
}

@test "each linker's PLT and start-up stubs have rules" {
    x86_only
    needs ld.lld mold
    for linker in bfd lld mold; do
        build $linker -fuse-ld=$linker -Wl,-z,lazy
        for symbol in _init _fini frame_dummy register_tm_clones deregister_tm_clones \
            __do_global_dtors_aux; do
            rule_is $linker $symbol "$AT_ENTRY"
        done
        is "$(rule_at $linker "$(address_of $linker _init 12)")" "register r7+16 *"
        is "$(rule_at $linker "$(address_of $linker __do_global_dtors_aux 26)")" \
            "register r7+16 0 cfa-8 cfa-16 00000000 inferred"
    done
    for linker in bfd lld; do
        is "$(rule_at $linker "$(section_at $linker .plt)")" "register r7+16 *"
        is "$(rule_at $linker "$(section_at $linker .plt 6)")" "register r7+24 *"
        is "$(rule_at $linker "$(section_at $linker .plt 16)")" "plt r7+8 11 *"
    done
    is "$(rule_at mold "$(section_at mold .plt 12)")" "register r7+24 *"
    is "$(rule_at mold "$(section_at mold .plt 32)")" "$AT_ENTRY"
    build ibt -fuse-ld=lld -Wl,-z,lazy,-z,force-ibt 2>/dev/null
    is "$(rule_at ibt "$(section_at ibt .plt 16)")" "plt r7+8 9 *"
    is "$(rule_at ibt "$(section_at ibt .plt.sec 4)")" "$AT_ENTRY"
}

@test "the loader's entry code is a root, and a library's entry point is not" {
    build program
    loader=$(readelf -lW program | sed -n 's/.*interpreter: \(.*\)]/\1/p')
    entry=$(readelf -h "$loader" | awk '/Entry/ { print $4 }')
    for plus in 4 7 56; do
        is "$(rule_at "$loader" "$(printf %x $((entry + plus)))")" root
    done
    build library.so -shared -fPIC -fno-asynchronous-unwind-tables -fno-unwind-tables -Wl,-e,exported
    rule_is library.so exported "register * inferred"
}

@test "arm64: signed returns, the PLT, .init and sigreturn" {
    needs clang ld.lld
    clang --target=aarch64-linux-gnu -nostdlib -shared -fuse-ld=lld -o arm "$SOURCES/arm64.s" -Wl,-e,_start
    rule_is arm in_entry root
    rule_is arm signed "register r31+0 0 same+0 same+0 00000000*"
    rule_is arm framed "register r31+32 0 cfa-24 cfa-32 00000000"
    rule_is arm before_sigreturn "none"
    is "$(rule_at arm "$(address_of arm before_sigreturn 3)")" signal
    rule_is arm in_init "register r31+16 0 cfa-8 cfa-16 00000000 inferred"
    rule_is arm leaving_init "register r31+0 0 same+0 same+0 00000000*"
    is "$(rule_at arm "$(section_at arm .plt 4)")" "register r31+16 0 cfa-8 *"
    is "$(rule_at arm "$(section_at arm .plt 36)")" "register r31+0 0 same+0 *"
    is "$(section_at arm .plt 40 | "$TOOLS/name_code" arm)" "$(section_at arm .plt 32) imported@plt"
}

@test "Go has rules from its function table" {
    x86_only
    needs go
    build_go program
    "$TOOLS/dump_table" program >rows
    rule_is program main.leaf "$AT_ENTRY"
    is "$(rule_at program "$(address_of program main.caller 24)")" "register r7+?? 0 cfa-8 cfa-16 00000000"
    rule_is program runtime.goexit.abi0 root
    is "$(grep -c ' signal' rows)" 1
}

@test "rules inferred from instructions agree with the compiler's, on both architectures" {
    [ -f /usr/aarch64-linux-gnu/lib/libc.so.6 ] || skip "needs libc6-arm64-cross"
    for file in "$(command -v bash)" /usr/aarch64-linux-gnu/lib/libc.so.6; do
        /usr/bin/python3 "$ROOT/tests/oracles/compare_inferred.py" "$TOOLS/dump_table" "$file" | tee counts
        jq -e '1000 * .wrong < .right and 20 * .missing < .right' counts
    done
}

@test "Go for arm64 has a rule for each of its stack switches" {
    needs go
    GOARCH=arm64 build_go program
    "$TOOLS/dump_table" program >rows
    grep -q ' go_c_call r31+8 16 cfa-16 cfa-24 ' rows
    grep -q ' go_system r31+16 1[0-9][0-9] cfa-16 cfa-24 ' rows
    grep -qE ' go_grow r0\+(88|96) ' rows
}

@test "a cut-off file is an error that says so" {
    build program
    head -c $((0x$(section_at program .eh_frame 40))) program >short
    run -1 "$TOOLS/dump_table" short
    is "$output" "*.eh_frame*cut off*"
    run -1 "$TOOLS/dump_table" "$SOURCES/program.c"
    is "$output" "*not an ELF file"
}
