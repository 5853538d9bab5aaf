# What the tests of ktally import share.

model() {
    /usr/bin/python3 "$ROOT/tests/oracles/gpu_model.py" "$@"
}

# gives NAME IMPORT_ARGUMENT...: the stacks are those in NAME.expected.
gives() {
    ktally import "${@:2}" -o - 2>said | LC_ALL=C sort | diff - "$1.expected"
}

gives_every_value() {
    local value
    for value in gpu-samples active-lanes issued stalled; do
        gives "$value" "$@" --value "$value" || return
    done
}

total() {
    awk -v part="${2:-}" 'part == "" || index($0, part) { sum += $NF } END { print sum + 0 }' "$1.expected"
}
