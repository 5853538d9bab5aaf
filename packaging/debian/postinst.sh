#!/bin/sh
# The agent measures the whole machine, so only its operator enables or starts it.
set -e

if [ "$1" = configure ] && command -v systemd-sysusers >/dev/null; then
    systemd-sysusers ${DPKG_ROOT:+--root="$DPKG_ROOT"} ktally.conf
fi
if [ "$1" = configure ] && [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    [ -z "$2" ] || systemctl try-restart ktally-agent.service || true
fi
