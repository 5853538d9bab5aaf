#!/usr/bin/env bats
# Go programs that call C, from the oldest Go and the newest: their names, and their stacks.

load common
load symbols
load stacks

# build_switches GO FLAG...
build_switches() {
    GOCACHE=$KT_BUILD/go-cache GOFLAGS='' CGO_ENABLED=1 CC=gcc env -C "$ROOT/tests/stacks/switches" \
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
