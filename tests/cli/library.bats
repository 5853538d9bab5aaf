#!/usr/bin/env bats
# libktally as its users get it: installed, found through pkg-config, and used by the examples.

load common

TREE=$BATS_FILE_TMPDIR/tree
export PKG_CONFIG_PATH=$TREE/opt/kt/lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=$TREE
export LD_LIBRARY_PATH=$TREE/opt/kt/lib

# make_in DESTDIR TARGET
make_in() {
    MAKEFLAGS='' make -s -C "$ROOT" BUILD="$(realpath --relative-base="$ROOT" "$KT_BUILD")" \
        PREFIX=/opt/kt DESTDIR="$1" "$2"
}

setup_file() {
    make_in "$TREE" install-library
}

# build EXAMPLE
build() {
    # shellcheck disable=SC2046 # a list of options
    cc -O2 -Wall -Wextra -Werror "$ROOT/examples/$1.c" $(pkg-config --cflags --libs ktally) -o "$1"
}

@test "library: the header compiles alone, and links, as C and as C++" {
    printf '#include <ktally/ktally.h>\nint main(void) { return !*ktally_version(); }\n' >alone.c
    read -ra flags < <(pkg-config --cflags --libs ktally)
    cc -std=c99 -pedantic -Wall -Wextra -Werror alone.c "${flags[@]}" -o as-c
    clang++ -std=c++11 -pedantic -Wall -Wextra -Werror -x c++ alone.c "${flags[@]}" -o as-c++
    ./as-c
    ./as-c++
    [ "ktally $(pkg-config --modversion ktally)" = "$(ktally --version)" ]
}

@test "library: both forms export the released symbols and nothing else" {
    released=$ROOT/tests/cli/library.symbols
    nm -D --defined-only "$LD_LIBRARY_PATH/libktally.so" | awk '$2 != "A" { print $3 }' |
        LC_ALL=C sort | diff <(LC_ALL=C sort "$released") -
    nm -g --defined-only "$LD_LIBRARY_PATH/libktally.a" | awk 'NF == 3 { print $3 }' | sort |
        diff <(sed 's/@.*//' "$released" | sort) -
    grep -oE '\bktally_\w+\(' "$TREE/opt/kt/include/ktally/ktally.h" | tr -d '(' | sort -u |
        diff <(sed 's/@.*//' "$released" | sort) -
}

@test "library: it neither prints nor exits, and needs no network or terminal library" {
    run -1 grep -wE 'printf|puts|perror|exit|stderr|errx?' \
        <(nm -D --undefined-only "$LD_LIBRARY_PATH/libktally.so")
    run -1 grep -E 'curl|microhttpd|ncurses' <(readelf -d "$LD_LIBRARY_PATH/libktally.so")
}

@test "library: uninstalling leaves no file" {
    cp -a "$TREE" copy
    make_in "$PWD/copy" uninstall-library
    [ -z "$(find copy ! -type d)" ]
}

@test "library: a program profiles itself" {
    needs_bpf
    build profile_self
    ./profile_self self.pb.gz >stacks
    near "$(awk '/_start > .* > main > work/ { sum += $1 } END { print sum }' stacks)" 333 30
    ktally report self.pb.gz -o - | grep '^profile_self;_start;.*;main;work [0-9]'
}

@test "library: a program gets a ratio for each cgroup" {
    needs_bpf
    build cgroup_ratio
    make_cgroup
    mkdir "$CGROUP_DIR/busy"
    background "$WORKLOADS/tally_steps" join "$CGROUP_DIR/busy" say ready spin 30000
    eventually test -e ready
    ./cgroup_ratio "$CGROUP" cpus_utilized >rows
    [ "$(awk '$3 > 0 && $3 < 1.05 && $4 == "CPUs" { print $1 }' rows | xargs)" = "$CGROUP $CGROUP/busy" ]
    run -1 ./cgroup_ratio "$CGROUP/gone" ipc
    [[ $output == *"$CGROUP/gone"* ]]
}

@test "library: a program measures its own metric, through the static archive" {
    needs_bpf
    read -ra flags < <(pkg-config --static --cflags --libs ktally)
    cc -O2 "$ROOT/examples/custom_metric.c" "${flags[@]/#-lktally/-l:libktally.a}" -o custom_metric
    LD_LIBRARY_PATH='' ./custom_metric >rows
    value() { awk -v name="$1" '$1 == name { print $2 }' rows; }
    holds "$(value faults) >= 32"
    near "$(value ns_per_fault)" "$(value task-clock) / $(value faults)" 0.1
}
