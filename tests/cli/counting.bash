# Reads the figures in the tests of exact counting, here and in the guests.

# total FILE EVENT [KEY]: sums an event over the rows of `stat -x,` that have a field matching KEY.
total() {
    awk -F, -v event="$2" -v key="^(${3:-.*})\$" '{
        at = 0; wanted = 0
        for (i = 1; i <= NF; i++) {
            if ($i == event && !at) at = i
            if ($i ~ key) wanted = 1
        }
        if (at && wanted) sum += $(at - 2)
    } END { printf "%.3f\n", sum }' "$1"
}

# between VALUE LOW HIGH
between() {
    holds "$1 >= $2 && $1 <= $3"
}

# billed FILE FIELD [CGROUP]: sums a field over the rows of `cost --format json`.
billed() {
    jq -s --arg field "$2" --arg cgroup "${3:-}" \
        'map(select($cgroup == "" or .cgroup == $cgroup) | .[$field]) | add // 0' "$1"
}

# The seconds in a cgroup's cpu.stat.
cpu_stat_seconds() {
    awk '$1 == "usage_usec" { printf "%.6f\n", $2 / 1e6 }' "$1/cpu.stat"
}
