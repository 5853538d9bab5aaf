"""What the sampler's benchmarks share: real programs to profile, and ways to read the tools."""

import contextlib
import ctypes
import mmap
import os
import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Sequence

from harness import KTALLY, ROOT
from kernel import bpf_objects, describe
from servers import free_port

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
BPF_STATS_RUN_TIME = 0
LIBBPF = ctypes.CDLL("libbpf.so.1")


@contextlib.contextmanager
def bpf_statistics() -> Iterator[None]:
    """Has the kernel time BPF programs, for as long as a descriptor is open."""
    fd = LIBBPF.bpf_enable_stats(BPF_STATS_RUN_TIME)
    if fd < 0:
        raise PermissionError("cannot turn on BPF run-time statistics; run as root")
    try:
        yield
    finally:
        os.close(fd)


def bpf_seconds(pid: int) -> float:
    """The time so far in all the programs that a process has loaded."""
    return sum(int(fields["run_time_ns"]) for (kind, _), fields in bpf_objects(pid).items() if kind == "prog") / 1e9


def map_named(pid: int, name: str) -> int:
    return next(number for kind, number in bpf_objects(pid)
                if kind == "map" and describe(kind, number).get("name") == name)


def ring_bytes(pid: int) -> int:
    """All that the kernel has put into the sampler's ring: the first word of its second page."""
    with open(LIBBPF.bpf_map_get_fd_by_id(map_named(pid, "ring")), "rb") as ring, \
         mmap.mmap(ring.fileno(), mmap.PAGESIZE, prot=mmap.PROT_READ, offset=mmap.PAGESIZE) as page:
        return int.from_bytes(page[:8], sys.byteorder)


@contextlib.contextmanager
def running(command: Sequence[object], **options) -> Iterator[subprocess.Popen]:
    """A command in a process group of its own, which is ended afterwards."""
    process = subprocess.Popen([str(word) for word in command], process_group=0, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@dataclass
class Recording:
    """A run of record: its folded stacks, and the figures of its summary."""

    stacks: dict[str, int]
    summary: str

    def figure(self, words: str) -> float:
        return float(re.search(rf"([\d.]+) {words}", self.summary)[1])

    def weight(self, part: str = "") -> int:
        return sum(count for stack, count in self.stacks.items() if part in stack)


def read_folded(path: Path) -> dict[str, int]:
    with path.open() as lines:
        return {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}


def record(*arguments: object, cwd: Path | None = None) -> Recording:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "out.folded"
        command = [KTALLY, "record", "-v", "--no-inline", "-o", output, *arguments]
        done = subprocess.run([str(word) for word in command], cwd=cwd, text=True, check=True,
                              stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        return Recording(read_folded(output), done.stderr)


def stock_programs(folder: Path) -> dict[str, str]:
    """Shell commands that keep Debian's own programs busy for a second or more, run in `folder`."""
    compiler = subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip()
    (folder / "input").write_bytes(Path(compiler).read_bytes()[:6_000_000])
    port = free_port()
    archive = subprocess.check_output(["gcc", "-print-file-name=libc.a"], text=True).strip()
    return {
        "xz": "xz -c input",
        "bzip2": "cat input input input | bzip2 -c",
        "perl": "perl -e 'for (1..6) { my %h; $h{$_ . \"x\"} = [$_] for 1..300000; @k = sort keys %h }'",
        "sqlite3": "sqlite3 :memory: 'create table t as with recursive n(i) as (select 1 union all "
                   "select i + 1 from n limit 1500000) select i, hex(i * 7919) h from n; "
                   "create index x on t(h); select count(distinct h) from t'",
        "python3": "/usr/bin/python3 -c 'import json, re\nfor i in range(150000): "
                   "re.findall(r\"\\d+\", json.dumps({str(k): k for k in range(i % 20)}))'",
        "ld.lld": f"for i in $(seq 12); do ld.lld --threads=4 -r -o all.o "
                f"--whole-archive {archive}; done",
        "redis-server": f"redis-server --bind 127.0.0.1 --port {port} --save '' & "
                        f"until redis-cli -p {port} ping; do sleep 0.1; done; "
                        f"redis-benchmark -p {port} -q -n 60000 -t set,lpush,zadd; "
                        f"redis-cli -p {port} shutdown nosave; wait",
        "cc1": f"for i in 1 2 3; do for f in {ROOT}/src/base/*.c; do "
               f"gcc -O2 -D_GNU_SOURCE -I{ROOT}/src -c -o small.o $f; done; done",
    }
