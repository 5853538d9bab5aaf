# shellcheck shell=bash
# guests: x86-6.1 arm64-6.12

test_the_python_walker_runs() {
    ktally record -o out.folded -- "$WORKLOADS/like_python"
    grep -m 5 native_leaf out.folded
    holds "$(awk '/;native_leaf/ { all += $NF }
        /;main;outer .guest.py:7.;inner .guest.py:3.;native_leaf/ { good += $NF }
        END { print good / all }' out.folded) >= 0.5"
}
