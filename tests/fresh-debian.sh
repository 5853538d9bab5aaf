#!/bin/bash
# fresh-debian.sh [GOAL...]: runs `make -j setup GOAL` on the committed tree, in a bare Debian 12
# root, to catch a package that mk/packages.mk lacks. The goals are the README's, demo and then
# test, unless others are given. Needs root and debootstrap. MIRROR picks Debian's mirror.
set -euo pipefail

checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
mirror=${MIRROR:-http://deb.debian.org/debian}

# Mounts are made in a namespace of their own, so they are gone before the root is removed.
if [ -z "${FRESH_ROOT:-}" ]; then
    FRESH_ROOT=$(mktemp -d /var/tmp/ktally-fresh-XXXXXX)
    trap 'rm -rf --one-file-system "$FRESH_ROOT"' EXIT
    FRESH_ROOT=$FRESH_ROOT unshare --mount "$BASH" "$0" "$@"
    exit
fi

inside() {
    chroot "$FRESH_ROOT" env -i PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 \
        ${http_proxy:+"http_proxy=$http_proxy"} "$@"
}

chmod 755 "$FRESH_ROOT"
debootstrap --variant=minbase --include=make bookworm "$FRESH_ROOT" "$mirror" >/dev/null
cp /etc/hosts "$FRESH_ROOT/etc"
mount --bind "$FRESH_ROOT" "$FRESH_ROOT"
for folder in proc sys dev; do
    mount --rbind "/$folder" "$FRESH_ROOT/$folder"
done
git clone --quiet "$checkout" "$FRESH_ROOT/ktally"

echo "=== Plain make must fail, and name what is missing"
if inside make -C /ktally 2>&1 | tee "$FRESH_ROOT/plain.log"; then
    exit 1
fi
grep -q libbpf-dev "$FRESH_ROOT/plain.log"

[ $# -gt 0 ] || set -- demo test
for goal; do
    echo "=== make setup $goal"
    inside make -C /ktally -j"$(nproc)" setup "$goal"
done

echo "=== No server may be left to start at boot"
if find "$FRESH_ROOT/etc" -path '*/rc[2-5].d/S*' -o -path '*.wants/*' |
    grep -E 'redis|prometheus|clickhouse'; then
    exit 1
fi
echo "=== Passed"
