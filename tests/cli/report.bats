#!/usr/bin/env bats
# report on files that the tests write, and so without privilege.

load common

FIXTURES=$ROOT/tests/inputs/profiles

# encode FILE: turns protobuf's text format on standard input into pprof.
encode() {
    protoc-c --proto_path="$ROOT/src/format" --encode=kt.pb.Profile pprof.proto | gzip >"$1"
}

# profile FILE START HOST WORK IDLE: 10 s of another tool's profile, with samples of 10 ms.
profile() {
    encode "$1" <<EOF
strings: ["", "samples", "count", "cpu", "nanoseconds", "main", "work", "idle", "host", "$3",
          "cgroup", "web/a", "webhook", "faults", "/lib/libz.so"]
types [{name: 1 unit: 2}, {name: 3 unit: 4}, {name: 13 unit: 2}]
period_type {name: 3 unit: 4} period: 10000000 time_ns: ${2}000000000 duration_ns: 10000000000
functions [{id: 1 name: 5}, {id: 2 name: 6}, {id: 70 name: 7}]
mappings {id: 1 start: 4096 limit: 65536 file_offset: 256 file: 14}
locations [{id: 1 lines {function_id: 1}}, {id: 2 lines [{function_id: 2}, {function_id: 1}]},
           {id: 3 lines {function_id: 70}}, {id: 9 mapping_id: 1 address: 4112}]
samples {location_ids: 2 values: [$4, ${4}0000000, 50] labels [{key: 8 text: 9}, {key: 10 text: 11}]}
samples {location_ids: [9, 3, 1] values: [$5, ${5}0000000, 1]
         labels [{key: 8 text: 9}, {key: 10 text: 12}]}
EOF
}

two_hosts() {
    profile a.pb.gz 1700000000 a 300 100
    profile b.pb.gz 1700003600 b 2 6
}

# field FUNCTION FIELD ARGUMENT...
field() {
    ktally report --format json "${@:3}" | plain_numbers | jq -r --arg name "$1" "select(.function == \$name) | $2"
}

@test "files merge, and regroup by their labels" {
    two_hosts
    run -0 ktally report a.pb.gz b.pb.gz -o -
    [ "$output" = $'main;idle;libz.so+0x110 106\nmain;work 302' ]
    ktally report a.pb.gz b.pb.gz --by host -o merged.pb.gz
    run -0 ktally report merged.pb.gz --by host --value cpu --focus '^work$' -o -
    [ "$output" = $'a;main;work 3000000000\nb;main;work 20000000' ]
    run -2 ktally report merged.pb.gz --by cgroup
    [[ $output == *"no sample has the key 'cgroup' (keys here: host)"* ]]
    [ "$(field main '.host + ":\(.total)"' a.pb.gz b.pb.gz --by host | xargs)" = "a:400 b:8" ]
}

@test "folded stacks join the samples of a pprof file, in either order" {
    two_hosts
    printf 'main;work 5\r\n' >c.folded
    [ "$(field work .self c.folded a.pb.gz)" = 305 ]
    [ "$(gzip <c.folded | field work .self a.pb.gz - --value cpu-clock)" = 3050000000 ]
}

@test "filters by label, time and frame" {
    two_hosts
    total() { field main .total a.pb.gz b.pb.gz "$@"; }
    [ "$(total --where cgroup=/web/)" = 302 ]
    [ "$(total --where cgroup=/sys/fs/cgroup/web)" = 302 ]
    [ "$(total --where cgroup=/sys/fs/cgroup/unified/)" = 408 ]
    [ "$(total --where host=b --where host=c --where cgroup=webhook)" = 6 ]
    [ "$(total --ignore 'libz|nothing')" = 302 ]
    [ "$(total --since @1700000010)" = 8 ]
    [ "$(total --until 2023-11-15T00:00:00+01:00)" = 400 ]
    [ "$(TZ=UTC-2 total --since '2023-11-15 00:13:25' --until 1h)" = 408 ]
    run -0 ktally report a.pb.gz --since 10m --format json
    [[ $output == "ktally: no samples"* ]]
    run -2 ktally report a.pb.gz --since 2023-02-30
    echo 'main 1' >c.folded
    run -1 ktally report c.folded --since 10m
    [[ $output == *"'c.folded' does not say when"* ]]
    run -2 ktally report c.folded --where comm=main
    [[ $output == *"folded stacks hold keys as frames"* ]]
}

@test "rows are left out by a label, and perf's options are taken" {
    two_hosts
    [ "$(field main .total -i a.pb.gz -i b.pb.gz --stdio --where 'cgroup!=web' --by none)" = 106 ]
    [ "$(field main .total a.pb.gz b.pb.gz --where 'host!=b' --where 'cgroup!=webhook')" = 300 ]
    [ "$(field main .total_before ./?.pb.gz --value samples --where 'host!=b' --base-where 'host!=a')" = 8 ]
    run -0 ktally report a.pb.gz --where 'hots!=a'
    [[ $output == *"leaves none out"* ]]
    run -2 ktally report a.pb.gz --by pod
    [[ $output != *"--by pod"* ]]
    run -2 ktally cost --where 'host!=a'
    [[ $output == *"takes only KEY=VALUE"* ]]
}

@test "the table for people leaves out rows of 0%, and says so" {
    printf 'main;work 100000\nmain;trifle 1\n' >c.folded
    run -0 ktally report c.folded
    [[ $output != *trifle* && $output == *"and 1 more" ]]
    [ "$(field trifle .self c.folded)" = 1 ]
}

@test "files without times are placed at their spans, and one alone is refused" {
    two_hosts
    [ "$(field main '"\(.time):\(.total)"' a.pb.gz b.pb.gz --slice 10m | xargs)" = "0:400 3600:8" ]
    [ "$(field work .total a.pb.gz b.pb.gz --range ..5s)" = 150 ]
    run -1 ktally report a.pb.gz --range 1s..2s
    [[ $output == *"does not say when its samples fell"* ]]
    run -1 ktally report a.pb.gz b.pb.gz --range 2h..
    for wrong in 4s 2s..1s 1s..0 x..2s; do
        run -2 ktally report a.pb.gz --range "$wrong"
    done
}

# held FILE START SECONDS HOST CACHE LEAK: MiB that are resident, and touched too, at 1 sample each.
held() {
    encode "$1" <<EOF
strings: ["", "samples", "count", "resident", "bytes", "touched", "cache", "leak", "host", "$4",
          'ktally.event {"name":"resident","total":"resident","samples":"samples","period":0}']
types [{name: 1 unit: 2}, {name: 3 unit: 4}, {name: 5 unit: 4}] comments: 10
time_ns: $((1700000000 + $2))000000000 duration_ns: ${3}000000000
functions [{id: 1 name: 6}, {id: 2 name: 7}] locations [{id: 1 lines {function_id: 1}}, {id: 2 lines {function_id: 2}}]
samples {location_ids: 1 values: [$5, $(($5 << 20)), $(($5 << 20))] labels {key: 8 text: 9}}
samples {location_ids: 2 values: [$6, $(($6 << 20)), $(($6 << 20))] labels {key: 8 text: 9}}
EOF
}

@test "held memory has a mean over time, adds over hosts, and is never sliced" {
    mib() { field "$1" '.self / 1048576' "${@:2}"; }
    held a1.pb 0 10 a 100 0
    held a2.pb 10 30 a 100 400
    held a3.pb 3560 40 a 100 100
    held b.pb 5 20 b 7 1
    [ "$(mib leak a1.pb a2.pb) $(mib cache a1.pb a2.pb) $(mib cache a1.pb a2.pb --value touched)" = "300 100 200" ]
    [ "$(mib leak a3.pb a1.pb a2.pb) $(mib leak a2.pb a2.pb)" = "200 800" ]
    [ "$(mib leak a1.pb b.pb a2.pb --by none) $(mib cache b.pb a?.pb --focus cache)" = "301 107" ]
    [ "$(mib leak a1.pb a2.pb --range ..5s) $(mib leak a1.pb a2.pb --slice 10s)" = "300 300" ]
    [ "$(field leak '.self_change / 1048576' a2.pb --diff a3.pb --per-second)" = 300 ]
    # 400 samples of 1 MiB against 100: 1.96 times the root of 500.
    [ "$(field leak '.self_change_error / 1048576 | round' a2.pb --diff a3.pb)" = 44 ]
    # 100 MiB for the 80 seconds that were measured, at 1 for each MiB and second.
    [ "$(field cache '.self_memory_cost | round' a?.pb --gib-hour $((1024 * 3600)))" = 8000 ]
    ktally report a1.pb a2.pb -o early.pb.gz
    [ "$(mib leak early.pb.gz a3.pb)" = 200 ]
    ktally report a1.pb a3.pb -o apart.pb.gz
    [ "$(mib leak apart.pb.gz a2.pb) $(mib cache apart.pb.gz a2.pb)" = "200 100" ]
    [ "$(field cache '.self_after / 1048576' apart.pb.gz --diff a1.pb --value touched --per-second)" = 4 ]
    run -0 ktally report a1.pb a2.pb
    [[ $output == "resident: 400.00 MiB +/- 9.8% in 400 samples"*"100.00 MiB  19.60 MiB  25.00%  cache" ]]
}

@test "--fail-over fails for a function that grew, but not for noise or under the limit" {
    printf 'main;parse 2000\nmain;emit 2000\nmain;log 10\n' >old.folded
    printf 'main;parse 2050\nmain;emit 1990\nmain;log 19\n' >same.folded
    printf 'main;parse 2400\nmain;emit 1600\nmain;log 10\n' >new.folded
    ktally report same.folded --diff old.folded --fail-over 0
    ktally report new.folded --diff old.folded --fail-over 25%
    run -3 ktally report new.folded --diff old.folded --fail-over 10 -o change.svg
    [[ $output == *"'parse' grew"*"2000 before and 2400 after (+20.0%)"*"1 cost grew"* && -s change.svg ]]
    run -2 ktally report new.folded --fail-over 10
    run -2 ktally report new.folded --diff old.folded --fail-over -1
}

@test "lines, files and times of a recording have the faults that were made there" {
    needs_bpf
    cat >lib.c <<'EOF'
void touch(volatile char *pages, int count) {
	while (count--) pages[count << 12] = 1;
}
EOF
    cat >app.c <<'EOF'
#include <sys/mman.h>
#include <unistd.h>
void touch(char *pages, int count);
int main(void) {
    char *pages = mmap(0, 1000 << 12, PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    touch(pages, 100);
    usleep(300000);
    touch(pages + (100 << 12), 300);
}
EOF
    cc -g -shared -fPIC lib.c -o libtouch.so
    cc -g app.c -L. -ltouch -Wl,-rpath,"$PWD",-z,now -o app
    ktally record -e page-faults -c 1 -o a.pb.gz -- ./app
    local touches=(a.pb.gz --focus '^touch$')

    [ "$(field main '"\(.line):\(.total)"' "${touches[@]}" --lines | xargs)" = "8:300 6:100" ]
    [ "$(field main .line a.pb.gz --callers touch --lines | xargs)" = "8 6" ]
    [ "$(ktally report "${touches[@]}" --by file --format json | jq "select(.file == \"$PWD/libtouch.so\").self")" = 400 ]
    [ "$(ktally report "${touches[@]}" --by file -o - | cut -d';' -f1 | uniq)" = "$PWD/libtouch.so" ]

    run -0 ktally report "${touches[@]}" --source main
    grep -qE '^ +300 +75.00% +8 +touch\(pages \+' <<<"$output"
    grep -qE '^ +7 +usleep' <<<"$output"
    mkdir moved && mv lib.c moved
    run -0 ktally report "${touches[@]}" --source touch
    [[ $output == *--source-dir* && $output != *while* ]]
    ktally report "${touches[@]}" --source touch --source-dir moved | grep -qE ' 400 +100.00% +2 {10}while'

    # The sleep parts the two calls, so the slice of the 101st fault begins the second.
    ktally report "${touches[@]}" --by time --slice 10ms -o - | awk -F'[; ]' '{ print $1, $NF }' | sort -n >slices
    local second
    second=$(awk '(sum += $2) > 100 { print $1; exit }' slices)
    holds "$second - $(head -n 1 slices | cut -d' ' -f1) >= 0.28"
    [ "$(field touch .self a.pb.gz --range "${second}s..")" = 300 ]
    ktally report a.pb.gz a.pb.gz -o twice.pb.gz
    [ "$(field touch .self twice.pb.gz --range "..${second}s")" = 200 ]
}

@test "the table gives self, total and cost, and CSV is safe in a spreadsheet" {
    two_hosts
    run -0 ktally report a.pb.gz
    [ "${lines[0]}" = "cpu-clock: 4000.00 ms in 400 samples" ]
    [[ ${lines[4]} =~ ^\ *300\ +75.00%\ +300\ +75.00%\ +work$ ]]
    [ "$(field main '"\(.self_cost) \(.total_cost)"' a.pb.gz --cpu-hour 1800)" = "0 2" ]
    echo '=cmd();a,b 1.5' >c.folded
    run -0 ktally report c.folded --format csv
    [ "$output" = $'function,self,self_pct,total,total_pct\n"a,b",1.5,100,1.5,100\n\'=cmd(),0,0,1.5,100' ]
    run -2 ktally report c.folded --cpu-hour 1
}

@test "callers and callees take a name without its suffix" {
    printf 'main;a;read_[k] 3\nmain;b;read_[k];copy_[k] 1\nmain;f(int) 1\nmain;f(long) 1\n' >c.folded
    [ "$(ktally report c.folded --callers read --format csv | cut -d, -f1,4 | xargs)" = \
        "function,total a,3 b,1" ]
    [ "$(field 'copy_[k]' .total c.folded --callees read)" = 1 ]
    run -2 ktally report c.folded --callers f
    run -1 ktally report c.folded --callers mian
    [[ $output == *"did you mean 'main'"* ]]
}

@test "a diff scales the base to the same total" {
    two_hosts
    [ "$(field work '"\(.base_self) \(.self_change_pct)"' a.pb.gz --diff b.pb.gz)" = "100 50" ]
    [ "$(field work .self_change_pct ./?.pb.gz --where host=b --base-where host=a)" = -50 ]
    [ "$(field work .self_change_pct ./?.pb.gz --since @1700001000 --base-until @1700001000)" = -50 ]
    printf 'main;gone 1\nmain;work 3\n' >old.folded
    [ "$(field gone '"\(.self) \(.self_change_pct)"' a.pb.gz --diff old.folded)" = "0 -25" ]
    run -0 ktally report a.pb.gz --diff old.folded -o -
    [ "$output" = $'main;gone 100 0\nmain;idle;libz.so+0x110 0 100\nmain;work 300 300' ]
}

@test "a ratio from few samples is marked and not ranked" {
    profile a.pb.gz 1700000000 a 300 2
    run -0 ktally report a.pb.gz --metric 'rate=faults / (task\-clock / 1e9)' --format json
    [ "$(jq -r '"\(.function):\(.ratio_reliable)"' <<<"$output" | xargs)" = \
        "main:1 work:1 libz.so+0x110:0 idle:0" ]
    holds "$(field idle '.ratio' a.pb.gz --ratio faults/cpu) == 5e-08"
    holds "$(field work '"\(.ratio_low) < 50 / 3e9 && 50 / 3e9 < \(.ratio_high)"' a.pb.gz --ratio faults/cpu)"
    run -0 env TERM=xterm NO_COLOR= script -qec 'ktally report a.pb.gz --ratio faults/cpu' /dev/null
    [[ $(grep idle <<<"$output") == $'\e[2m'*' ~5e-08 '* ]]
    [[ $(grep work <<<"$output") != *$'\e'* ]]
    run -0 env TERM=dumb script -qec 'ktally report a.pb.gz --ratio faults/cpu' /dev/null
    [[ $output != *$'\e'* ]]
    run -2 ktally report a.pb.gz --ratio cycles/cpu
    [[ $output == *"no event 'cycles'; it has cpu-clock, faults"* ]]
}

@test "bad files are refused by name, and harm no output" {
    two_hosts
    echo kept >out.folded
    head -c 100 a.pb.gz >cut.pb.gz
    { head -c 50 a.pb.gz && printf xxxx && tail -c +55 a.pb.gz; } >corrupt.pb.gz
    truncate -s 600M huge.pb.gz
    : >empty.pb.gz
    printf 'main 1\nmain;wo' >cut.folded
    echo 'main 1' | iconv -t UTF-16 >wide.folded
    encode dangling.pb.gz <<<'strings: "" types {} samples {location_ids: 4 values: 1}'
    encode negative.pb.gz <<<'strings: "" types {} samples {values: -1}'
    for case in 'cut.pb.gz:cut off' corrupt.pb.gz:corrupt huge.pb.gz:limit 'empty.pb.gz:cut off' \
        'cut.folded:line 2' wide.folded:UTF-16 'dangling.pb.gz:location 4' negative.pb.gz:negative \
        'absent:No such file'; do
        run -1 ktally report a.pb.gz "${case%%:*}" -o out.folded
        [[ $output == *"'${case%%:*}'"*"${case#*:}"* ]] || fail "$output"
    done
    [ "$(cat out.folded)" = kept ]
    run -2 ktally report a.pb.gz -o out.txt
}

@test "a gzipped folded file is measured before it is parsed, also from a pipe" {
    yes 'main;work 12345' | head -c 32M | gzip -9 >part.gz
    [ "$(ktally report part.gz -o -)" = "main;work $((12345 << 21))" ]
    # The bad line lies past the first 32 MiB, so only a reader that parses that far meets it.
    { cat part.gz && echo 'no count' | gzip && for _ in {1..64}; do cat part.gz; done; } >huge.gz
    run -1 ktally report huge.gz
    [[ $output == *"larger than the limit"* ]]
    run -1 ktally report <(cat huge.gz)
    [[ $output == *"larger than the limit"* ]]
    [ "$(echo 'a;b 3' | gzip | ktally report - -o -)" = "a;b 3" ]
}

@test "a version 1 file reads as it did when it was written" {
    ktally report "$FIXTURES/version1.pb.gz" --by comm,pid -o - 2>notices |
        diff - "$FIXTURES/version1.folded"
    grep -q 'recorded with 2 lost (maps_full)' notices
    ktally report "$FIXTURES/version1.pb.gz" | sed '/^wall: /d; /^$/,$d' | diff - "$FIXTURES/version1.totals"
}

@test "flamegraph.pl takes folded output as it is" {
    printf 'app;worker 1 7\napp;read_[k] 3\n' | ktally report - -o out.folded
    run -0 perl /usr/share/perl5/Devel/NYTProf/flamegraph.pl out.folded
    [[ $output == *"all (10 samples"* && $output == *"(7 samples, 70.00%)"* ]]
}

# agrees FILE TYPE EVENT UNIT: go tool pprof gives each function the same self and total.
agrees() {
    go tool pprof -top -symbolize=none -nodefraction=0 -sample_index="$2" -unit="$4" "$1" |
        awk 'rows { name = $6; for (i = 7; i <= NF; i++) if ($i !~ /inline\)$/) name = name " " $i
                    self[name] += $1; total[name] += $4 }
             /flat%/ { rows = 1 }
             END { for (name in self) printf "%s %.0f %.0f\n", name, self[name], total[name] }' |
        sort >theirs
    ktally report "$1" --value "$3" --format json |
        jq -r '"\(.function | sub("_\\[k\\]$"; "")) \(.self) \(.total)"' | sort >ours
    [ -s ours ]
    # pprof joins a kernel function and a user function of one name.
    sed -E 's/( [0-9]+){2}$/ /' ours | sort | uniq -d >shared
    diff <(grep -vFf shared theirs) <(grep -vFf shared ours)
}

@test "profiles from Go's runtime read as go tool pprof reads them" {
    GOCACHE=$PWD/cache go run "$FIXTURES/runtime.go"
    agrees cpu.pb.gz cpu cpu nanoseconds
    agrees heap.pb.gz alloc_space alloc_space bytes
    holds "$(field main.spin .total_pct cpu.pb.gz --where job=spin) > 90"
    holds "$(field main.hoard .self heap.pb.gz) >= 16 * 2 ^ 20"
}

@test "a recording survives pprof, ours and Go's, and tells computing from faulting" {
    needs_bpf
    ktally record -F 999 -e cpu-clock,page-faults --by comm,cgroup -o a.pb.gz -o a.folded \
        -- "$WORKLOADS/two_habits"
    grep -q '_\[k\] ' a.folded
    ktally report a.pb.gz --by comm,cgroup -o - | diff - a.folded
    agrees a.pb.gz cpu_clock cpu-clock nanoseconds
    agrees a.pb.gz page_faults page-faults count

    go tool pprof -proto -symbolize=none a.pb.gz >b.pb.gz
    diff <(ktally report a.pb.gz -o -) <(ktally report b.pb.gz -o -)

    local ratio=(a.pb.gz --ratio page-faults/cpu-clock)
    holds "$(field fault .ratio "${ratio[@]}") > 100 * $(field compute .ratio "${ratio[@]}")"
    holds "$(field fault .ratio_low "${ratio[@]}") > $(field compute .ratio_high "${ratio[@]}")"
    [ "$(field fault .ratio_reliable "${ratio[@]}")" = 1 ]
}

@test "Go's compiler takes a recording, and inlines its hot call" {
    needs_bpf
    needs_conda go 1.26
    cp "$FIXTURES/hot_call.go" .
    export GOCACHE=$KT_BUILD/go-cache CGO_ENABLED=0
    run -0 "$CONDA/bin/go" build -gcflags=-m hot_call.go
    [[ $output != *"inlining call to mix"* ]]
    ktally record -F 999 -o cpu.pb.gz -- ./hot_call
    # This is what -pgo does, but without building the standard library again.
    run -0 "$CONDA/bin/go" build -gcflags="-m -pgoprofile=$PWD/cpu.pb.gz" hot_call.go
    [[ $output == *"inlining call to mix"* ]]
}

@test "record writes ktally.pb.gz and prints the hottest functions" {
    needs_bpf
    run -0 ktally record -F 999 -- "$WORKLOADS/two_habits" 0.05
    [[ $output == *" compute"* ]]
    holds "$(field compute .self) > 10"
}

@test "a differential file and a gperftools profile are refused by their names" {
    printf 'main;work 30\nmain;worker 1  10\n' >a.folded
    printf 'main;work 10\nmain;rest 2.5\n' >b.folded
    ktally report b.folded --diff a.folded -o diff.folded
    run -1 ktally report diff.folded
    [[ $output == *"two counts"* ]]
    run -0 ktally report - <<<'main;work 30 10'
    [[ $output == *"ends in two numbers"* ]]
    [ "$(printf 'worker 1  3\nworker 2  4\n' | field 'worker 2' .self -)" = 4 ]
    for words in '<8Q' '<8I'; do
        python3 -c 'import struct, sys
sys.stdout.buffer.write(struct.pack(sys.argv[1], 0, 3, 0, 10000, 0, 0, 1, 0))' "$words" >cpu.prof
        run -1 ktally report cpu.prof
        [[ $output == *gperftools*"pprof -proto"* ]]
    done
}

@test "beside a command, tables go to standard error and data to standard output" {
    needs_bpf
    for tool in record 'stat -e task-clock' 'cost --cpu-hour 1'; do
        # shellcheck disable=SC2086 # the words are meant
        ktally $tool -- sh -c 'echo data; echo noise >&2' >out 2>err
        [ "$(cat out)" = data ]
        grep -q noise err
        grep -qE 'self%|task-clock|CPU' <(grep -v ^ktally: err)
    done
    for tool in 'stat -e task-clock '{'-x,',-j,'-o -'} 'cost '{'--format csv','--format json','-o -'}; do
        # shellcheck disable=SC2086 # the words are meant
        [ -n "$(ktally $tool -- true)" ]
    done
    [ -n "$(ktally stat -e task-clock -p $$ -d 10ms)" ]
}
