#!/usr/bin/env bats
# Each source of names, through `ktally record`.

load common
load symbols

setup() {
    needs_bpf
    cd "$BATS_TEST_TMPDIR" || return
}

@test "inlined functions are frames, unless --no-inline" {
    build program -g
    profile -- ./program 100
    share_of ';main;exported;hidden;inlined;innermost[; ]' ';exported;' 0.7
    profile --no-inline -- ./program 100
    share_of ';main;exported;hidden[; ]' ';exported;' 0.7
    run ! grep -q innermost out.folded
}

@test "an unnamed function of a stripped file is one frame, at its start" {
    build program -rdynamic
    strip -o stripped program
    profile -- ./stripped 100
    share_of ";main;exported;stripped[+]0x$(address_of program hidden)[; ]" ';exported;stripped' 1
}

@test "debuglink, MiniDebugInfo, and debuginfod on request" {
    build linked -g -Wl,--build-id
    cp linked packed
    cp linked served
    split_debug linked .debug/linked.debug
    objcopy --add-gnu-debuglink=.debug/linked.debug linked
    add_mini_debug_info packed
    split_debug served "server/buildid/$(build_id_of served)/debuginfo"
    export DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_CACHE_PATH=$PWD/cache

    profile -- sh -c './linked 60; ./packed 60; ./served 60'
    share_of ';exported;hidden;inlined;innermost' '^linked;' 0.6
    share_of ';hidden[; ]' '^packed;' 0.6
    share_of ';served[+]0x[0-9a-f]* ' '^served;' 0.6
    [ ! -e cache ]
    profile --debuginfod -- ./served 60
    share_of ';exported;hidden;inlined;innermost' '^served;' 0.6
}

@test "C++ is demangled, inlined methods too" {
    g++ -O2 -g -o program "$SOURCES/program.cc"
    profile -- ./program
    share_of ';main;shapes::Grid<long>::fill;shapes::Grid<long>::step[; ]' ';main;' 0.7
}

@test "a stripped Go program shows a frameless leaf under its caller" {
    needs go
    build_go program -ldflags='-s -w'
    profile -- ./program
    share_of '^program;runtime.goexit;runtime.main;main.main;main.caller;main.leaf[; ]' 'main.leaf' 0.95
}

@test "kernel frames are named" {
    profile -- dd if=/dev/zero of=/dev/null bs=4M count=1000 status=none
    share_of 'sys_read_.k.;.*(read_zero|read_iter_zero)_.k.' '_.k. ' 0.5
}
