#!/bin/bash
# A guest's first process: mounts what a server has, runs the tests and powers off.

export PATH=/bin:/usr/bin
/bin/busybox --install -s /bin
mkdir -p /proc /sys /tmp /etc /run /usr
ln -sf mawk /bin/awk
# Debian's packages may have brought a /usr/bin, whose own files stay.
if [ -d /usr/bin ]; then
    ln -s /bin/* /usr/bin 2>/dev/null
else
    ln -s ../bin /usr/bin
fi
chmod 1777 /tmp
chmod 755 /
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
ip link set lo up
printf 'root:x:0:0::/:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n' >/etc/passwd
[ -z "${TRACEFS:-}" ] || mount -t tracefs tracefs /sys/kernel/tracing

mount_cgroup() {
    mkdir "/sys/fs/cgroup/$1"
    mount -t "$2" -o "$3" cgroup "/sys/fs/cgroup/$1" 2>/dev/null || rmdir "/sys/fs/cgroup/$1"
}

# The three layouts are systemd's.
if [ "$CGROUPS" = v2 ]; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    echo '+cpu +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
else
    mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
    mount_cgroup systemd cgroup none,name=systemd
    for controllers in cpu,cpuacct memory perf_event pids; do
        mount_cgroup "$controllers" cgroup "$controllers"
    done
    [ "$CGROUPS" = v1 ] || mount_cgroup unified cgroup2 rw
fi

# Through a pipe, since programs behave differently on a terminal.
bash /ktally/tests/vm/harness/tests.bash /test.sh </dev/null 2>&1 | cat
# Setting the terminal waits until its output has drained.
stty onlcr <&1
echo 0 >/proc/sys/kernel/printk
reboot -f
