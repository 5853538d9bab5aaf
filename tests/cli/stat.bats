#!/usr/bin/env bats
# ktally stat: its layouts, rows and intervals, live and from perf's saved output.

load common

STEPS=$WORKLOADS/tally_steps

@test "stat: the table has perf's default events, and goes on without those it lacks" {
    needs_bpf
    run -3 ktally stat -- sh -c 'exit 3'
    [[ $output == *"Performance counter stats for 'sh -c exit 3':"* ]]
    grep -E '^ +[0-9.]+ msec task-clock +# +[0-9.]+ CPUs utilized$' <<<"$output"
    grep -E '^ +[0-9]+ +page-faults +# +[0-9.]+ [KM]?/sec$' <<<"$output"
    for event in context-switches cpu-migrations cycles instructions branches branch-misses; do
        grep -E "^ +([0-9]+|<not supported>|<not counted>) +$event( |$)" <<<"$output"
    done
    grep -E '^ +[0-9.]+ seconds time elapsed$' <<<"$output"
}

@test "stat: -x and -j have perf's fields in perf's order" {
    needs_bpf
    for tool in perf ktally; do
        $tool stat -x, -o $tool.csv -e task-clock,page-faults -- true
        $tool stat -j -o $tool.json -e task-clock,page-faults -- true
        grep '^[0-9]' $tool.csv | sed -E 's/[0-9]+/N/g; s|[KM]/sec|/sec|' >$tool.shape
        # Newer perf quotes this one number.
        grep ^\{ $tool.json | jq -c '."metric-value" |= tonumber | map_values(type)' >>$tool.shape
    done
    diff perf.shape ktally.shape
}

@test "stat: a cgroup's row includes its descendants, and has its own metrics and labels" {
    needs_bpf
    make_cgroup
    id=$(printf 'ab%.0s' {1..32})
    mkdir -p "$CGROUP_DIR/web.service" "$CGROUP_DIR/docker-$id.scope"
    count() {
        ktally stat -G "$CGROUP" --by cgroup --metric 'k=faults / 1000' "$@" -- "$STEPS" \
            join "$CGROUP_DIR/web.service" touch 3000 join "$CGROUP_DIR/docker-$id.scope" touch 1000
    }
    count -j >rows
    metric() { jq "select(.\"metric-name\" == \"k\" and $1).\"metric-value\"" rows; }
    near "$(metric '."systemd-unit" == "web.service"')" 3 1
    near "$(metric ".container == \"$id\"")" 1 3
    near "$(metric ".cgroup == \"$CGROUP\"")" 4 1
    [ "$(jq -r .cgroup rows | sort -u | wc -l)" -eq 3 ]
    count -x, --labels | grep ",faults,$CGROUP/web.service,.*,web.service,,$"
    count -o - | grep -E "faults +$CGROUP/docker-$id.scope +[^ ]* +abababababab( |$)"
}

@test "stat: interval rows add up to the whole" {
    needs_bpf
    ktally stat -I 50 -x, -o rows --by comm -e faults -- "$STEPS" name pages touch 2000 sleep 120 \
        touch 2000 sleep 120 touch 2000
    [ "$(cut -d, -f1 rows | sort -u | wc -l)" -ge 2 ]
    near "$(awk -F, '$2 == "pages" { sum += $3 } END { print sum }' rows)" 6000 1
}

@test "stat: each key names its rows as perf does" {
    needs_bpf
    count() { ktally stat -e faults --by "$@" -- "$STEPS" touch 100; }
    count pid -j | jq -se 'any(.thread == "tally_steps-\(.pid)" and .comm == "tally_steps")'
    count tid,cpu -x, | grep -E '^CPU[0-9]+,tally_steps-[0-9]+,[0-9]+,,faults,'
    count core -x, | grep -E '^S[0-9]+-D[0-9]+-C[0-9]+,[0-9]+,[0-9]+,,faults,'
    count socket -j | jq -se '(map(."aggregate-number") | add) >= 1 and all(.socket | test("^S"))'
}

@test "stat: a wrong request is one line, and neither runs the command nor harms the output" {
    echo old >out
    refused() {
        run "-$1" ktally stat -o out "${@:3}" -- touch ran
        [ "${#lines[@]}" -eq 1 ] && [[ $output == *"$2"* ]] && [ ! -e ran ] && [ "$(cat out)" = old ]
    }
    refused 2 "'user' is none of" --by user
    refused 2 "only one of cpu, core and socket" --by cpu,core
    refused 2 "choose one" -x, -j
    refused 2 "did you mean 'page-faults'" -e page-fault
    refused 2 "did you mean 'branch'" -M branc
    refused 2 "column 10" --metric 'x=cycles )'
    refused 2 "a -> b -> a" --metric a=b --metric b=a
    refused 2 "no target" --from saved
    refused 1 "cannot read 'gone.txt'" --metrics gone.txt
    refused 1 "no/such" -o no/such
}

@test "stat --from: perf's own output gives perf's ratios, in each layout" {
    needs_bpf
    for layout in --no-big-num '-x,' '-x;' -j; do
        perf stat "$layout" -o saved -e task-clock,faults,duration_time -- "$STEPS" touch 3000 spin 20
        ktally stat --from saved -j --metric 'k=page\-faults / 1000' >rows 2>notices
        [ ! -s notices ]
        near "$(jq 'select(."metric-name")."metric-value"' rows)" 3.05 3
        near "$(jq 'select(.event == "faults")."metric-value"' rows)" \
            "$(grep faults saved | grep -oE '[0-9]+\.[0-9]{3,}' | tail -n 1)" 0.1

        perf stat "$layout" -o saved -I 50 -e faults -- "$STEPS" touch 1000 sleep 120 touch 1000
        ktally stat --from saved -j >rows
        jq -se 'length > 1 and all(.interval > 0)' rows
        near "$(jq -s 'map(."counter-value" | tonumber?) | add' rows)" 2050 3
    done
}

@test "stat --from: published counts give the published ratios, coloured on a terminal" {
    cat >saved <<'END'
 Performance counter stats for 'make':

         83.723,45 msec task-clock:u
   229.570.665.834      cycles:u
   313.163.853.778      instructions:u
    69.704.684.856      branches:u
     2.078.861.393      branch-misses:u                     (62,50%)
   183.656.532.667      stalled-cycles-backend:u

      83,409183620 seconds time elapsed
END
    run -0 ktally stat --from saved -M branch_miss_rate,l1d_miss_rate
    for ratio in '1.004 CPUs utilized' '2.742 GHz' '1.36 insn per cycle' '832.559 M/sec' \
        '2.98% of all branches' '2.982 %  branch_miss_rate' \
        'n/a l1d_miss_rate (L1-dcache-load-misses is not in the file)'; do
        [[ $output == *"$ratio"* ]]
    done
    [ "$(grep -c '(62.50%)$' <<<"$output")" -eq 2 ]
    [[ $output != *$'\e'* ]]
    run -0 env -u NO_COLOR TERM=xterm script -qec 'ktally stat --from saved' /dev/null </dev/null
    [[ $output == *229,570,665,834*$'\e[31m  80.00%\e[0m backend cycles idle'* ]]
}

@test "-r gives the mean and its standard error, in layouts that read back" {
    needs_bpf
    cat >grow <<END
echo >>runs
exec "$WORKLOADS/tally_steps" name work touch \$((\$(wc -l <runs) * 2000)) name "end\$(wc -l <runs)" touch 900
END
    ktally stat -r 3 --by comm -e faults -x, -o counts -- sh grow
    # 2000, 4000 and 6000 have a standard error of 2000 / sqrt(3). A row that a run lacks is 0 there.
    IFS=, read -r _ mean _ _ spread _ < <(grep ^work, counts)
    near "$mean" 4000 1
    near "${spread%\%}" 28.87 1
    IFS=, read -r _ mean _ _ spread _ < <(grep ^end2, counts)
    near "$mean" 300 3
    [ "$spread" = 100.00% ]

    ktally stat -r 2 -e faults -o table -- "$WORKLOADS/tally_steps" touch 5000
    grep -q '(2 runs):$' table
    grep -qE 'faults .* \( \+- +[0-9.]+% \)$' table
    near "$(ktally stat --from table -x, | cut -d, -f1)" 5100 3
    ktally stat -r 2 -e faults -j -- true | jq -e '.variance >= 0'
}

@test "each run of -r starts as the first did, and one that fails sets the status" {
    needs_bpf
    prlimit --nofile=1000: ktally stat -r 3 -e cs -- \
        grep -hE 'SigBlk|open files' /proc/self/status /proc/self/limits >seen
    [ "$(wc -l <seen) $(sort -u seen | wc -l)" = "6 2" ]
    run -3 ktally stat -r 3 -e cs -- sh -c '[ -e ran ] || { touch ran; exit 3; }'
    run -2 ktally stat -r 2 -I 100 -- true
    run -2 ktally stat -r 2 --by pid -- true
}
