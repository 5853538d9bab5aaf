#!/usr/bin/env bats
# The shared walker on the host, over saved registers and memory, at every instruction of a stretch of
# a program. It needs no BPF and no privilege.

load common
load symbols

# exact MILLISECONDS STEPS COMMAND...: no walk has a wrong frame, and all but MOST_CUT are whole.
exact() {
    "$TOOLS/replay" -v "$@" 2>faults | tee verdict
    head faults
    jq -e --argjson steps "$2" --argjson cut "${MOST_CUT:-0}" '.wrong == 0 and .whole >= $steps - $cut' verdict
}

@test "replayed walks are exact in the PLT and the lazy binder" {
    LD_BIND_NOT=1 exact 20 4000 "$WORKLOADS/chains" 9000 binder
}

@test "replayed walks are exact where every rule is inferred" {
    needs musl-gcc
    musl-gcc -O2 -static -s -fno-asynchronous-unwind-tables -fno-unwind-tables \
        "$ROOT/tests/inputs/stacks/known_chain.c" -o stripped
    # In a stripped file, nothing shows that a stub which only jumps through a pointer is a function.
    MOST_CUT=75 exact 0 15000 ./stripped 9000
}

@test "replayed walks are exact in OpenSSL's assembly" {
    exact 100 8000 openssl speed -seconds 20 rsa2048
}
