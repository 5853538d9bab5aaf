#!/usr/bin/env bats
# Go programs that call C, from the oldest Go and the newest: their names, and their stacks.

load common
load symbols
load stacks

# build_switches GO FLAG...
build_switches() {
    # shellcheck disable=SC2153 # common.bash sets ROOT
    GOCACHE=$KT_BUILD/go-cache GOFLAGS='' CGO_ENABLED=1 CC=gcc env -C "$ROOT/tests/inputs/stacks/switches" \
        "$1" build -buildvcs=false -o "$PWD/switches" "${@:2}" .
}

names_are_right() {
    local symbol
    strip -o stripped switches
    for symbol in main.leaf main.main runtime.main; do
        is "$(address_of switches $symbol 1 | "$TOOLS/name_code" -n stripped)" \
            "$(address_of switches $symbol) $symbol"
    done
}

@test "Go functions have their own names when the C linker puts other code first" {
    needs go ld.lld
    needs_conda go 1.26
    local go
    for go in go "$CONDA/bin/go"; do
        build_switches "$go"
        names_are_right
        build_switches "$go" -ldflags='-extldflags=-fuse-ld=lld' -buildmode=pie
        names_are_right
    done
}

@test "samples in C, the vDSO, callbacks and on the system stack reach the goroutine's root" {
    needs go
    needs_conda go 1.22
    needs_conda go 1.26
    local go late root='runtime.goexit;(main.main.[a-z0-9]+;)?main.run'
    local to_c='runtime.cgocall;runtime.asmcgocall'
    local back='calledBack;crosscall2;(runtime.cgocallback[g1]*;)+_cgoexp[^;]*;main.calledBack'
    for go in go "$KT_CONDA"/go-1.{22,26}/bin/go; do
        "$go" version
        build_switches "$go"
        sample -- ./switches 60 plain inC callbacks fromThread vdso systemStack shortCalls growing
        # How many samples come before their table depends on the machine's load.
        late=$(sed -nE 's/.*truncated:.* late_budget ([0-9]+).*/\1/p' summary)
        holds "200 * ($(weight out.folded truncated) - ${late:-0}) <= $(weight out.folded)"
        grep -v truncated out.folded >whole.folded
        chain_is whole.folded main._Cfunc_c_outer "$root;main.inC;main._Cfunc_c_outer"
        holds "$(weight whole.folded "$root;main.inC;[^;]+;$to_c;c_outer;c_leaf") > 50"
        chain_is whole.folded 'c_calls_back;c_outer' \
            "$root;main.callbacks;([^;]+;$to_c;c_calls_back;$back;)?[^;]+;$to_c;c_calls_back;c_outer"
        chain_is whole.folded 'c_thread;.*main.leaf' "[^;]+;[^;]+;c_thread;$back;main.plain;main.leaf"
        holds "$(weight whole.folded "$root;main.vdso;(time.[a-zA-Z]+;)*time.now;") > 20"
        chain_is whole.folded 'runtime.Stack.func1' \
            "$root;main.systemStack;runtime.Stack;runtime.systemstack;runtime.Stack.func1"
        holds "$(weight whole.folded "$root;main.growing;(main.descend;)+runtime.morestack;runtime.newstack") > 0"
    done
}

@test "the first samples in C, which come before any table, have their Go callers" {
    needs go
    build_switches go
    # shellcheck disable=SC2016 # the inner shell expands it
    sample -- bash -c "$STOP_KTALLY"' ./switches 20 inC; kill -CONT $PPID'
    holds "$(said summary 'late walks') > 20"
    holds "$(weight out.folded 'goexit;.*main.inC;.*c_leaf') > 20"
}
