#!/usr/bin/env bats
# shellcheck disable=SC2154 # run --separate-stderr sets stderr

load common

STEPS=$WORKLOADS/tally_steps

# field CGROUP KEY: its sum over the JSON rows in bill.json.
field() {
    jq -s --arg name "$1" "map(select(.cgroup == \$name) | .\"$2\") | add" bill.json
}

total() {
    jq -s "map(.$1) | add" bill.json
}

scheduler_seconds() {
    awk '$1 == "usage_usec" { print $2 / 1e6 }' "$1/cpu.stat"
}

@test "rows exclude descendants, agree with cpu.stat, and cost what the price says" {
    needs_bpf
    make_cgroup
    mkdir -p "$CGROUP_DIR/web/worker"
    ktally cost -G "$CGROUP" --cpu-hour 7200 --format json -o bill.json -- \
        "$STEPS" join "$CGROUP_DIR/web" spin 200 join "$CGROUP_DIR/web/worker" spin 400
    near "$(total cpu_seconds)" "$(scheduler_seconds "$CGROUP_DIR")" 1
    near "$(field "$CGROUP/web/worker" cpu_seconds)" "$(scheduler_seconds "$CGROUP_DIR/web/worker")" 2
    near "$(field "$CGROUP/web" cost)" "2 * $(field "$CGROUP/web" cpu_seconds)" 0.0001
    [ "$(jq -rs '.[0].cgroup' bill.json)" = "$CGROUP/web/worker" ]
}

@test "--depth folds descendants, and interval rows add up to the whole" {
    needs_bpf
    make_cgroup
    mkdir -p "$CGROUP_DIR/a/b/c"
    ktally cost -G "$CGROUP" --cpu-hour 1 --depth 2 -I 50 --format json -- \
        "$STEPS" join "$CGROUP_DIR/a/b" spin 200 join "$CGROUP_DIR/a/b/c" spin 300 >bill.json
    near "$(field "$CGROUP/a" cpu_seconds)" "$(scheduler_seconds "$CGROUP_DIR")" 1
    run ! grep a/b bill.json
    jq -es 'map(.interval) | . == sort and (unique | length) > 1' bill.json
}

@test "with --host-hour the rows, idle among them, add up to the machine's price" {
    needs_bpf
    ktally cost --host-hour 3600 --format json -- "$STEPS" spin 200 >bill.json
    local elapsed cpus
    elapsed=$(field '[idle]' elapsed_seconds)
    cpus=$(getconf _NPROCESSORS_ONLN)
    near "$(total cost)" "$elapsed" 0.0001
    near "$(total cpu_seconds)" "$cpus * $elapsed" 1
    near "$(jq -s '.[0] | .cpu_seconds / .cost' bill.json)" "$cpus" 1
}

@test "events are priced from a sheet, and an option wins over it" {
    needs_bpf
    printf 'currency = EUR\r\ncpu-hour = 1e9\r\n[events]\r\npage-faults = 2 / 1000\r\n' >prices.ini
    ktally cost --cpu-hour 0 --prices prices.ini -e task-clock --format json -- \
        "$STEPS" touch 20000 >bill.json
    near "$(total '"page-faults"')" 20000 2
    near "$(total cost)" "$(total '"page-faults"') / 500" 0.0001
    jq -e '.currency == "EUR" and .counted_pct == 100 and .cpus > 0' bill.json
}

@test "units, containers and pods are columns, and a cgroup's name stays text" {
    needs_bpf
    make_cgroup
    local uid=0b8e2f1c-5d3a-4c7e-9f10-2a6b4c8d0e12 id pod odd=$'=1+1,"x"\e[2J.service'
    id=$(printf 'ab%.0s' {1..32})
    pod=$CGROUP_DIR/kubepods-pod${uid//-/_}.slice/crio-$id.scope
    mkdir -p "$pod" "$CGROUP_DIR/$odd"
    local work=(-G "$CGROUP" --prices "$ROOT/examples/prices.ini" --
        "$STEPS" join "$pod" spin 40 join "$CGROUP_DIR/$odd" spin 5)

    ktally cost --format csv -I 20 "${work[@]}" >bill.csv
    /usr/bin/python3 -c 'import csv, json
for row in csv.DictReader(open("bill.csv"), strict=True):
    float(row["cost"])
    print(json.dumps(row))' >bill.json
    jq -es --arg id "$id" --arg uid "$uid" 'any(.container == $id and .pod == $uid)' bill.json
    jq -es --arg unit "'=1+1,\"x\" [2J.service" 'any(.unit == $unit)' bill.json

    run -0 --separate-stderr ktally cost -o - "${work[@]}"
    [[ ${lines[0]} == *"COST USD"*UNIT*CONTAINER*POD*CGROUP ]]
    [[ $output == *" ${id:0:12}  $uid  $CGROUP/"* && $output != *$'\e'* ]]
    [[ ${lines[-1]} == *100.0%*"[total]" ]]
}

@test "what is missing from a bill is said" {
    needs_bpf
    run -0 --separate-stderr ktally cost -- true
    [[ $stderr == *"no price was given"* ]]
    run -0 --separate-stderr ktally cost --gib-hour 1 -- true
    [[ $stderr == *"memory is not in this bill"* ]]
    run -0 --separate-stderr ktally cost --host-hour 1 --cpu-hour 1e9 -- true
    [[ $stderr == *"cut by"* ]]
    make_cgroup
    run -0 --separate-stderr ktally cost -G "$CGROUP" --host-hour 1 --cpu-hour 1e9 -I 20 -- \
        sh -c "sleep 0.2; exec $STEPS join $CGROUP_DIR spin 5"
    [[ $stderr == *"cut by"* ]]
    run -0 ktally agent --listen none --interval 50ms --host-hour 1 --cpu-hour 1e9 -- "$STEPS" spin 200
    [ "$(grep -c 'cut by' <<<"$output")" -eq 1 ]
}

@test "a past bill says what time it spans, and what it lacks" {
    needs_bpf
    run -0 --separate-stderr ktally cost --store "$ROOT/tests/inputs/fleet/store" --since 2020-01-01
    [[ $stderr == *"recorded from 2026-01-01T00:00:00Z to 2026-01-01T00:00:20Z" ]]
    ktally agent --store store --listen none -- "$STEPS" spin 20
    run -0 ktally cost --store store --by hots
    [[ $output == *"has the label 'hots'"*"charged nothing for 0.0"* ]]
    run -0 ktally cost --store store --gib-hour 1
    [[ $output == *"memory is not in this bill"* && $output != *"charged nothing"* ]]
}

@test "a label or an event named like a field does not replace it" {
    needs_bpf
    ktally agent --label cost=shared --cpu-hour 1 --store store --listen none -- "$STEPS" spin 5
    ktally cost --store store --by cost --format json | jq -e '.cost > 0 and .cost_2 == "shared"'
    ktally cost -e faults/name=cost/ --format json -- true | jq -e '.cost == 0 and .cost_2 > 0'
}

@test "two currencies add up only at new prices" {
    needs_bpf
    for currency in EUR USD; do
        printf 'currency = %s\ncpu-hour = 1\n' "$currency" >prices.ini
        ktally agent --prices prices.ini --store store --listen none -- true
    done
    run -1 ktally cost --store store
    [[ $output == *"EUR and in USD do not add up"* ]]
    run -0 ktally cost --store store --prices prices.ini
    [[ $output == *"COST USD"* ]]
}

@test "a bad price is refused before anything runs, and the old bill stays" {
    echo old >bill.txt
    printf '# ours\ncpu-hour = 0.04\ngib-hour = -0.005\n' >prices.ini
    run -2 ktally cost --prices prices.ini -o bill.txt -- touch ran
    [[ $output == *"prices.ini:3: '-0.005' is negative"* ]]
    run -2 ktally cost --cpu-hour 0,04 -o bill.txt -- touch ran
    [[ $output == *"--cpu-hour: '0,04' has a comma"* ]]
    run -2 ktally cost --event-price duration_time=1 -o bill.txt -- touch ran
    [[ $output == *"not counted for each cgroup"* ]]
    run -2 ktally cost --event-price faults=1 --event-price page-faults=1 -o bill.txt -- touch ran
    [[ $output == *"'faults' and 'page-faults' are one event"* ]]
    run -2 ktally cost --host-hour 1 --gib-hour 100 -o bill.txt -- touch ran
    [[ $output == *"memory alone costs"* ]]
    [ ! -e ran ]
    [ "$(cat bill.txt)" = old ]
}

@test "the ending of -o picks the format, unless --format does" {
    local store=$ROOT/tests/inputs/fleet/store
    ktally cost --store "$store" -o bill.CSV
    grep -q ^cgroup,cpu_seconds bill.CSV
    ktally cost --store "$store" -o bill.json --format table
    grep -q '^CPU SECONDS' bill.json
}

@test "a bill that cannot be written is a failure" {
    needs_bpf
    run -1 ktally cost --cpu-hour 1 -o /dev/full -- true
    [[ $output == *"No space left"* ]]
}

@test "an agent's store gives the bill that it charged, or one at new prices" {
    needs_bpf
    make_cgroup
    mkdir "$CGROUP_DIR/web.service"
    ktally agent -G "$CGROUP" --host-hour 1 --store store --listen none -- \
        "$STEPS" join "$CGROUP_DIR/web.service" spin 200
    ktally cost --store store --since 1h --cpu-hour 3600 --format json >bill.json
    near "$(total cost)" "$(scheduler_seconds "$CGROUP_DIR")" 2
    ktally cost --store store --by unit --format json >bill.json
    jq -es 'any(.unit == "web.service" and .cost > 0)' bill.json
    jq -es 'map(.unit) | contains(["[idle]", "[other]"])' bill.json
    run -0 ktally cost --store store --where unit=other.service
    [[ $output == *"no recorded usage matches"* ]]
    ktally cost --store store --by host --cpu-hour 3600 --format json >bill.json
    near "$(total cost)" "$(scheduler_seconds "$CGROUP_DIR")" 2
    ktally cost --store store --by host --format json >bill.json
    near "$(total cpu_seconds)" "$(scheduler_seconds "$CGROUP_DIR")" 2
    run -2 ktally cost --store store --host-hour 1
    run -2 ktally cost --store store -- true
    run -2 ktally cost --since 1h -- true
}
