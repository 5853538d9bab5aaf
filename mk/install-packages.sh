#!/bin/sh
# install-packages.sh PACKAGE...: installs those that are missing. The packages named in $SERVICES
# are neither started nor left to start at boot; one that was already there is left as it is.
set -eu

POLICY=/usr/sbin/policy-rc.d

die() {
    echo "make setup: $*" >&2
    exit 1
}

command -v apt-get >/dev/null || die "this needs Debian's apt-get; install the likes of: $*"
missing=
for package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0
[ "$(id -u)" -eq 0 ] || die "run it with sudo, to install:$missing"

export DEBIAN_FRONTEND=noninteractive
apt() {
    apt-get -q -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3 "$@"
}

# Debian's packages ask this script whether they may start a service; 101 means no.
if [ ! -e $POLICY ]; then
    trap 'rm -f $POLICY' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' >$POLICY
    chmod 755 $POLICY
fi

apt update || echo "make setup: some of apt's sources failed; going on with the rest" >&2
# shellcheck disable=SC2086 # a list of words
apt install -y --no-install-recommends $missing

for service in $SERVICES; do
    case "$missing " in
    *" $service "*)
        update-rc.d "$service" disable
        [ ! -d /run/systemd/system ] || systemctl disable --now "$service"
        ;;
    esac
done
