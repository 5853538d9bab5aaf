#!/bin/bash
# make-machine.sh CACHE LINK PACKAGE...: installs Debian 12 with systemd, an SSH server and these
# packages, unless CACHE has such a machine already. LINK then leads to a folder with its disk, its
# kernel and root's SSH key. Needs root. MIRROR picks Debian's mirror.
set -euo pipefail

packages=$(printf '%s\n' linux-image-cloud-amd64 tiny-initramfs systemd systemd-sysv dbus openssh-server \
    iproute2 procps "${@:3}" | sort -u | xargs)
mkdir -p "$1" "$(dirname "$2")"
folder=$(realpath "$1")/machine-$(cat "$0" - <<<"$packages" | sha256sum | head -c 8)
ln -sfn "$folder" "$2"
[ ! -d "$folder" ] || exit 0

work=$(mktemp -d "$folder-XXXXXX")
root=$work/root
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"

# The kernel has NVMe and ext4 built in, so it needs no initramfs, and the guest needs no udev.
INITRD=No mmdebstrap --quiet --mode=unshare --variant=apt --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    --include="$packages" bookworm "$root" "${MIRROR:-http://deb.debian.org/debian}"

mkdir "$work/out"
ssh-keygen -q -t ed25519 -N '' -C '' -f "$work/out/key"
install -D -m 600 "$work/out/key.pub" "$root/root/.ssh/authorized_keys"
cp "$root"/boot/vmlinuz-* "$work/out/kernel"
echo node-1 >"$root/etc/hostname"
echo '127.0.0.1 localhost node-1' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
echo '/dev/nvme0n1 / ext4 defaults 0 0' >"$root/etc/fstab"
printf 'UsePAM no\nUseDNS no\nLoginGraceTime 0\n' >"$root/etc/ssh/sshd_config.d/test.conf"
cat >"$root/etc/systemd/system/address.service" <<'END'
[Unit]
Before=ssh.service
[Service]
Type=oneshot
ExecStart=modprobe -a virtio_pci virtio_net
ExecStart=ip address add 10.0.2.15/24 dev eth0
ExecStart=ip link set eth0 up
ExecStart=ip route add default via 10.0.2.2
[Install]
WantedBy=multi-user.target
END
# Whatever else would start at boot takes the emulator's time.
rm -rf "$root"/etc/systemd/system/*.wants
systemctl --quiet --root "$root" enable address ssh
systemctl --quiet --root "$root" mask getty.target systemd-logind systemd-tmpfiles-clean.timer

mkfs.ext4 -q -d "$root" "$work/out/disk" 8G >/dev/null
mv -T "$work/out" "$folder"
