#!/usr/bin/env bats
# Whether samples, rates and functions are weighed fairly: beats, merges, diffs and equal names.

load common
load stacks

# field FUNCTION FIELD ARGUMENT...
field() {
    ktally report --format json "${@:3}" | plain_numbers |
        jq -r --arg name "$1" "select(.function == \$name) | $2"
}

# recorded FILE EVENT PERIOD FUNCTION SAMPLES SECONDS: a profile with a total of 1e9.
recorded() {
    local unit=nanoseconds
    [ "$2" != cycles ] || unit=count
    protoc-c --proto_path="$ROOT/src/format" --encode=kt.pb.Profile pprof.proto >"$1" <<EOF
strings: ["", "samples", "count", "total", "$unit", "$4",
          'ktally.event {"name":"$2","total":"total","samples":"samples","period":$3}']
types [{name: 1 unit: 2}, {name: 3 unit: 4}] comments: 6 duration_ns: ${6}000000000
functions {id: 1 name: 5} locations {id: 1 lines {function_id: 1}}
samples {location_ids: 1 values: [$5, 1000000000]}
EOF
}

@test "a job whose beat is the period is sampled evenly, at the rate asked for" {
    needs_bpf
    ktally record --no-inline -F 100 -o out.folded -o out.pb.gz -- chrt --fifo 1 "$WORKLOADS/beat" 10000 2000 250
    for step in one two three; do
        near "$(weight out.folded "step_$step")" 50 30
    done
    [ "$(field main .total out.pb.gz --value cpu)" -eq $(($(field main .total out.pb.gz) * 10000000)) ]
}

@test "equal work at two rates has equal shares, however the rate was given" {
    for spellings in 'cpu-clock 10000000 cpu-clock 1000000' 'cycles 0 cycles 0' 'cpu-clock 0 cpu-clock 0' \
        'cpu-clock/freq=100/ 10000000 CPU_CLOCK 1000000'; do
        read -r slow slow_period fast fast_period <<<"$spellings"
        recorded a.pb "$slow" "$slow_period" slow 100 1
        recorded b.pb "$fast" "$fast_period" fast 1000 1
        [ "$(field slow .self_pct a.pb b.pb)" = 50 ]
        [ "$(field slow .self a.pb b.pb --value samples)" = 100 ]
        ktally report b.pb a.pb -o both.pb.gz
        [ "$(ktally report both.pb.gz -o -)" = $'fast 1000000000\nslow 1000000000' ]
        [ "$(field slow .self_change_pct a.pb --diff both.pb.gz)" = 50 ]
    done
    recorded c.pb cpu-clock 0 slow 100 1
    [ "$(field slow .self c.pb c.pb)" = 200 ]
    recorded b.pb cpu-clock:u 1000000 fast 1000 1
    [ "$(field slow .self_pct a.pb b.pb)" = 100 ]
}

@test "the rate of a source that is filtered out does not change the weight" {
    for spellings in 'cpu-clock 10000000 1000000' 'cycles 0 0'; do
        read -r event slow_period fast_period <<<"$spellings"
        recorded a.pb "$event" "$slow_period" slow 100 1
        recorded b.pb "$event" "$fast_period" fast 1000 1
        [ "$(ktally report a.pb b.pb --focus slow -o -)" = 'slow 100' ]
        [ "$(ktally report a.pb b.pb --focus fast -o -)" = 'fast 1000' ]
        [ "$(field slow .self_pct a.pb b.pb --focus 'slow|fast')" = 50 ]
    done
}

@test "the losses of a source that has no event are told" {
    recorded a.pb cpu-clock 10000000 work 100 1
    echo 'work 100' >a.folded
    protoc-c --proto_path="$ROOT/src/format" --encode=kt.pb.Profile pprof.proto >failed.pb <<EOF
strings: ["", 'ktally.loss {"kind":"unsampled","reason":"failed_drains","count":3}'] comments: 1
EOF
    for sources in 'a.pb failed.pb' 'failed.pb a.pb' 'failed.pb a.folded'; do
        read -ra files <<<"$sources"
        run -0 ktally report "${files[@]}" -o -
        [[ $output == *"3 unsampled (failed_drains)"*"work 100" ]]
    done
}

@test "a diff gives amounts, of whole runs or a second" {
    recorded a.pb cpu-clock 10000000 work 100 1
    recorded b.pb cpu-clock 1000000 work 1000 4
    [ "$(field work '"\(.self_change) \(.change_unit)"' b.pb --diff a.pb)" = "0 nanoseconds" ]
    [ "$(field work '"\(.self_before) \(.self_after)"' b.pb --diff a.pb --per-second)" = "1000000000 250000000" ]
    [ "$(field work .total_change b.pb --diff a.pb --value samples)" = 900 ]
    run -0 ktally report b.pb --diff a.pb
    [[ $output == *"add --per-second"*"1000.00 before and 1000.00 after"*"runs of 1.00 s and 4.00 s"* ]]

    printf 'a 10\nb 80\nc 10\n' >old.folded
    printf 'a 50\nb 160\nc 1\n' >new.folded
    [ "$(ktally report new.folded --diff old.folded --format json | jq .self_change | xargs)" = "80 40 -9" ]
    run -1 ktally report new.folded --diff old.folded --per-second
}

@test "a program that became twice as slow shows it, at another rate and under another name" {
    needs_bpf
    cp "$WORKLOADS/chains" chains-2
    ktally record --no-inline -F 999 -o a.pb.gz -- "$WORKLOADS/chains" 200 plain
    ktally record --no-inline -F 1999 -o b.pb.gz -- ./chains-2 400 plain
    near "$(field middle .total_before b.pb.gz --diff a.pb.gz)" 2e8 20
    near "$(field middle .total_change b.pb.gz --diff a.pb.gz)" 2e8 30
}

@test "interpreted frames are summed and compared by function, and folded by line" {
    printf 'run (a/x.py:9);work (a/x.py:%s\n' '2) 30' '3) 10' >old.folded
    printf 'run (b/x.py:10);work (b/x.py:%s\n' '3) 30' '4) 10' >new.folded
    [ "$(field 'work (b/x.py)' '"\(.self) \(.self_change) \(.self_change_pct)"' new.folded --diff old.folded)" = "40 0 0" ]
    for name in work 'work (b/x.py)' 'work (b/x.py:3)'; do
        [ "$(field 'run (b/x.py)' .total new.folded --callers "$name")" = 40 ]
    done
    ktally report new.folded -o - | diff - new.folded
    ktally report new.folded --diff old.folded -o - | diff - <(sed -E 's/ [0-9]+$/&&/' new.folded)
    [ "$(field 'work (a/x.py)' .self_pct new.folded old.folded)" = 50 ]
}

@test "functions of one name in two files, and overloads, are separate rows and boxes" {
    needs_bpf
    # Each function faults on its own number of pages.
    local touch='{ volatile char *p = (char *)mmap(0, n << 12, 3, MAP_PRIVATE | MAP_ANON, -1, 0); while (n--) p[n << 12] = 1; }'
    local head='#include <sys/mman.h>'
    printf '%s\n' "$head" "static void hash(int n) $touch" 'void in_library(void) { hash(100); }' >lib.c
    printf '%s\n' "$head" "static void hash(int n) $touch" 'void in_one(void) { hash(200); }' >one.c
    printf '%s\n' "$head" "static void hash(int n) $touch" 'void in_two(void) { hash(300); }' >two.c
    printf '%s\n' "$head" "void f(int n) $touch" "void f(long n) $touch" \
        'extern "C" void in_library(), in_one(), in_two();' \
        'int main() { in_library(); in_one(); in_two(); f(40); f(50L); }' >main.cc
    cc -g -shared -fPIC lib.c -o libh.so
    cc -g one.c two.c main.cc -L. -lh -Wl,-rpath,"$PWD" -o app
    ktally record -e page-faults -c 1 -o out.pb.gz -o out.svg -- ./app

    [ "$(field hash '"\(.self):\(.file | sub(".*/"; "")):\(.source_file)"' out.pb.gz | xargs)" = \
        "300:app:two.c 200:app:one.c 100:libh.so:null" ]
    [ "$(field 'f(int)' .self out.pb.gz) $(field 'f(long)' .self out.pb.gz)" = "40 50" ]
    [ "$(field in_library .total out.pb.gz --callers 'hash [libh.so]')" = 100 ]
    run -2 ktally report out.pb.gz --callers hash
    [[ $output == *"'hash [app, one.c]'"* ]]
    for box in 'hash [libh.so] (100' 'hash [app, two.c] (300' 'f(int) (40' 'f(long) (50'; do
        grep -qF "<title>$box samples" out.svg
    done
}
