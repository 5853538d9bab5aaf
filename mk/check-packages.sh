#!/bin/sh
# check-packages.sh THING:PACKAGE...: fails, naming each program or header that is missing.

present() {
    case $1 in
    libiberty/*) echo "#include <$1>" | $CC -E - || present "${1#*/}" ;;
    *.h) echo "#include <$1>" | $CC -E - ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

missing=$(for pair; do
    present "${pair%:*}" || printf '  %-28s Debian package %s\n' "${pair%:*}" "${pair##*:}"
done)
[ -n "$missing" ] || exit 0
cat >&2 <<END
ktally cannot be built without:
$missing
On Debian, 'sudo make setup all' installs them and builds it. For other systems, see docs/building.md.
END
exit 1
