#!/bin/bash
# make-images.sh STORE WORKLOADS FOLDER: builds the shipped Containerfile, and images of the programs
# in WORKLOADS, into the OCI layout FOLDER. Layers are kept in STORE for the next time. It needs root,
# but no registry and no container runtime: the base image is made from Debian's packages, and the
# steps run under chroot.
set -euo pipefail

checkout=$(realpath "$(dirname "$0")/../..")
store=$(realpath -m "$1") workloads=$(realpath "$2") layout=$(realpath -m "$3")
base=docker.io/library/debian:12-slim

# The mounts that buildah makes go with this namespace.
[ -n "${UNSHARED:-}" ] || UNSHARED=1 exec unshare --mount "$BASH" "$0" "$@"

buildah() {
    command buildah --root "$store/root" --runroot "$store/run" --storage-driver overlay "$@"
}

# build NAME CONTEXT CONTAINERFILE
build() {
    buildah build --isolation chroot --pull-never --layers -t "$1" -f "$3" "$2"
    buildah push --quiet --disable-compression "$1" "oci:$layout:$1"
}

mkdir -p "$store"
if ! buildah inspect --type image $base &>/dev/null; then
    # Like Debian's own image, it has no documents and keeps no downloads.
    mmdebstrap --quiet --variant=minbase --hook-dir=/usr/share/mmdebstrap/hooks/merged-usr --dpkgopt=force-unsafe-io \
        --dpkgopt=path-exclude=/usr/share/{doc,info,locale,man}/'*' \
        --aptopt='Acquire::Languages "none"' --aptopt='Dir::Cache::'{pkgcache,srcpkgcache}' ""' \
        --aptopt='DPkg::Post-Invoke { "rm -f /var/cache/apt/archives/*.deb"; }' \
        bookworm "$store/base.tar" "${MIRROR:-http://deb.debian.org/debian}"
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$store/base.tar"
    buildah config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$container"
    buildah commit --quiet --rm "$container" $base
    rm "$store/base.tar"
fi

rm -rf "$layout"
cp -L /lib/ld-musl-x86_64.so.1 "$workloads"
build localhost/pause:1 "$workloads" - <<END
FROM $base
ENTRYPOINT ["sleep", "infinity"]
END
build localhost/debian-app:1 "$workloads" - <<END
FROM $base
COPY top_spin tally_steps jit /app/
END
build localhost/musl-app:1 "$workloads" - <<END
FROM scratch
COPY ld-musl-x86_64.so.1 /lib/
COPY top_spin-musl /app/top_spin
END
build "$(awk '$1 == "image:" { print $2 }' "$checkout/packaging/kubernetes/daemonset.yaml")" \
    "$checkout" "$checkout/packaging/kubernetes/Containerfile"
buildah rmi --prune >/dev/null
