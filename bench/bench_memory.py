"""What --memory and --heap cost, and how close they come to the kernel's own figure on real services."""

import socket
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Iterator, Sequence

from harness import KTALLY, ROOT, WORKLOADS, Figure, alternate, heading, report, usage_of
from sampling import bpf_statistics, read_folded
from agents import Cgroup
from kernel import bpf_objects
from servers import eventually, free_port

MIB = 2 ** 20
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
HEAP_CALLS = 200 * 1024
# The same probes as bcc's memleak has, which takes a stack at each allocation.
BPFTRACE = """
uprobe:libc:malloc /pid == cpid/ { @size[tid] = arg0; }
uretprobe:libc:malloc /@size[tid]/ { @held[retval] = @size[tid]; @stack[retval] = ustack; delete(@size[tid]); }
uprobe:libc:free /pid == cpid/ { delete(@held[arg0]); delete(@stack[arg0]); }
END { clear(@held); clear(@stack); }"""
PYTHON_SERVICE = """
import http.server, json, sys
sessions = []
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        sessions.append(json.loads(json.dumps([{"id": i, "name": str(i) * 20} for i in range(3000)])))
        self.send_response(204)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()"""


@contextmanager
def recording(*options: object) -> Iterator[int]:
    """ktally records until the block ends. Gives its pid."""
    command = [KTALLY, "record", "-q", *options, "--", "sh", "-c", "echo; read -r line"]
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as ktally:
        ktally.stdout.readline()
        yield ktally.pid


def bpf_seconds(pid: int) -> float:
    return sum(int(fields["run_time_ns"]) for (kind, _), fields in bpf_objects(pid).items() if kind == "prog") / 1e9


def slowdown(title: str, target: str, cgroup: Cgroup, command: Sequence[object]) -> None:
    """The work's own CPU time, which includes the BPF programs that run in it."""
    def cpu() -> float:
        return usage_of(["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup.child("work"), *command]).cpu

    def profiled() -> float:
        with recording("--memory", "-F", 1, "-G", cgroup.name, "-o", "/dev/null"):
            cpu()
            return cpu()

    def share_in_bpf() -> float:
        """Steadier than the slowdown, and higher, since the kernel reads a clock for each run."""
        with bpf_statistics(), recording("--memory", "-F", 1, "-G", cgroup.name, "-o", "/dev/null") as pid:
            cpu()
            before, seconds = bpf_seconds(pid), cpu()
            return 100 * (bpf_seconds(pid) - before) / seconds

    figures = alternate({"alone": cpu, "profiled": profiled}, rounds=21)
    ratios = [100 * (ours / alone - 1) for alone, ours in zip(figures["alone"].values, figures["profiled"].values)]
    report(f"% slower: {title}", f"{Figure(ratios):+.1f}", target)
    report("  % of its CPU time in BPF", f"{Figure([share_in_bpf() for _ in range(5)]):.1f}")


def heap_cost() -> None:
    heading("--heap: microseconds added to a call of malloc")
    command = [WORKLOADS / "hoard", "leak"]

    def seconds(tool: str, mib: int) -> float:
        words = [*map(str, command), str(mib)]
        return usage_of({"alone": words, "ktally": [KTALLY, "record", "-q", "--heap", "-o", "/dev/null", "--", *words],
                         "bpftrace": ["bpftrace", "-e", BPFTRACE, "-c", " ".join(words)]}[tool], **QUIET).wall

    def per_call(tool: str) -> float:
        return 1e6 * (seconds(tool, HEAP_CALLS // 1024) - seconds(tool, 0)) / HEAP_CALLS

    figures = alternate({tool: partial(per_call, tool) for tool in ("alone", "ktally", "bpftrace")}, rounds=3)
    added = {tool: Figure([value - figures["alone"].median for value in figures[tool].values]) for tool in figures}
    report("ktally; bpftrace", f"{added['ktally']:.1f}; {added['bpftrace']:.1f}", "no slower")


def anonymous_bytes(pid: int) -> int:
    """All that a server gains is anonymous, and this needs no memory controller."""
    return next(1024 * int(line.split()[1]) for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
                if line.startswith("Anonymous:"))


def growth(title: str, cgroup: Cgroup, server: Sequence[object], load: Sequence[object]) -> None:
    port = free_port()
    process = cgroup.start(title, *server, port, **QUIET)
    eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() or True, f"{title} listens")
    time.sleep(0.5)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "out.folded"
        with recording("--memory", "-p", process.pid, "-o", output):
            before = anonymous_bytes(process.pid)
            subprocess.run([str(word).format(port=port) for word in load], check=True, **QUIET)
            grown = anonymous_bytes(process.pid) - before
        sampled = sum(read_folded(output).values())
    process.kill()
    report(f"{title}: MiB sampled; by the kernel; error",
           f"{sampled / MIB:.1f}; {grown / MIB:.1f}; {sampled / grown - 1:+.1%}", "5%")


if __name__ == "__main__":
    with closing(Cgroup()) as group:
        heading("--memory")
        slowdown("a compile job", "1", group, ["gcc", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/src", "-c", "-o", "/dev/null",
                                               ROOT / "src/profile/profile.c"])
        slowdown("nothing but page faults", "10", group, [WORKLOADS / "hoard", "churn", 600])
        growth("Redis", group, ["redis-server", "--bind", "127.0.0.1", "--save", "", "--port"],
               ["redis-benchmark", "-p", "{port}", "-t", "set", "-r", 10 ** 8, "-d", 400, "-n", 500_000, "-P", 32])
        growth("Python", group, ["/usr/bin/python3", "-c", PYTHON_SERVICE],
               ["curl", "-s", "http://127.0.0.1:{port}/[1-250]"])
    heap_cost()
