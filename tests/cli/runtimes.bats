#!/usr/bin/env bats
# Python, Node and Java frames.

load common
load symbols

SCENES=$ROOT/tests/python/scenes.py
# Any number of native frames: only a Python frame has a bracket in its name.
C='(;[^;(]*)*'

setup() {
    needs_bpf
    cd "$BATS_TEST_TMPDIR" || return
}

teardown() {
    clean_up
    [ -z "${MAP:-}" ] || rm -f "$MAP"
}

# py FUNCTION [COMMENT]: matches its frame, at the line that ends with this comment.
py() {
    local line='[0-9]+'
    [ $# -eq 1 ] || line=$(grep -n "# in $2\$" "$SCENES" | cut -d: -f1)
    echo ";$1 [(][^;]*scenes.py:${line}[)]"
}

# under FUNCTION CHAIN: 95% of the samples that spin below that function show exactly this chain.
under() {
    share_of "$2$(py spin)${C} " ";$1 [(].*;spin " 0.95
}

from_start() {
    echo "^[^;]*;_start$C$(py '<module>' module)"
}

shows_known_chain() {
    under chain "$(from_start)$(py chain chain)$C$(py Shop.__init__ __init__)$(py Shop.serve serve)$(
        py 'Shop.serve.<locals>.nested' nested)"
    share_of "$(py spin spin)" ';chain .*;spin ' 0.7
    # Nor may a sample lack Python frames altogether.
    share_of 'scenes.py:' ';Py_RunMain;.*PyEval_EvalCode;' 0.95
}

checks_layout() {
    gcc -I "$ROOT/bpf/shared" -I "$("$1" -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
        -o layout "$ROOT/tests/python/layout.c"
    ./layout
}

shows_every_scene() {
    profile --no-inline -- "$1" "$SCENES" \
        chain,compress,callback,generators,coroutines,forks,threads,alphabets,reuse,deep,too_deep 0.06
    shows_known_chain
    share_of "$(from_start)$(py compress)$C;deflate[; ]" ';deflate[; ]' 0.95
    under callback "$(from_start)$(py callback)$C;ffi_call$C;qsort(_r)?$C$(py 'callback.<locals>.compare')"
    under generators "$(py generators)$C$(py 'generators.<locals>.relay')$C$(py 'generators.<locals>.produce')"
    under coroutines ";Handle._run [^;]*$C$(py 'coroutines.<locals>.accept')$C$(py 'coroutines.<locals>.handle')"
    for name in first second; do
        under "threads.<locals>.$name" "start_thread$C;Thread._bootstrap .*;Thread.run [^;]*$C$(py "threads.<locals>.$name")"
    done
    under forks "$(from_start)$(py forks);born_in_child [(]child.py:1[)]"
    under alphabets ";café [(]naïve.py:1[)];函数 [(]naïve.py:2[)];𠮷 [(]naïve.py:3[)]"
    under deep "$(from_start)$(py deep)($(py descend))+"
    is "$(grep ';deep .*;spin ' out.folded | head -n 1 | grep -o ';descend ' | wc -l)" 201
    share_of "^[^;]*;.truncated.;.*$(py descend)$(py spin)" ';descend .*;spin ' 0.3

    # Twenty functions ran for the same time, one after another, in reused memory.
    grep -o 'made_.. (..\.py' out.folded | sort -u >made
    holds "$(wc -l <made) >= 18"
    run ! grep -v 'made_\(..\) (\1' made
}

# find_python VERSION: sets PYTHON.
find_python() {
    needs_conda python "$1"
    PYTHON=$CONDA/bin/python3
}

@test "Python 3.11: the layout is its headers', and every scene shows its exact chain" {
    checks_layout /usr/bin/python3.11
    shows_every_scene /usr/bin/python3.11
}

@test "Python 3.12: the same" {
    find_python 3.12
    checks_layout "$PYTHON"
    shows_every_scene "$PYTHON"
}

@test "Python 3.13: the same" {
    find_python 3.13
    checks_layout "$PYTHON"
    shows_every_scene "$PYTHON"
}

@test "Python through libpython, in pid and mount namespaces of its own" {
    # shellcheck disable=SC2046 # several flags
    gcc -o embed "$ROOT/tests/python/embed.c" $(pkg-config --cflags --libs python-3.11-embed)
    mkdir private
    profile -- unshare --pid --fork --mount --mount-proc sh -c "
        mount -t tmpfs none private && cp '$(gcc -print-file-name=libpython3.11.so.1.0)' private &&
        LD_LIBRARY_PATH=private PYTHONHOME=/usr ./embed '$SCENES' chain,threads"
    shows_known_chain
    under 'threads.<locals>.second' ";Thread.run [^;]*$C$(py 'threads.<locals>.second')"
}

@test "Python frames with --off-cpu" {
    profile --off-cpu --value off-cpu -- /usr/bin/python3.11 "$SCENES" sleeps
    holds "$(grep -E "$(from_start)$(py sleeps sleeps)$C;(__)?clock_nanosleep" out.folded |
        awk '{ sum += $NF } END { print sum + 0 }') >= 0.19e9"
}

@test "an unknown Python keeps its native stack, with one notice" {
    cp /usr/bin/python3.11 future
    address=$(nm -D future | awk '$3 == "Py_Version" { print $1 }')
    read -r _ _ start offset _ < <(readelf -SW future | grep -o ' \.rodata .*')
    printf '\x63' | dd of=future bs=1 seek=$((0x$address - 0x$start + 0x$offset + 2)) conv=notrunc status=none
    cp future twin
    PYTHONHOME=/usr profile -- sh -c "./future '$SCENES' chain; ./twin '$SCENES' chain"
    is "$(grep -c 'only native frames: it is Python 3.99' stderr)" 1
    share_of '^(future|twin);_start;.*;_PyEval_EvalFrameDefault' 'PyEval_EvalCode;' 0.95
    run ! grep -q scenes.py out.folded
}

@test "Node: a hot function under its callers, from a container's own /tmp" {
    needs node
    cp "$ROOT/tests/jit/hot.js" .
    mkdir private
    # V8 would inline all three into one. The command keeps its folder when /tmp is covered.
    profile -- unshare --pid --fork --mount --mount-proc sh -c "mount --bind private /tmp &&
        exec node --perf-basic-prof --interpreted-frames-native-stack --no-turbo-inlining \
            --no-logfile-per-isolate --logfile=/dev/null - <&4" 4<hot.js
    [ -s private/perf-1.map ]
    share_of 'hotLeaf' '^(node|MainThread);' 0.4
    share_of ';node::Start;.*outerCaller[^;]*;[^;]*middleCaller[^;]*;[^;]*hotLeaf' hotLeaf 0.9
}

@test "Java: a hot method under its callers, from jcmd's map" {
    needs java javac jcmd
    javac -J-XX:TieredStopAtLevel=1 -d . "$ROOT/tests/jit/Hot.java"
    # Compiling early and in the foreground leaves nothing to change after the map is written.
    background java -XX:+PreserveFramePointer -XX:-Inline -XX:TieredStopAtLevel=1 -Xbatch -cp . Hot
    MAP=/tmp/perf-$PID.map
    eventually test -e warm
    jcmd "$PID" Compiler.perfmap
    profile -p "$PID" -d 500ms
    share_of 'Hot.hotLeaf' '^java;' 0.5
    share_of ';JavaMain;.*Hot.outerCaller[^;]*;[^;]*Hot.middleCaller[^;]*;[^;]*Hot.hotLeaf' Hot.hotLeaf 0.95
}
