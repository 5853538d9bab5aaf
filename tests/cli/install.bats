#!/usr/bin/env bats
# make install, the Debian package, the man page and the completion.

load common

build() {
    MAKEFLAGS='' make -s -C "$ROOT" BUILD="${KT_BUILD#"$ROOT"/}" "$@"
}

commands() {
    ktally --help | awk '/^  [a-z]/ { print $1 }'
}

# links_lead_somewhere PAGE...: each relative link names a file, and a heading if it has a '#'.
links_lead_somewhere() {
    local page link file
    for page; do
        while read -r link; do
            file=${page%/*}/${link%%#*}
            [[ $link != '#'* ]] || file=$page
            [ -e "$file" ] || fail "$page links to $link, which is missing" || return
            [[ $link != *'#'* ]] || sed -n 's/^#\+ //p' "$file" | tr -cd '[:alnum:] _\n-' |
                tr ' ' - | grep -qix -- "${link#*#}" || fail "$page: no heading for $link" || return
        done < <(grep -oP '\]\(\K[^):]+(?=\))' "$page")
    done
}

# offers WORD...: what Tab gives for the last word, on one line.
offers() {
    bash -c '. "$0"; COMP_WORDS=(ktally "$@") COMP_CWORD=$#
        _ktally ktally "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}"' \
        "$ROOT/packaging/bash/ktally.bash" "$@"
}

@test "install and uninstall honour PREFIX and DESTDIR, and spare an edited configuration" {
    local where=(DESTDIR="$PWD/a root" PREFIX=/opt/k) prefix="$PWD/a root/opt/k"
    build install "${where[@]}"
    [ "$("$prefix/bin/ktally" --version)" = "$(ktally --version)" ]
    ls "$prefix"/{share/man/man1/ktally.1,share/bash-completion/completions/ktally,lib/libktally.so}
    grep -x 'ExecStart=/opt/k/bin/ktally .* /opt/k/etc/ktally/agent.ini' \
        "$prefix/lib/systemd/system/ktally-agent.service"
    cp -a "$prefix" edited
    build uninstall "${where[@]}"
    [ -z "$(find "a root" ! -type d)" ]

    echo '# mine' >edited/etc/ktally/agent.ini
    build install DESTDIR="$PWD" PREFIX=/edited
    build uninstall DESTDIR="$PWD" PREFIX=/edited
    [ "$(find edited ! -type d -exec cat {} +)" = '# mine' ]
}

@test "the package names its libraries, enables nothing, and runs without the checkout" {
    needs_bpf
    build deb DEB_DIR="$PWD"
    local depends library
    depends=$(dpkg-deb --field ktally_*.deb Depends)
    for library in libc6 libbpf1 libdw1 libcurl4 libncursesw6 libpfm4; do
        [[ $depends == *"$library"* ]]
    done
    [[ $depends != *-dev* && $depends != *clang* ]]

    dpkg-deb --raw-extract ktally_*.deb tree
    [ "$(cat tree/DEBIAN/conffiles)" = /etc/ktally/agent.ini ]
    [ -f tree/lib/systemd/system/ktally-agent.service ]
    [ -z "$(find tree -name '*.wants')" ]
    run ! grep -E 'systemctl (enable|start|preset)' tree/DEBIAN/postinst
    (cd tree && md5sum --quiet -c DEBIAN/md5sums)
    shopt -s globstar
    links_lead_somewhere tree/usr/share/doc/ktally/docs/**/*.md "$ROOT/README.md"

    # shellcheck disable=SC2016
    unshare --mount sh -ec 'mount -t tmpfs none "$0"; mount -t tmpfs none /usr/include
        PATH=/nowhere tree/usr/bin/ktally record -F 999 -o out.html -o out.folded -- \
            /bin/sh -c "i=0; while [ \$i -lt 50000 ]; do i=\$((i + 1)); done"' "$ROOT"
    grep -q '^sh;' out.folded
    grep -q '<script' out.html
}

@test "every command's help ends with examples, and the man page has all of it" {
    local command line
    "$ROOT/packaging/manual/make-page.sh" ktally >ktally.1
    LC_ALL=C MANWIDTH=3000 man --warnings -l ktally.1 >page 2>warnings
    [ ! -s warnings ] || fail "$(cat warnings)"
    for command in $(commands); do
        ARGP_HELP_FMT=rmargin=2000 ktally "$command" --help >help
        sed -n '/^Examples:/,$p' help | grep -q "ktally $command"
        sed -n "/^KTALLY ${command^^}\$/,/^[A-Z]/p" page | tr -s ' \n' ' ' >section
        sed -E '/^Mandatory|--help|--usage/d; s/^(Usage|  or)://; s/:$//' help | tr -s ' ' >wanted
        while read -r line; do
            [[ $(<section) == *"$line"* ]] || fail "the page for $command lacks: $line"
        done <wanted
    done
}

@test "completion offers commands, options and their values" {
    [ "$(offers re)" = "record report" ]
    [ "$(offers cost --cp)" = --cpu-hour ]
    [ "$(offers cost --format j)" = json ]
    [ "$(offers cost --format = '')" = "table csv json" ]
    [ "$(offers record --by data,so)" = data,source ]
    [ "$(offers record --mem-latency --bra)" = --branches ]
    [[ " $(offers record -p "$$") " == *" $$ "* ]]
    [ -z "$(offers cost --prices --)" ]
    [[ " $(offers stat -- slee) " == *" sleep "* ]]
    [ -z "$(offers stat -- sleep --)" ]
}

@test "completion offers cgroups by their path from the root" {
    needs_bpf
    make_cgroup
    [ "$(offers top -G "$CGROUP")" = "$CGROUP" ]
}
