#!/usr/bin/env bats
# Java frames, from JVMs that were given no flags for ktally's sake.

load common
load symbols

SCENES=$ROOT/tests/inputs/java/Scenes.java
# Any number of frames that are not Java methods with a file.
C='(;[^;(]*)*'

setup_file() {
    command -v javac >/dev/null || return 0
    local home
    home=$(dirname "$(dirname "$(readlink -f "$(command -v javac)")")")
    javac -J-XX:TieredStopAtLevel=1 --release 17 -d "$BATS_FILE_TMPDIR" "$ROOT"/tests/inputs/java/*.java
    gcc -O2 -shared -fPIC -I "$home/include" -I "$home/include/linux" \
        -o "$BATS_FILE_TMPDIR/libscenes.so" "$ROOT/tests/inputs/java/scenes.c"
}

setup() {
    needs_bpf
    needs java javac
    RUN=(-Xmx200m -XX:-UsePerfData "-Djava.library.path=$BATS_FILE_TMPDIR" -cp "$BATS_FILE_TMPDIR" Scenes)
    cd "$BATS_TEST_TMPDIR" || return
}

# at METHOD [COMMENT]: matches its frame, at the line that ends with this comment.
at() {
    local line='[0-9]+'
    [ $# -eq 1 ] || line=$(grep -n "// in $2\$" "$SCENES" | cut -d: -f1)
    echo ";Scenes.$1 [(]Scenes.java:${line}[)]"
}

# The chain from the thread's start to a scene. The lambda's class has no number and no address.
to_scene() {
    echo "^java$C;start_thread$C;JavaMain$C;call_stub$(at main main)$(at play)$(at repeat);Scenes[$][$]Lambda.run"
}

shows_known_chain() {
    share_of "$(to_scene)$(at chain chain)$(at 'Shop.<init>' Shop)$(at Shop.serve serve)$(
        at Shop.wrap wrap)$(at spin spin)" 'Shop.*;Scenes.spin ' 0.95
}

shows_no_wrong_name_under_churn() {
    for lane in 1 2 3; do
        share_of "$(at "from$lane");Lane$lane.run [^;]*;Lane$lane.outerLane$lane [^;]*;Lane$lane.innerLane$lane [(]Lane$lane.java:[0789][)]" \
            ";Scenes.from$lane .*innerLane" 1
    done
}

# shows_every_scene JAVA OPTION...
shows_every_scene() {
    profile --no-inline -- "$@" "${RUN[@]}" settle,chain,lambda,calls,copy,garbage,deep,deoptimise,jni,churn 0.12
    shows_known_chain
    share_of "$(at lambda);Scenes[$][$]Lambda.applyAsLong$(at 'lambda[$]lambda[$][0-9]' lambda)$(at spin)" \
        ';Scenes.lambda .*;Scenes.spin ' 0.95
    share_of "$(to_scene)$(at calls calls)($(at '[A-Za-z]*.sides'))+" '[.]sides ' 0.9
    share_of "$(to_scene).*;[a-z_]*disjoint_arraycopy" 'jlong_disjoint_arraycopy' 0.9
    share_of "$(to_scene)$(at garbage garbage)$(at link)" ';Scenes.link ' 0.9
    # HotSpot's own tables put a few of descend's instructions in the spin that it has inlined.
    share_of "$(at deep)$(times_over 101 "$(at descend)")$(at spin)" ';Scenes.deep .*;Scenes.spin ' 0.95
    share_of "$(to_scene)$(at deoptimise deoptimise)$(at trust trust);[^;]*;[^;]*$(at betray betray)$(at spin)" \
        ';Scenes.betray .*;Scenes.spin ' 0.95
    share_of "$(to_scene)$(at jni jni)$(at down);Java_Scenes_down$C;call_stub$(at up up)$(at spin)" \
        ';Scenes.jni .*;Scenes.spin ' 0.95
    share_of "$(to_scene)$(at jni jni)$(at down);Java_Scenes_down;spin_in_c" ';Scenes.*;spin_in_c' 0.95
    shows_no_wrong_name_under_churn
    share_of '^java;[^[]' '^java;' 0.97
}

shows_virtual_threads() {
    profile --no-inline -- "$@" "${RUN[@]}" settle,virtual 0.2
    share_of ";start_thread;.*ForkJoinWorkerThread.run .*Continuation.enterSpecial .*VirtualThread.run .*$(
        at errand errand)$(times_over 8 "$(at parked parked)")$(at parked)$(at spin)" \
        '^ForkJoinPool.*;Scenes.spin ' 0.95
}

@test "the system's Java, with G1: every scene shows its exact chain" {
    shows_every_scene java -XX:+UseG1GC
}

@test "Java 25, with ZGC: the same, and virtual threads" {
    needs_conda openjdk 25
    shows_every_scene "$CONDA/bin/java" -XX:+UseZGC
    shows_virtual_threads "$CONDA/bin/java" -XX:+UseZGC
}

@test "Java 21, with the parallel collector and only the interpreter: virtual threads" {
    needs_conda openjdk 21
    shows_virtual_threads "$CONDA/bin/java" -XX:+UseParallelGC -Xint
}

@test "Java 21, with Shenandoah, which unloads classes and counts no collection: no name is wrong" {
    needs_conda openjdk 21
    profile --no-inline -- "$CONDA/bin/java" -XX:+UseShenandoahGC "${RUN[@]}" settle,churn 0.1
    shows_no_wrong_name_under_churn
}

@test "a stripped JVM in namespaces of its own is joined, running and then blocked" {
    library=$(dirname "$(dirname "$(readlink -f "$(command -v java)")")")/lib/server/libjvm.so
    strip -o libjvm.so "$library"
    # shellcheck disable=SC2016 # the inner shell expands them
    background unshare --pid --fork --kill-child --mount --mount-proc sh -c \
        'mount --bind libjvm.so "$0" && exec java "$@"' "$library" "${RUN[@]}" await,hang 0
    eventually test -e ready
    jvm=$(pgrep -P "$PID")
    profile -p "$jvm" -d 1s
    share_of ";JavaMain$C;Stub[^;]*$(at main main)$(at play)$(at await)$(at 'chain' chain)$(at 'Shop.<init>' Shop)" \
        'Shop.*;Scenes.spin ' 0.95
    touch go
    eventually test -e hung
    profile --off-cpu --value off-cpu -p "$jvm" -d 300ms
    share_of ";JavaMain$C;Stub[^;]*$(at main main)$(at play)$(at hang hang);java.lang.Thread.sleep.*futex" ';JVM_Sleep' 0.95
}

@test "an unknown Java keeps its native frames, with one notice" {
    library=$(dirname "$(dirname "$(readlink -f "$(command -v java)")")")/lib/server/libjvm.so
    cp "$library" libjvm.so
    address=$(nm libjvm.so | awk '/_vm_major_versionE$/ { print $1 }')
    read -r _ _ start offset _ < <(readelf -SW libjvm.so | grep -o ' \.data  .*')
    printf '\x63' | dd of=libjvm.so bs=1 seek=$((0x$address - 0x$start + 0x$offset)) conv=notrunc status=none
    # shellcheck disable=SC2016 # the inner shell expands them
    profile --no-inline -- unshare --mount sh -c 'mount --bind libjvm.so "$0" && exec java "$@"' \
        "$library" "${RUN[@]}" chain 0.1
    is "$(grep -c 'only native frames: it is Java 99' stderr)" 1
    grep -q 'JavaMain;.*Threads::create_vm' out.folded
    run ! grep -q Scenes.java out.folded
}
