#!/bin/bash
# fresh-debian.sh [-r 12|13] [-k FOLDER] [GOAL...]: runs `make -j setup GOAL` on the committed tree,
# in a bare root of that Debian release (12 by default), to catch a package that mk/packages.mk
# lacks, or what only its compilers show. The goals are the README's, demo and then test, unless
# others are given. With -k the root is kept in FOLDER, and a later run goes on from there.
# Needs root and debootstrap, which `make setup test-fresh` installs. MIRROR picks the mirror.
set -euo pipefail

checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
mirror=${MIRROR:-http://deb.debian.org/debian}
declare -A suites=([12]=bookworm [13]=trixie)
arguments=("$@") release=12 kept=
while getopts r:k: option; do
    case $option in
    r) release=$OPTARG ;;
    k) kept=$(realpath -m "$OPTARG") ;;
    *) exit 2 ;;
    esac
done
shift $((OPTIND - 1))
suite=${suites[$release]:?is not a known release; use 12 or 13}

# Mounts are made in a namespace of their own, so they are gone before the root is removed.
if [ -z "${FRESH_ROOT:-}" ]; then
    FRESH_ROOT=${kept:-$(mktemp -d /var/tmp/ktally-fresh-XXXXXX)}
    [ -n "$kept" ] || trap 'rm -rf --one-file-system "$FRESH_ROOT"' EXIT
    FRESH_ROOT=$FRESH_ROOT unshare --mount "$BASH" "$0" "${arguments[@]}"
    exit
fi

inside() {
    chroot "$FRESH_ROOT" env -i PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 "MIRROR=$mirror" \
        ${http_proxy:+"http_proxy=$http_proxy"} "$@"
}

if [ ! -e "$FRESH_ROOT/etc/debian_version" ]; then
    debootstrap --variant=minbase --include=make "$suite" "$FRESH_ROOT" "$mirror" >/dev/null
    chmod 755 "$FRESH_ROOT"
fi
grep -qx "VERSION_CODENAME=$suite" "$FRESH_ROOT/usr/lib/os-release" || {
    echo "$FRESH_ROOT does not hold Debian $release" >&2
    exit 1
}
cp /etc/hosts "$FRESH_ROOT/etc"
mount --bind "$FRESH_ROOT" "$FRESH_ROOT"
for folder in proc sys dev; do
    mount --rbind "/$folder" "$FRESH_ROOT/$folder"
done
git init --quiet "$FRESH_ROOT/ktally"
git -C "$FRESH_ROOT/ktally" fetch --quiet "$checkout" HEAD
git -C "$FRESH_ROOT/ktally" reset --quiet --hard FETCH_HEAD

if [ ! -e "$FRESH_ROOT/plain.log" ]; then
    echo "=== Plain make must fail, and name what is missing"
    if inside make -C /ktally 2>&1 | tee "$FRESH_ROOT/plain.log"; then
        exit 1
    fi
    grep -q libbpf-dev "$FRESH_ROOT/plain.log"
fi

[ $# -gt 0 ] || set -- demo test
failed=
for goal; do
    echo "=== make setup $goal"
    inside make -C /ktally --no-print-directory -s -k -j"$(nproc)" WERROR=1 setup "$goal" ||
        failed+=" $goal"
done

echo "=== No server may be left to start at boot"
if find "$FRESH_ROOT/etc" -path '*/rc[2-5].d/S*' -o -path '*.wants/*' |
    grep -E 'redis|prometheus|clickhouse|postgresql'; then
    failed+=" servers"
fi
echo "=== ${failed:+Failed:}${failed:-Passed}"
[ -z "$failed" ]
