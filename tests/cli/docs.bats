#!/usr/bin/env bats
# The manual's commands run as they stand: a page's sh blocks are one script, in an empty folder.

load common

blocks_of() {
    awk '/^ *```/ { inside = !inside && /```sh$/; next } inside' "$1"
}

# run_page PAGE: in a cgroup of the test's, so that nothing that it starts outlives the test.
run_page() (
    local folder
    folder=$(mktemp -d "$BATS_TEST_TMPDIR/page-XXXXXX")
    blocks_of "$1" >"$folder.sh" || exit
    ! grep -E 'ktally [^|;&]* (-a|--all-cpus)( |$)' <(sed 's/ -- .*//' "$folder.sh") ||
        fail "${1#"$ROOT"/} measures the whole machine; fence that as console" || exit
    cd "$folder" || exit
    (in_cgroup "$CGROUP_DIR" timeout -k 5 120 bash -ex -o pipefail "$folder.sh") \
        </dev/null >"$folder.log" 2>&1 3>&- ||
        fail "${1#"$ROOT"/} failed:"$'\n'"$(tail -n 20 "$folder.log")"
)

@test "a page fails at its first failing command, and only sh blocks run" {
    needs_bpf
    make_cgroup
    local fence='```'
    printf '%s\n' "${fence}console" false "$fence" "${fence}sh" a=1 "$fence" false \
        "${fence}sh" "test \$a = 1" "$fence" >good.md
    printf '%s\n' "${fence}sh" 'false | cat' true "$fence" >bad.md
    run_page good.md
    run ! run_page bad.md
    [[ $output == *"bad.md failed"* ]]
}

@test "the commands of the README and of every page under docs run" {
    needs_bpf
    make_cgroup
    local page failed=0
    [[ $(blocks_of "$ROOT/docs/accounting.md") == *"ktally cost"* ]]
    shopt -s globstar
    for page in "$ROOT"/README.md "$ROOT"/docs/**/*.md; do
        run_page "$page" || failed=1
    done
    [ "$failed" -eq 0 ]
}
