#!/usr/bin/env bats
# The exact chain of callers, for each kind of code that trips unwinders.

load common
load stacks

repeated() {
    printf "$1;%.0s" $(seq "$2")
}

@test "frames of every shape are whole from the first sample, in user space and then in BPF" {
    sample -- "$WORKLOADS/chains" 60 plain no_return realigned large thread generated signal_frame
    chain_is out.folded middle "$ENTRY;plain;middle"
    chain_is out.folded never_returns "$ENTRY;no_return;ends_in_call;never_returns"
    chain_is out.folded realigned "$ENTRY;realigned"
    chain_is out.folded large "$ENTRY;large"
    chain_is out.folded thread_main '[^;]+;[^;]+;thread_main'
    chain_is out.folded '\[anon\][^;]*' "$ENTRY;generated;\\[anon\\]\\+0x[0-9a-f]+"
    chain_is out.folded handler "$ENTRY;signal_frame;take_trap;trap_at_entry;[^;]+;handler"
    [ "$(weight out.folded 'truncated.*;leaf')" -eq 0 ]
    holds "$(said summary 'late walks') > 0 && $(said summary 'late walks') < $(said summary samples)"
}

@test "a handler on another stack leads back to the code that it interrupted" {
    sample -- "$WORKLOADS/chains" 150 plain other_stack
    chain_is out.folded handler "$ENTRY;other_stack;take_trap;trap_at_entry;[^;]+;handler"
}

@test "600 frames are whole, and 2,000 keep their innermost and say so" {
    sample -- "$WORKLOADS/chains" 40 deep too_deep
    chain_is out.folded 'deep;.*leaf' "$ENTRY;deep;$(repeated descend 600)leaf"
    holds "$(weight out.folded '^chains;\[truncated\];descend;.*;descend;leaf') > 50"
    grep -q 'truncated: .*too_deep' summary
}

@test "the vDSO, PLT stubs, vfork and system calls have their callers" {
    sample -- "$WORKLOADS/chains" 100 vdso plt in_register in_register in_kernel
    chain_is out.folded 'clock_gettime;[^;]*[^]]' \
        "$ENTRY;(vdso|plt|in_register|in_kernel);clock_gettime;[^;]*[^]]"
    # Some processors hardly ever take an interrupt in a stub; unwind_replay.bats stops in each.
    holds "$(weight out.folded 'strlen@plt') == $(weight out.folded "$ENTRY;plt;strlen@plt")"
    chain_is out.folded '_*vfork' "$ENTRY;in_register;fork_once;_*vfork"
    chain_is out.folded 'in_kernel;.*vfs_read_\[k\]' "$ENTRY;in_kernel;_*read;.*vfs_read_\\[k\\]"
}

@test "a thread's birth has its parent's callers" {
    sample -- "$WORKLOADS/loads" threads 1500 0
    chain_is out.folded '_*clone3?;.*copy_process_\[k\]' \
        "$ENTRY;threads;pthread_create;([^;]+;)*[^;]*clone3?;.*copy_process_\\[k\\]"
}

@test "the lazy binder, which keeps its frame in rbx, has its callers" {
    sample -- env LD_BIND_NOT=1 "$WORKLOADS/chains" 60 binder
    holds "$(weight out.folded "^chains;$ENTRY;binder;(_dl_runtime_resolve|ld-linux)[^;]*;") > 20"
    holds "$(weight out.folded 'truncated') <= 2"
}

@test "every way of linking gives the same chain" {
    local variant
    # shellcheck disable=SC2016 # the inner shell expands it
    sample -- bash -c 'for each in static no-pie no-header debug-frame lld mold 2mb; do
        (exec -a x "$0-$each" 40 plain plt); done' "$WORKLOADS/chains"
    for variant in static no-pie no-heade debug-fr lld mold 2mb; do
        echo "$variant"
        grep "^chains-$variant;" out.folded >one.folded
        chain_is one.folded middle "$ENTRY;plain;middle"
        holds "$(weight one.folded "$ENTRY;plt") > 20 && $(weight one.folded truncated) <= 2"
    done
}

@test "a library loaded where another was has its own rules and names" {
    sample -- "$WORKLOADS/chains" 40 plugin "$WORKLOADS/plugin-one.so" \
        plugin "$WORKLOADS/plugin-two.so" plugin "$WORKLOADS/plugin-one.so"
    [ "$(sort -u out | wc -l)" -eq 1 ]
    chain_is out.folded work_one "$ENTRY;plugin;run;work_one"
    chain_is out.folded work_two "$ENTRY;plugin;run;work_two"
    holds "$(weight out.folded work_one) > 1.2 * $(weight out.folded work_two)"
}

@test "samples inside exec and exit get no user stack" {
    # shellcheck disable=SC2016 # the inner shell expands it
    sample -- bash -c 'for i in $(seq 300); do /bin/true; done'
    holds "$(weight out.folded 'load_elf_binary') > 5 && $(weight out.folded 'exit_mmap') > 5"
    [ "$(weight out.folded '[^]];[^;]*[^]];.*(load_elf_binary|do_exit_.*exit_mmap)')" -eq 0 ]
    [ "$(weight out.folded '^[^;]*;[^;]*[^]];.*(load_elf_binary|do_exit_.*exit_mmap)')" -eq 0 ]
}

@test "--unwind fp follows frame pointers, and marks a stack that they do not finish" {
    sample --unwind fp -- "$WORKLOADS/chains-fp" 40 plain
    holds "$(weight out.folded ';main;plain;middle;leaf$') > 50"
    [ "$(said summary 'late walks')" -eq 0 ]
    sample --unwind fp -- "$WORKLOADS/chains" 40 plain
    holds "$(weight out.folded '^chains;\[truncated\];leaf$') > 50"
}

@test "tables make way for each other, and one that exceeds the budget is reported" {
    local i
    for i in $(seq 40); do cp "$WORKLOADS/chains-static" "copy$i"; done
    # shellcheck disable=SC2016 # the inner shell expands it
    sample --by none --table-budget 400K -- sh -c 'for each in copy*; do ./$each 3 plain; done'
    sed -i 's/^/all;/' out.folded
    chain_is out.folded middle "$ENTRY;plain;middle"

    sample --table-budget 16K -- "$WORKLOADS/chains" 30 plain
    grep -q 'libc.so.6.*raise --table-budget' summary
    grep -q 'truncated: .*table_budget' summary
    holds "$(weight out.folded '^chains;\[truncated\];[^;]+;main;plain;middle;leaf$') > 50"
}

@test "stock programs reach their entry point" {
    head -c 600000 "$(command -v bash)" >input
    # shellcheck disable=SC2016 # they are Perl's variables
    sample -- sh -c 'xz -k input; bzip2 -k input; perl -e "\$h{\$_} = \$_ for 1..200000"'
    local program
    for program in xz bzip2 perl; do
        holds "$(weight out.folded "^$program;") > 50"
        holds "$(weight out.folded "^$program;\\[truncated") <= 2 + $(weight out.folded "^$program;") / 100"
    done
}
