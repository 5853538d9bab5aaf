#!/usr/bin/env bats
# Python frames.

load common
load symbols
load runtimes

SCENES=$ROOT/tests/inputs/python/scenes.py

# py FUNCTION [COMMENT]: matches its frame, at the line that ends with this comment.
py() {
    # Before 3.11 a function does not know its class, nor the function that it is inside.
    if [ -z "${BARE_NAMES:-}" ]; then at "$@"; else echo "$C$(at "${1##*.}" "${@:2}")"; fi
}

# under FUNCTION CHAIN: 95% of the samples that spin below that function show exactly this chain.
under() {
    share_of "$2$(py spin)${C} " ";([^;]*[.])?$1 [(].*;spin " 0.95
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

shows_every_scene() {
    checks_layout "$ROOT/tests/inputs/python/layout.c" "$1" -I "$("$1" -c 'import sysconfig; print(sysconfig.get_path("include"))')"
    profile --no-inline -- "$1" "$SCENES" \
        chain,compress,callback,generators,coroutines,forks,threads,alphabets,reuse,twins,deep,too_deep 0.06
    shows_known_chain
    share_of "$(from_start)$(py compress)$C;deflate[; ]" ';deflate[; ]' 0.95
    under callback "$(from_start)$(py callback)$C;ffi_call$C;qsort(_r)?$C$(py 'callback.<locals>.compare')"
    under generators "$(py generators)$C$(py 'generators.<locals>.relay')$C$(py 'generators.<locals>.produce')"
    under coroutines ";(Handle.)?_run [^;]*$C$(py 'coroutines.<locals>.accept')$C$(py 'coroutines.<locals>.handle')"
    for name in first second; do
        under "$name" "start_thread$C;(Thread.)?_bootstrap .*;(Thread.)?run [^;]*$C$(py "threads.<locals>.$name")"
    done
    under forks "$(from_start)$(py forks)$C;born_in_child [(]child.py:1[)]"
    under alphabets ";café [(]naïve.py:1[)]$C;函数 [(]naïve.py:2[)]$C;𠮷 [(]naïve.py:3[)]"
    under deep "$(from_start)$(py deep)($(py descend))+"
    is "$(grep ';deep .*;spin ' out.folded | head -n 1 | grep -o ';descend ' | wc -l)" 101
    share_of "^[^;]*;.truncated.;.*$(py descend)$(py spin)" ';descend .*;spin ' 0.3

    # Twenty functions ran for the same time, one after another, in reused memory.
    grep -o 'made_.. (..\.py' out.folded | sort -u >made
    holds "$(wc -l <made) >= 18"
    run ! grep -v 'made_\(..\) (\1' made
    sed -En 's/.*;told_(.)(.) .*;twin [(](.)[.]py:(.)[)].*;spin .*/\1 \2 \3 \4/p' out.folded | sort -u >twins
    holds "$(wc -l <twins) >= 9"
    is "$(awk '$1 != $3 || $2 + 2 != $4' twins)" ''
}

# is_understood PACKAGE VERSION
is_understood() {
    needs_conda "$1" "$2"
    shows_every_scene "$CONDA/bin/python3"
}

@test "the system's Python: the layout is its headers', and every scene shows its exact chain" {
    shows_every_scene /usr/bin/python3
}

@test "samples from before the stage was ready are counted, as many as the stacks show" {
    cat >busy.py <<'END'
import os, signal, sys, time
for until in 0.1, 0.4:
    while time.process_time() < until:
        sum(range(1000))
    os.kill(int(sys.argv[1]), signal.SIGCONT)
END
    # The recorder is stopped at first, so that some samples are sure to come too early.
    cat >wrapper.sh <<'END'
kill -STOP $PPID
/usr/bin/python3 -S busy.py $PPID
kill -CONT $PPID
END
    profile -o out.pb.gz -- sh wrapper.sh
    bare=$(awk '/_PyEval_EvalFrameDefault/ && !/:[0-9]+[)]/ { sum += $NF } END { print sum + 0 }' out.folded)
    counted=$(sed -n "s/.*without their runtime's frames: runtime_not_ready //p" stderr)
    # A few are bare at any time, since an evaluator that has only begun has no frame yet.
    holds "$counted >= 20 && $counted <= $bare && $counted >= $bare - 3"
    ktally report out.pb.gz 2>&1 >/dev/null | grep "with $counted native_only (runtime_not_ready)"
}

@test "Python 3.9: the same" { BARE_NAMES=1 is_understood python 3.9; }
@test "Python 3.10: the same" { BARE_NAMES=1 is_understood python 3.10; }
@test "Python 3.12: the same" { is_understood python 3.12; }
@test "Python 3.13: the same" { is_understood python 3.13; }
@test "Python 3.14: the same" { is_understood python 3.14; }
@test "free-threaded Python 3.13: the same" { is_understood python-freethreading 3.13; }
@test "free-threaded Python 3.14: the same" { is_understood python-freethreading 3.14; }

@test "a stripped Python of each version is joined while it runs" {
    for home in /usr "${KT_CONDA:-/nonexistent}"/python-*; do
        [ -x "$home/bin/python3" ] || continue
        strip -o python "$home/bin/python3"
        PYTHONHOME=$home LD_LIBRARY_PATH=$home/lib joins '-d 400ms' ./python "$SCENES" forever 0.01
        BARE_NAMES=1
        share_of ";forever [^;]*$(py chain chain)$C;(Shop.)?__init__ .*serve .*nested [^;]*$(py spin)" ';spin [(]' 0.95
        share_of '^python;[^;]*;__libc_start_main;' ';spin [(]' 0.95
    done
}

@test "functions that differ only deep in a long path stay apart" {
    folder=$PWD/$(printf 'long%.0s' {1..50})/$(printf 'path%.0s' {1..50})
    mkdir -p "$folder"
    printf 'import time\nend = time.thread_time() + 0.3\nwhile time.thread_time() < end: pass\n' |
        tee "$folder/a.py" >"$folder/b.py"
    profile -- sh -c "/usr/bin/python3 '$SCENES' chain; /usr/bin/python3 '$folder/a.py'; /usr/bin/python3 '$folder/b.py'"
    share_of "$folder/a.py:" '/[ab].py:' 0.45
    share_of "$folder/b.py:" '/[ab].py:' 0.45
}

@test "Python frames are there under code that cannot be unwound, in a process that is joined there" {
    gcc -shared -fPIC -fno-asynchronous-unwind-tables -o lost.so "$ROOT/tests/inputs/python/lost.c"
    SETTLE=0 background /usr/bin/python3 "$SCENES" assembly
    eventually grep -q lost.so "/proc/$PID/maps"
    profile -p "$PID" -d 2s
    share_of "^[^;]*;.truncated.$(py '<module>' module)$(py assembly assembly)$C;lost" ';lost' 0.6
}

@test "an interpreter that another has called shows under its caller" {
    for python in /usr/bin/python3 "${KT_CONDA:-/nonexistent}"/python-3.1[04]/bin/python3; do
        [ -x "$python" ] || continue
        profile -- "$python" "$SCENES" nested_interpreters
        share_of "$(BARE_NAMES=1 from_start)$C$(py nested_interpreters nested_interpreters)$C;<module> [^;]*$C;inner_work " \
            ';inner_work ' 0.95
    done
}

@test "the trampolines of -X perf neither cut a stack nor show in it" {
    for version in 3.12 3.14; do
        needs_conda python "$version"
        mkdir -p private
        profile -- unshare --mount sh -c "mount --bind private /tmp &&
            exec '$CONDA/bin/python3' -X perf - chain <&4" 4<"$SCENES"
        share_of '^[^;]*;_start;[^:]*;<module> [^;]*;.*chain .*;spin ' ';Shop.serve .*;spin ' 0.95
        share_of '^([^p]|p[^y]|py[^:])*$' ';Shop.serve .*;spin ' 0.95
    done
}

@test "a Python that hangs is joined: each thread waits the whole run, under its Python frames" {
    SETTLE=0 background /usr/bin/python3 "$SCENES" hangs
    eventually test -e started
    eventually sh -c "! grep -q '^State:.R' /proc/$PID/task/*/status"
    profile --off-cpu --value off-cpu -p "$PID" -d 300ms
    share_of "$(from_start)$(py hangs hangs)$C;[^;]*nanosleep" . 0.49
    share_of ";Thread.run [^;]*$C$(py 'hangs.<locals>.worker' worker)$C;[^;]*futex" . 0.49
}

@test "Python through libpython, in pid and mount namespaces of its own" {
    # shellcheck disable=SC2046 # several flags
    gcc -o embed "$ROOT/tests/inputs/python/embed.c" $(pkg-config --cflags --libs python3-embed)
    mkdir private
    mkfifo go
    # Nothing tells ktally of this copy of the library beforehand, so a first run has it read.
    cp embed first
    background ktally record -F 999 -o both.folded -- unshare --pid --fork --mount --mount-proc sh -c "
        mount -t tmpfs none private && cp '$(gcc -print-file-name="lib$(basename "$(readlink -f /usr/bin/python3)").so.1.0")' private &&
        export LD_LIBRARY_PATH=private PYTHONHOME=/usr &&
        ./first -c 'sum(range(3000000)); open(\"started\", \"w\"); open(\"go\").read()' &&
        ./embed '$SCENES' chain,threads"
    eventually test -e started
    eventually stays_idle "$PID"
    : >go
    wait "$PID"
    grep -v '^first;' both.folded >out.folded
    shows_known_chain
    under second ";Thread.run [^;]*$C$(py 'threads.<locals>.second')"
}

@test "Python frames with --off-cpu" {
    profile --off-cpu --value off-cpu -- /usr/bin/python3 "$SCENES" sleeps
    holds "$(grep -E "$(from_start)$(py sleeps sleeps)$C;(__)?clock_nanosleep" out.folded |
        awk '{ sum += $NF } END { print sum + 0 }') >= 0.19e9"
}

@test "an unknown Python keeps its native stack, with one notice" {
    cp /usr/bin/python3 future
    address=$(nm -D future | awk '$3 == "Py_Version" { print $1 }')
    read -r _ _ start offset _ < <(readelf -SW future | grep -o ' \.rodata .*')
    printf '\x63' | dd of=future bs=1 seek=$((0x$address - 0x$start + 0x$offset + 2)) conv=notrunc status=none
    cp future twin
    PYTHONHOME=/usr profile -- sh -c "./future '$SCENES' chain; ./twin '$SCENES' chain"
    is "$(grep -c 'only native frames: it is Python 3.99' stderr)" 1
    share_of '^(future|twin);_start;.*;_PyEval_EvalFrameDefault' 'PyEval_EvalCode;' 0.95
    run ! grep -q scenes.py out.folded
}
