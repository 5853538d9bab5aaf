# Assertions on folded stacks. Patterns are awk's.
# shellcheck disable=SC2034 # the variables are for the files that load this one

# From the entry point to main, through two frames of libc whose names depend on its debug file.
ENTRY='_start;[^;]+;[^;]+;main'

# weight FILE [PATTERN]: the sum of the lines whose stack matches.
weight() {
    PATTERN=${2:-.} awk '{ count = $NF; sub(/ [0-9]+$/, "") } $0 ~ ENVIRON["PATTERN"] { sum += count }
        END { printf "%.0f\n", sum }' "$1"
}

# chain_is FILE FRAME CHAIN: every stack that holds FRAME starts, after its one key, with CHAIN.
chain_is() {
    local all exact
    sed -E 's/ ([0-9]+)$/; \1/' "$1" >ended.folded
    all=$(weight ended.folded ";$2;")
    exact=$(weight ended.folded "^[^;]*;$3;")
    [ "$all" -ge 5 ] && [ "$exact" -eq "$all" ] && return
    grep -E -- ";$2;" ended.folded | cut -c 1-400 >&2
    fail "$exact of $all samples in $2 have the chain $3"
}

# said FILE WORDS: the number in front of those words in record's summary.
said() {
    sed -nE "s/^ktally: (.*[ ,])?([0-9]+) $2.*/\\2/p" "$1"
}

# conserved FOLDED SUMMARY: every sample that was taken is in the file.
conserved() {
    holds "$(weight "$1") == $(said "$2" samples) && $(weight "$1" '\[lost\]') == $(said "$2" lost)"
}

# For the start of a command under ktally. A stop reaches its threads only once one of them runs.
# shellcheck disable=SC2016 # the inner shell expands it
STOP_KTALLY='kill -STOP $PPID; while grep -qs "^State:.[^T]" /proc/$PPID/task/*/status; do sleep 0.01; done;'

# sample OPTION... -- COMMAND...: records into out.folded, with the closing summary in summary.
sample() {
    needs_bpf
    ktally record -v -F 2999 --no-inline -o out.folded "$@" >out 2>summary || fail "$(cat summary)"
    cat summary
    conserved out.folded summary
}
