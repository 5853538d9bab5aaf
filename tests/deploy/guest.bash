# One emulated Debian machine for all the tests of a file, which run here and reach it by SSH. The
# guest has no way out but the ports that a test forwards, and its disks are thrown away.
# shellcheck disable=SC2034 # the variables are for the files that load this one

# shellcheck source=tests/cli/common.bash
source "${BASH_SOURCE[0]%/*}/../cli/common.bash"
# shellcheck source=tests/cli/counting.bash
source "$ROOT/tests/cli/counting.bash"

DEPLOY=$KT_BUILD/deploy
STATE=$BATS_FILE_TMPDIR
GLIBC_START='_start;__libc_start_main[^;]*;[^;]*;main'
# The rules for musl's own frames are inferred, and an emulator may run out of time for that.
MUSL_STACK='^top_spin;.*musl[^;]*;main;second_function'
# Emulated, an agent is always over its budget of CPU time, and would take few samples.
NO_BUDGET='max-overhead = 100'
# CAP_BPF, CAP_PERFMON, CAP_SYSLOG, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH.
FIVE_CAPABILITIES=c400080004

free_port() {
    /usr/bin/python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# serve NAME COMMAND...: runs it until the file's last test is over, with its output in NAME.log.
serve() {
    "${@:2}" </dev/null >"$STATE/$1.log" 2>&1 3>&- &
    echo $! >"$STATE/$1.pid"
}

# stop_serving NAME...
stop_serving() {
    local name
    for name; do
        kill -KILL "$(<"$STATE/$name.pid")"
        rm "$STATE/$name.pid"
    done
}

teardown_file() {
    cat "$STATE"/*.pid | xargs kill -KILL || true
}

servers_live() {
    local file
    for file in "$STATE"/*.pid; do
        kill -0 "$(<"$file")" || fail "$(tail "${file%.pid}.log")" || return
    done
}

# patiently COMMAND...: retries for up to 10 minutes, as an emulator on a busy machine may need them.
patiently() {
    local deadline=$((SECONDS + 600))
    until "$@" >"$STATE/last-try" 2>&1; do
        [ "$SECONDS" -lt "$deadline" ] || fail "never true: $*"$'\n'"$(tail -n 30 "$STATE/last-try")" || return
        servers_live || return
        sleep 2
    done
}

# guest COMMAND...: runs it as root in the guest, with each word kept whole.
guest() {
    ssh -F "$STATE/ssh" node-1 "${*@Q}" 3>&-
}

# write_file PATH: from standard input.
write_file() {
    guest install -D -m 644 /dev/stdin "$1"
}

# boot MACHINE [FILE...]: the machine is a folder from make-machine.sh. It sees the files in /srv.
boot() {
    local machine=$DEPLOY/$1 port
    port=$(free_port)
    cp -al "$DEPLOY/files" "$DEPLOY/files-$port"
    [ $# -eq 1 ] || cp -a "${@:2}" "$DEPLOY/files-$port"
    mkfs.ext4 -q -d "$DEPLOY/files-$port" "$STATE/files" 2G >/dev/null
    rm -r "$DEPLOY/files-$port"
    cat >"$STATE/ssh" <<END
HostName 127.0.0.1
Port $port
User root
IdentityFile $machine/key
KexAlgorithms curve25519-sha256
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
BatchMode yes
ConnectTimeout 30
LogLevel ERROR
ControlMaster auto
ControlPath $STATE/ssh.socket
ControlPersist yes
END
    # An old CPU is the quicker to emulate: programs use no wide vectors on it.
    serve console qemu-system-x86_64 -accel tcg,thread=single -cpu Nehalem -smp 1 -m 2048 -nodefaults \
        -display none -serial stdio -no-reboot -kernel "$machine/kernel" \
        -append 'root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check' \
        -drive "id=root,file=$machine/disk,format=raw,if=none,snapshot=on" \
        -drive "id=files,file=$STATE/files,format=raw,if=none" \
        -device nvme,serial=1 -device nvme-ns,drive=root -device nvme-ns,drive=files \
        -nic "user,model=virtio-net-pci,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:$port-10.0.2.15:22"
    patiently guest true
    guest mount -r -t ext4 /dev/nvme0n2 /srv
}

# fetch_store: copies the agent's store to ./store, since reading it here is far quicker. A file may
# go while it is copied.
fetch_store() {
    rm -rf store
    mkdir store
    guest tar -c -C /var/lib/ktally/ --ignore-failed-read --warning=none . | tar -x -C store
}

# has_stack LABEL=VALUE PATTERN: whether a folded stack with that label in the agent's store matches.
has_stack() {
    fetch_store && ktally report store --where "$1" -o stacks.folded || return
    grep -qE "$2" stacks.folded || fail "no $2 in:"$'\n'"$(cut -c -200 stacks.folded | tail -n 20)"
}

# bill_matches LABEL=VALUE CGROUP: whether the store bills that label for all of the cgroup's CPU time.
bill_matches() {
    guest cat "/sys/fs/cgroup/$2/cpu.stat" >cpu.stat && fetch_store &&
        ktally cost --store store --where "$1" --cpu-hour 1 --format json >bill &&
        holds "$(cpu_stat_seconds .) > 0" && near "$(billed bill cpu_seconds)" "$(cpu_stat_seconds .)" 0.5
}

# permitted_in CGROUP: the capabilities that any of its threads has, as /proc shows them.
permitted_in() {
    local mask all=0
    # shellcheck disable=SC2016 # for the guest's shell
    for mask in $(guest sh -c 'sed "s|.*|/proc/&/status|" "$0" | xargs sed -n "s/^CapPrm://p"' \
        "/sys/fs/cgroup/$1/cgroup.threads"); do
        all=$((all | 16#$mask))
    done
    printf '%x\n' $all
}

# is_billed LABEL=VALUE SECONDS: for at least that much CPU time.
is_billed() {
    fetch_store && ktally cost --store store --where "$1" --cpu-hour 1 --format json >bill &&
        holds "$(billed bill cpu_seconds) >= $2"
}
