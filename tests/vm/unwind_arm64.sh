# shellcheck shell=bash
# guests: arm64-6.1
# files: tests/cli/stacks.bash
# The exact chain of callers on arm64, with pointer authentication.

# shellcheck source=tests/cli/stacks.bash
source "$ROOT/tests/cli/stacks.bash"

test_chains_are_whole_with_signed_return_addresses() {
    grep -qw paca /proc/cpuinfo
    ktally record -v -F 999 --no-inline -o out.folded -- "$WORKLOADS/chains-pac" 40 \
        plain no_return realigned large thread generated signal_frame vdso plt plt plt plt plt in_kernel deep 2>summary
    cat summary
    conserved out.folded summary
    chain_is out.folded middle "$ENTRY;plain;middle"
    chain_is out.folded never_returns "$ENTRY;no_return;ends_in_call;never_returns"
    chain_is out.folded realigned "$ENTRY;realigned"
    chain_is out.folded large "$ENTRY;large"
    chain_is out.folded thread_main '[^;]+;[^;]+;thread_main'
    chain_is out.folded '\[anon\][^;]*' "$ENTRY;generated;\\[anon\\]\\+0x[0-9a-f]+"
    chain_is out.folded handler "$ENTRY;signal_frame;take_trap;trap_at_entry;[^;]+;handler"
    chain_is out.folded 'vdso;.*__kernel_clock_gettime' "$ENTRY;vdso;clock_gettime;__kernel_clock_gettime"
    chain_is out.folded 'plt;strlen@plt' "$ENTRY;plt;strlen@plt"
    chain_is out.folded 'in_kernel;.*vfs_read_\[k\]' "$ENTRY;in_kernel;_*read;.*vfs_read_\\[k\\]"
    chain_is out.folded descend "$ENTRY;deep;descend"
    holds "$(weight out.folded truncated) <= $(weight out.folded) / 100"
    holds "$(said summary 'late walks') < $(said summary samples)"
}

test_assembly_without_rules_and_fibers_are_whole() {
    ktally record -v -F 999 --no-inline -o out.folded -- "$WORKLOADS/odd_stacks" 100 \
        assembly other_register fiber forgery 2>summary
    cat summary
    chain_is out.folded in_scratch "$ENTRY;assembly;on_stack;in_scratch"
    chain_is out.folded spoiler "$ENTRY;other_register;in_register;spoiler"
    chain_is out.folded on_fiber '[^[;]+;on_fiber'
    holds "$(weight out.folded 'forged;counts') <= $(said summary 'late walks')"
}
