#!/usr/bin/env bats
# The Debian package, on a Debian that has systemd and nothing changed. Each test goes on from where
# the one before it left the machine. `make test-systemd` leaves out those that are tagged slow.

load guest

setup_file() {
    boot server
    # Only the time limits differ from the shipped unit's, as the emulator may be short of CPU.
    printf '[Service]\nTimeoutSec=600\nWatchdogSec=600\nRestartSec=0\n' |
        write_file /etc/systemd/system/ktally-agent.service.d/limits.conf
}

teardown() {
    [ -n "${BATS_TEST_COMPLETED:-}" ] || guest journalctl -n 40 -u ktally-agent
}

agent_property() {
    guest systemctl show ktally-agent --value -p "$1"
}

is_running_after_restarts() {
    [ "$(guest systemctl show ktally-agent -p NRestarts,SubState | sort | xargs)" = "NRestarts=$1 SubState=running" ]
}

# install_package NAME [OPTION...]
install_package() {
    guest dpkg "${@:2}" --install "/srv/$1.deb"
}

# configure SETTING...
configure() {
    guest sed -i "s/^\\[agent\\]$/&$(printf '\\n%s' "$@")/" /etc/ktally/agent.ini
}

# start_tenant NAME COMMAND...: as a unit with a user and a /tmp of its own. Its slice is apart from the
# agent's, since a restart is exact only for a slice in which nothing runs while the agent starts.
start_tenant() {
    guest systemd-run --quiet --unit "$1" --slice tenants -p DynamicUser=yes -p CPUQuota=25% "${@:2}"
}

# has_exact_bill NAME: the tenant must be frozen.
has_exact_bill() {
    bill_matches "unit=$1.service" "tenants.slice/$1.service"
}

@test "on Debian's defaults the package starts nothing, and its unit then runs as it is" {
    install_package ktally
    run ! guest systemctl is-enabled ktally-agent
    run ! guest systemctl is-active ktally-agent
    configure 'interval = 2s' 'host-hour = 1.53' "$NO_BUDGET"
    guest systemctl enable --now ktally-agent
    [ "$(guest sysctl -n kernel.perf_event_paranoid)" = 3 ]
    guest cat "/proc/$(agent_property MainPID)/status" >status
    grep -P '^Seccomp:\t2' status
    grep -P "^Uid:\t$(guest id -u ktally)\t" status
}

@test "other units have whole stacks, and names from a perf map in their own /tmp" {
    start_tenant native /srv/bin/top_spin
    start_tenant jit sh -c 'while /srv/bin/jit; do :; done'
    patiently has_stack unit=native.service "^top_spin;$GLIBC_START;first_function"
    guest systemctl freeze native
    patiently has_stack unit=jit.service "^jit;$GLIBC_START;outerCaller;middleCaller;int hotLeaf"
    guest systemctl freeze jit
    patiently has_stack host=node-1 ';[a-z_]+_\[k\]'
    is_running_after_restarts 0
}

# bats test_tags=slow
@test "Node's functions have their names and lines" {
    write_file /opt/app.js <<'END'
function inner() { let x = 1; for (let i = 0; i < 300; i++) x = (x * 31 + i) & 0xffff; return x; }
function outer() { let x = 0; for (let i = 0; i < 300; i++) x += inner(); return x; }
for (;;) outer();
END
    start_tenant node node /opt/app.js
    patiently has_stack unit=node.service ';outer [^;]*app.js:2.;inner [^;]*app.js:1.'
    guest systemctl stop node
}

# bats test_tags=slow
@test "the watchdog restarts an agent that has stopped" {
    printf '[Service]\nWatchdogSec=60\n' | write_file /run/systemd/system/ktally-agent.service.d/watchdog.conf
    guest systemctl daemon-reload
    guest systemctl restart ktally-agent
    guest rm /run/systemd/system/ktally-agent.service.d/watchdog.conf
    guest systemctl daemon-reload
    guest kill -STOP "$(agent_property MainPID)"
    patiently is_running_after_restarts 1
    guest journalctl -u ktally-agent | grep 'Watchdog timeout'
}

@test "after kill -9 it comes back at Ubuntu's perf_event_paranoid, and bills lose nothing" {
    local restarts agent
    restarts=$(agent_property NRestarts) agent=$(agent_property MainPID)
    guest sysctl kernel.perf_event_paranoid=4
    guest kill -STOP "$agent"
    guest sh -ec 'systemctl thaw native; sleep 1; systemctl freeze native'
    guest kill -KILL "$agent"
    patiently is_running_after_restarts $((restarts + 1))
    guest systemctl stop ktally-agent
    [ "$(agent_property Result)" = success ]
    has_exact_bill native
    has_exact_bill jit
}

@test "purging the package keeps the bills" {
    guest dpkg --purge ktally
    run ! guest test -e /etc/ktally -o -L /etc/systemd/system/multi-user.target.wants/ktally-agent.service
    [ "$(agent_property LoadState)" = not-found ]
    has_exact_bill native
}

@test "an upgrade from the released package restarts the agent, with its store and settings" {
    guest rm -r /var/lib/ktally
    guest userdel ktally
    # That package needed this.
    guest sysctl kernel.perf_event_paranoid=2
    install_package released
    configure 'interval = 2s'
    guest systemctl enable --now ktally-agent
    patiently has_stack host=node-1 .
    start_tenant shop /srv/bin/top_spin
    patiently has_stack unit=shop.service ^top_spin
    guest systemctl freeze shop
    patiently has_exact_bill shop
    guest test -L /var/lib/ktally
    (cd store && sha256sum ./*.gz) >old-files

    configure "$NO_BUDGET"
    install_package ktally --force-confold
    is_running_after_restarts 0
    guest grep -x 'interval = 2s' /etc/ktally/agent.ini
    [ "$(guest find /var/lib/ktally -printf '%u\n' | sort -u)" = ktally ]
    guest systemctl thaw shop
    patiently has_stack unit=shop.service "^top_spin;$GLIBC_START;first_function"
    guest systemctl freeze shop
    patiently has_exact_bill shop
    (cd store && sha256sum --quiet -c ../old-files)
}

@test "where the kernel does not want CAP_SYS_ADMIN, no thread of the agent keeps it" {
    [ "$(permitted_in system.slice/ktally-agent.service)" = "$FIVE_CAPABILITIES" ]
}
