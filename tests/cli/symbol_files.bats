#!/usr/bin/env bats
# Names from files, as each toolchain and distribution leaves them.

load common
load symbols

# names_in FILE ADDRESS OPTION...: without source files, and without the function's address.
names_in() {
    "$TOOLS/name_code" "${@:3}" "$1" <<<"$2" | sed 's/ @[^;]*//g; s/^[0-9a-f]* \?//'
}

# every_address FILE SYMBOL
every_address() {
    local start size
    read -r start size _ < <(nm -S "$1" | awk -v name="$2" '$4 == name')
    seq $((0x$start)) $((0x$start + 0x$size - 1)) | xargs printf '%x\n'
}

# Builds `program` with DWARF, and sets LOOP to an address in the innermost inlined function.
build_with_loop() {
    build program -g "$@"
    LOOP=$(address_of program hidden 36)
    is "$(names_in program "$LOOP")" "hidden;inlined;innermost"
}

@test "inlined functions, files and lines agree with addr2line" {
    needs clang
    for compiler in gcc clang; do
        for version in 4 5; do
            COMPILER=$compiler build program -gdwarf-$version
            every_address program hidden >addresses
            "$TOOLS/name_code" program <addresses | cut -d' ' -f2- >ours
            addr2line -a -f -i -e program <addresses | awk '
                /^0x/ { if (NR > 1) print chain; chain = ""; next }
                { name = $1; getline; chain = name " @" $1 (chain ? ";" chain : "") }
                END { print chain }' | sed 's/:?/:0/' >theirs
            diff ours theirs
            grep -q '^hidden @.*program.c:20;inlined @.*:15;innermost @.*:10$' ours
        done
    done
    is "$(names_in program "$(address_of program hidden 16)" -n)" hidden
}

@test "a stripped file gives exported names and function starts, never a neighbour's name" {
    build program -rdynamic -fno-toplevel-reorder
    strip -o stripped program
    for state in with_section_headers without; do
        is "$(names_in stripped "$(address_of program exported 5)")" exported
        is "$(every_address program hidden | "$TOOLS/name_code" stripped | uniq)" \
            "$(address_of program hidden)"
        [ $state = without ] || drop_section_headers stripped
    done
    padding=$(printf %x $((0x$(every_address program _start | tail -n 1) + 1)))
    is "$(names_in program "$padding")" ""
}

@test "PLT entries are named after what they call" {
    needs ld.lld mold
    for flags in -fuse-ld=bfd -Wl,-z,ibtplt "-fuse-ld=lld" -Wl,-z,now; do
        build program "$flags"
        objdump -d program | sed -n 's/^0*\([0-9a-f]*\) <\([a-z_]*@plt\)>:/\1 \2/p' >theirs
        grep -q clock@plt theirs
        while read -r address _; do
            printf '%x\n' $((0x$address + 5))
        done <theirs | "$TOOLS/name_code" program >ours
        diff ours theirs
    done
    build program -fuse-ld=mold
    # shellcheck disable=SC2016 # mold's own name for the entry
    is "$(names_in program "$(address_of program 'clock$plt' 5)")" clock@plt
}

@test "the best of several aliases is the public one" {
    libc=$(gcc -print-file-name=libc.so.6)
    objcopy -R .note.gnu.build-id -R .gnu_debuglink "$libc" alone.so 2>/dev/null
    for name in malloc free read write __libc_start_main; do
        address=$(nm -D "$libc" | awk -v name="$name@@" 'index($3, name) == 1 { print $1 }')
        is "$(names_in "$libc" "$address" -n)" $name
        is "$(names_in alone.so "$address" -n)" $name
    done
}

@test "a debug file is found by build id under the process's root, and must match" {
    build_with_loop -Wl,--build-id
    id=$(build_id_of program)
    debug=root/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug
    split_debug program "$debug"
    is "$(names_in program "$LOOP")" ""
    is "$(names_in program "$LOOP" -r root)" "hidden;inlined;innermost"

    mv "$debug" outside
    ln -s "$PWD/outside" "$debug"
    is "$(names_in program "$LOOP" -r root)" ""
    rm "$debug"
    mkfifo "$debug"
    is "$(names_in program "$LOOP" -r root)" ""
    rm "$debug"
    build "$debug" -g -Wl,--build-id=0x1234
    is "$(names_in program "$LOOP" -r root)" ""
}

@test "a debug file is found by debuglink, and its checksum must match" {
    build_with_loop -Wl,--build-id=none
    split_debug program program.debug
    objcopy --add-gnu-debuglink=program.debug program
    is "$(names_in "$PWD/program" "$LOOP")" "hidden;inlined;innermost"
    mkdir .debug
    mv program.debug .debug
    is "$(names_in "$PWD/program" "$LOOP")" "hidden;inlined;innermost"
    echo >>.debug/program.debug
    is "$(names_in "$PWD/program" "$LOOP")" ""
}

@test "DWARF in .zdebug sections is read, unless it would unpack to over the limit" {
    build_with_loop
    objcopy --compress-debug-sections=zlib-gnu program
    is "$(names_in program "$LOOP")" "hidden;inlined;innermost"
    read -r _ _ _ offset _ < <(readelf -SW program | grep -o ' \.zdebug_info .*')
    printf '\x7f' | dd of=program bs=1 seek=$((0x$offset + 8)) conv=notrunc status=none
    is "$(names_in program "$LOOP")" hidden
}

@test "DWARF that dwz moved to a shared file" {
    needs dwz
    build_with_loop
    cp program twin
    dwz -m shared.debug program twin
    is "$(names_in "$PWD/program" "$LOOP")" "hidden;inlined;innermost"
    rm shared.debug
    mkfifo shared.debug
    is "$(names_in "$PWD/program" "$LOOP")" hidden
}

@test "MiniDebugInfo adds to .dynsym" {
    build_with_loop -rdynamic
    exported=$(address_of program exported)
    add_mini_debug_info program
    is "$(names_in program "$LOOP")" hidden
    is "$(names_in program "$exported")" exported
}

@test "debuginfod is asked only on request" {
    build_with_loop -Wl,--build-id
    split_debug program "server/buildid/$(build_id_of program)/debuginfo"
    export DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_CACHE_PATH=$PWD/cache
    is "$(names_in program "$LOOP")" ""
    [ ! -e cache ]
    is "$(names_in program "$LOOP" -d)" "hidden;inlined;innermost"
    run ldd "$TOOLS/name_code"
    [[ $output != *curl* ]]
}

@test "a stripped Go program has functions, files and lines" {
    needs go
    build_go program
    strip -o stripped program
    is "$(address_of program main.caller 1 | "$TOOLS/name_code" stripped)" \
        "$(address_of program main.caller) main.caller @$SOURCES/program.go:15"
}
