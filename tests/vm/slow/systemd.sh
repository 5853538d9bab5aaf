# shellcheck shell=bash
# guests: x86-6.1+systemd+memory=2048
# timeout: 900
# packages: systemd
# files: packaging/systemd tests/cli/counting.bash
# The shipped unit, under systemd as the first process.

# shellcheck source=tests/cli/counting.bash
source "$ROOT/tests/cli/counting.bash"

property() {
    systemctl show ktally-agent --value -p "$1"
}

is_up() {
    [ "$(systemctl show ktally-agent -p NRestarts,SubState | sort | xargs)" = "NRestarts=$1 SubState=running" ]
}

has_whole_stacks() {
    ktally report /var/lib/ktally --where unit=work.service -o - 2>/dev/null | grep -q ';__libc_start_main[^;]*;.*main;'
}

# It differs from the shipped one only in how long it waits.
install_unit() {
    mkdir -p /etc/ktally /etc/systemd/system/ktally-agent.service.d /var/lib /var/tmp
    cp "$ROOT/packaging/systemd/ktally-agent.service" /etc/systemd/system
    printf '[Service]\nWatchdogSec=30\nRestartSec=1\nTimeoutSec=300\n' >/etc/systemd/system/ktally-agent.service.d/quick.conf
    sed 's/^# interval.*/interval = 5s/' "$ROOT/packaging/systemd/agent.ini" >/etc/ktally/agent.ini
    cp "$(command -v ktally)" /usr/bin/ktally.new
    mv /usr/bin/ktally.new /usr/bin/ktally
    systemd-sysusers "$ROOT/packaging/systemd/ktally.sysusers.conf"
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    patiently systemctl is-active systemd-journald
}

test_the_unit_records_whole_stacks_and_restarts_lose_no_time() {
    local work=/sys/fs/cgroup/system.slice/work.service
    trap 'say_where; journalctl -u ktally-agent | tail -n 40' ERR
    install_unit
    systemctl start ktally-agent
    grep -q '^Seccomp:.2' "/proc/$(property MainPID)/status"
    printf '[Service]\nUser=nobody\nNice=19\nExecStart=%s spin 600000\n' "$WORKLOADS/tally_steps" >/etc/systemd/system/work.service
    systemctl start work
    patiently has_whole_stacks
    note "stacks are whole"
    wget -q -O - http://127.0.0.1:9469/livez

    kill -KILL "$(property MainPID)"
    patiently is_up 1
    kill -STOP "$(property MainPID)"
    patiently is_up 2
    journalctl -u ktally-agent | grep -q 'Watchdog timeout'

    echo 1 >$work/cgroup.freeze
    systemctl stop ktally-agent
    [ "$(property Result)" = success ]
    ktally cost --store /var/lib/ktally --where unit=work.service --format json >bill
    note "billed $(billed bill cpu_seconds) of $(cpu_stat_seconds $work) s"
    near "$(billed bill cpu_seconds)" "$(cpu_stat_seconds $work)" 0.5
}
