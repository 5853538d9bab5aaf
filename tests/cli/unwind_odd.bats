#!/usr/bin/env bats
# Stacks through code without unwind rules, fibers, moved code and 32-bit programs.

load common
load symbols
load stacks

NO_RULES=(-fno-asynchronous-unwind-tables -fno-unwind-tables)

# judged COMMAND...: at least 99% of its samples are whole, and under 0.1% have a wrong frame.
judged() {
    sample -- "$@"
    /usr/bin/python3 "$ROOT/tests/oracles/judge_chain.py" <out.folded | tee verdict
    jq -e '.whole > 200 and .whole >= 99 * .cut and 1000 * .wrong < .whole' verdict
}

@test "assembly without rules, and a CFA in another register, have their callers" {
    sample -- "$WORKLOADS/odd_stacks" 60 assembly other_register
    chain_is out.folded in_scratch "$ENTRY;assembly;on_stack;in_scratch"
    chain_is out.folded spoiler "$ENTRY;other_register;in_register;spoiler"
    holds "$(weight out.folded 'in_scratch;leaf') > 5 && $(weight out.folded 'truncated.*;leaf') == 0"
}

@test "an inferred step to an address that follows no call is not believed" {
    sample -- "$WORKLOADS/odd_stacks" 200 forgery
    # A late sample is walked from a copy of the stack, which has no code to check.
    holds "$(weight out.folded 'forged;counts') <= $(said summary 'late walks')"
    "$TOOLS/replay" 20 1000 "$WORKLOADS/odd_stacks" 9000 forgery | jq -e '.cut > 400'
}

@test "fibers are whole" {
    needs g++
    sample -- "$WORKLOADS/odd_stacks" 50 fiber
    chain_is out.folded on_fiber '[^[;]+;on_fiber'
    g++ -O2 "$ROOT/tests/inputs/stacks/boost_fiber.cc" -lboost_context -o boost
    sample -- ./boost
    chain_is out.folded on_fiber 'make_fcontext;[^;]*fiber_entry[^;]*;on_fiber'
}

@test "code that was moved to anonymous memory keeps its names and rules" {
    sample -- "$WORKLOADS/odd_stacks" 50 remapped
    chain_is out.folded leaf "$ENTRY;remapped;leaf"
    [ "$(weight out.folded '\[anon\]')" -eq 0 ]
}

@test "a program with no rules at all has no invented callers, from either compiler" {
    needs clang
    gcc -O2 "${NO_RULES[@]}" "$ROOT/tests/inputs/stacks/known_chain.c" -o by_gcc
    clang -O2 "${NO_RULES[@]}" "$ROOT/tests/inputs/stacks/known_chain.c" -o by_clang
    judged ./by_gcc 200
    judged ./by_clang 200
}

@test "musl is whole, in a static program and as a library, and in a thread" {
    needs musl-gcc
    musl-gcc -Os -static "$ROOT/tests/inputs/stacks/known_chain.c" -o static
    musl-gcc -O2 "$ROOT/tests/inputs/stacks/known_chain.c" -o dynamic
    judged ./static 200
    judged ./dynamic 200
    cat >thread.c <<'END'
#include <pthread.h>
#include <time.h>
static void *spin(void *unused) { while (clock() < CLOCKS_PER_SEC / 20); return unused; }
int main(void) { pthread_t other; pthread_create(&other, 0, spin, 0); return pthread_join(other, 0); }
END
    musl-gcc -O2 -static thread.c -o thread
    sample -- ./thread
    chain_is out.folded spin '_*clone;start;spin'
}

@test "32-bit programs are whole, with rules and without, and in system calls" {
    [ "$(uname -m)" = x86_64 ] || lacks_hardware "x86-64 only"
    [ -f /usr/lib32/libc.so.6 ] || skip "needs libc6-i386"
    local build=(gcc -m32 -O2 -nostdlib "$ROOT/tests/inputs/stacks/known_chain.c" /usr/lib32/libc.so.6)
    "${build[@]}" -o described
    "${build[@]}" "${NO_RULES[@]}" -o bare
    judged ./described 200
    holds "$(weight out.folded '^described;_start;main;.*b8;getppid;.*_\[k\]') > 0"
    judged ./bare 200
}

@test "a stripped program with hot unnamed functions gets one notice that names the cure" {
    build program -Wl,--build-id
    sample -- ./program 50
    [ "$(grep -c 'have no names' summary)" -eq 0 ]
    strip program
    sample -- ./program 50
    [ "$(grep -c "functions of '$PWD/program' that have no names.*debug package.*--debuginfod" summary)" -eq 1 ]
}
