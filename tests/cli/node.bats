#!/usr/bin/env bats
# JavaScript frames. Where a test gives V8 flags, it is only to hold the code in one tier.

load common
load symbols
load runtimes

# Any number of native frames: only a JavaScript frame ends with a digit and a bracket.
C='(;[^;]*([^;)]|[^0-9;][)]))*'
INTERPRETED='--no-opt --no-sparkplug'
BASELINE='--no-opt --always-sparkplug'
OPTIMISED='--no-concurrent-recompilation'

setup() {
    needs_bpf
    cd "$BATS_TEST_TMPDIR" || return
    cp "$ROOT/tests/inputs/node/scenes.js" .
}

teardown() {
    clean_up
}

# js FUNCTION [COMMENT]: matches its frame in $TIER's copy of the scenes, at the line with this
# comment, or else with its own name.
js() {
    echo ";$1 [(][^;]*/${TIER:-}scenes.js:$(grep -n "// in ${2:-$1}\$" scenes.js | cut -d: -f1)[)]"
}

# under FUNCTION CHAIN: 90% of the samples that spin below that function show exactly this chain.
under() {
    share_of "$(js repeat)$2;spin [^;]*$C " ";$1 [(][^;]*/${TIER:-}scenes.js.*;spin " 0.9
}

shop_chain() {
    echo "$(js chain)$(js warehouse.shelves.restock restock)$(js Shop)$(js serve)$(js nested)"
}

# record_settled NODE COMMANDS [OPTION...]: the commands begin once ktally has read Node's files.
record_settled() {
    background ktally record --no-inline -F 999 -o out.folded "${@:3}" -- \
        sh -c "'$1' scenes.js settle && $2"
    eventually test -e started
    eventually stays_idle "$PID"
    touch go
    wait "$PID"
}

# in_tier NODE TIER FLAGS SCENES: a command that runs a copy of the scenes under the tier's name.
in_tier() {
    cp scenes.js "$2scenes.js"
    echo "'$1' --expose-gc $3 $2scenes.js $4"
}

tier_commands() {
    echo "$(in_tier "$1" interpreted_ "$INTERPRETED" 'chain 0.06') &&" \
        "$(in_tier "$1" baseline_ "$BASELINE" 'chain 0.06') &&" \
        "$(in_tier "$1" optimised_ "$OPTIMISED" 'chain 0.15')"
}

shows_each_tier() {
    for TIER in interpreted_ baseline_ optimised_; do
        under chain "$(shop_chain)"
        share_of "$(js spin)" "/${TIER}scenes.js.*;spin " 0.6
        share_of ';spin ' "/${TIER}scenes.js.*;warehouse.shelves.restock " 0.5
        share_of '^[^;]*;_start;.*;node::Start.*;Module._compile [(]node:internal/' "/${TIER}scenes.js.*;spin " 0.95
    done
    TIER=
}

shows_every_scene() {
    gcc -O1 -shared -fPIC -o addon.node "$ROOT/tests/inputs/node/addon.c"
    record_settled "$1" "$(tier_commands "$1") && '$1' --expose-gc $OPTIMISED scenes.js \
        callback,generator,promises,compress,match,addon,worker,deep,too_deep,lines,twins,churn 0.08 && ${2:-true}"
    shows_each_tier
    under callback "$(js callback);sort [(]<built-in>:0[)]$(js compare)"
    under generator "$(js generator);next [(]<built-in>:0[)]$(js produce)"
    under threadWork "$(js threadWork)"
    share_of '^[^;]*;[^;]*clone[^;]*;start_thread;.*Worker::Run' ';threadWork ' 0.95
    share_of "Microtask.*$(js handle)$(js spin)" ';handle .*;spin ' 0.9
    share_of "$(js repeat)$(js compress);.*;processChunkSync [(]node:zlib:[1-9][0-9]*[)]$C;[A-Za-z_]*deflate" ';[A-Za-z_]*deflate[; ]' 0.95
    share_of "$(js repeat)$(js match)(;test [^;]*)?$C;<regular expression> " ';match .*<regular expression>' 0.9
    under addon "$(js addon)$C;addon_visit;napi_call_function$C$(js visited)"
    share_of "$(js repeat)$(js addon)$C;addon_visit;addon_work" '^(node|MainThread);.*;addon_work' 0.9
    share_of ";deep [^;]*$(printf ';descend [^;]*%.0s' {0..100});spin " ';deep .*;spin ' 0.9
    share_of '^[^;]*;.truncated.;descend ' "$(printf ';descend [^;]*%.0s' {1..200});spin " 0.95

    # The first samples in a long script have line 0, and no sample has another's line.
    share_of ';late [(]bundle.js:(0|30000[12])[)]' ';late ' 1
    grep -q ';late (bundle.js:300002)' out.folded
    share_of ';函数 [(]naïve.js:5002[)]' ';函数 .*;spin ' 0.9
    share_of ';shifted [(]page.html:42[)]' ';shifted .*;spin ' 0.9

    pairs_agree twin_ callee_
    run /usr/bin/python3 "$ROOT/tests/oracles/churn.py" out.folded
    read -r wrong all <<<"$output"
    holds "$wrong == 0 && $all >= 5"
}

@test "Node 18: every scene shows its exact chain, in every tier" {
    needs_conda nodejs 18
    shows_every_scene "$CONDA/bin/node"
}

@test "Node 24: the same, and calls that Maglev has inlined" {
    needs_conda nodejs 24
    INTERPRETED+=' --no-maglev' BASELINE+=' --no-maglev' OPTIMISED+=' --no-maglev'
    shows_every_scene "$CONDA/bin/node" "$(in_tier "$CONDA/bin/node" maglev_ \
        '--no-turbofan --no-concurrent-recompilation' 'chain 0.15')"
    TIER=maglev_
    share_of "$(js repeat)$(shop_chain);spin " "/${TIER}scenes.js.*;chain .*;spin " 0.9
}

@test "Node 22 in a container, where V8 copies its built-ins to anonymous memory" {
    needs_conda nodejs 22
    # V8 maps them from the file again only if it can find that in /proc.
    echo "mount -t tmpfs none /proc && $(tier_commands "$CONDA/bin/node")" >inside.sh
    LD_LIBRARY_PATH=$CONDA/lib record_settled "$CONDA/bin/node" 'unshare --pid --fork --mount sh inside.sh'
    shows_each_tier
    run ! grep -q 'baseline_scenes.js.*\[anon\]' out.folded
}

joins_in_time() {
    profile --no-inline --off-cpu --value off-cpu -p "$1" -d 200ms
    ! grep -q late_budget stderr
}

@test "a stripped Node 20 is joined while it runs, and while it is blocked" {
    needs_conda nodejs 20
    strip -o libnode.so.115 "$CONDA/lib/libnode.so.115"
    LD_PRELOAD=$PWD/libnode.so.115 LD_LIBRARY_PATH=$CONDA/lib background "$CONDA/bin/node" scenes.js until_go,started,sleeps 1000
    node=$PID
    eventually test -e warm
    background ktally record --no-inline -F 999 -o out.folded -p "$node"
    eventually sh -c "[ \$(grep -ls '^prog_type:.7\$' /proc/$PID/fdinfo/* | wc -l) -ge 3 ]"
    touch go
    eventually test -e started
    kill -TERM "$PID"
    wait "$PID"
    under chain "$(shop_chain)"

    eventually sh -c "! grep -q '^State:.R' /proc/$node/task/$node/status"
    # ktally waits four seconds for a table, which on a busy machine may be too few for Node's.
    eventually joins_in_time "$node"
    share_of ";_start;.*;main [^;]*$(js sleeps)$C;[^;]*futex" ';_start;' 0.95
}

@test "a short script has its frames from the start, also by its first line, with Node in a library" {
    needs_conda nodejs 24
    cat >short <<'END'
#!/usr/bin/env node
function convert(text) { return JSON.parse(text); }
for (const text = JSON.stringify([...Array(2000).keys()]); process.cpuUsage().user < 200e3;) convert(text);
END
    chmod +x short
    PATH=$CONDA/bin:$PATH profile -- ./short
    share_of ';convert [(][^;]*short:2[)];.*JsonParse' 'Builtin_JsonParse' 0.95
}

@test "a Node that is joined has its frames from the first sample" {
    needs_conda nodejs 24
    cat >endless.js <<'END'
function convert(text) { return JSON.parse(text); }
require('fs').writeFileSync('started', '');
for (const text = JSON.stringify([...Array(2000).keys()]); ;) convert(text);
END
    joins '-d 200ms' "$CONDA/bin/node" endless.js
    share_of ';convert [(][^;]*endless.js:1[)];.*JsonParse' 'Builtin_JsonParse' 0.9
}

@test "a file that only has a runtime's name is read, and never run" {
    printf '#!/bin/sh\ntouch ran\n' >node
    chmod +x node
    mkfifo -m 755 python3
    profile -- ls ./node ./python3
    [ ! -e ran ]
}

@test "an unknown V8 keeps its native stack, with one notice" {
    printf '%s\n' 'int major __asm__("_ZN2v88internal7Version6major_E") = 99;' \
        'void version(void) __asm__("_ZN2v82V810GetVersionEv");' \
        'void version(void) { for (volatile long i = 0; i < 200000000; i++) continue; }' \
        'int main(void) { version(); }' >future.c
    gcc -rdynamic -o future future.c
    cp future twin
    profile -- sh -c './future; ./twin'
    is "$(grep -c 'only native frames: it has V8 99.0' stderr)" 1
    share_of ';main;v8::V8::GetVersion' '^(future|twin);' 0.9
}
