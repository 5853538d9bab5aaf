"""What --memory and --heap cost, and how close they come to the kernel's own figure on real services.

PARTS="faults growth" runs only those. Each slowdown is timed for TURNS_SECONDS; more narrows its interval.
It is that of --memory alone; HZ=99 adds the CPU samples that `record` takes beside it by default.
"""

import os
import re
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, Sequence

from harness import KTALLY, ROOT, ROUNDS, WORKLOADS, Figure, alternate, heading, report, usage_of
from sampling import LIBBPF, read_folded, record
from agents import Cgroup, usage_ns
from servers import eventually, free_port

MIB = 2 ** 20
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
SECONDS = float(os.environ.get("TURNS_SECONDS", "100"))
HZ = int(os.environ.get("HZ", "1"))
MOST_WARMING_UNITS = 20
BPF_PROG_TYPE_RAW_TRACEPOINT = 17
RETURN_ZERO = bytes.fromhex("b700000000000000 9500000000000000")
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


def with_interval(values: Sequence[float]) -> str:
    """The median, and the two values that hold the true one between them 95 times in 100."""
    ordered = sorted(values)
    outside = max(0, int(len(values) / 2 - 0.98 * len(values) ** 0.5))
    return f"{statistics.median(ordered):+.2f} ({ordered[outside]:+.2f} to {ordered[-1 - outside]:+.2f})"


@contextmanager
def empty_programs() -> Iterator[None]:
    """Programs that do nothing, on the two tracepoints that --memory needs: the least that it could cost."""
    with ExitStack() as stack:
        for tracepoint in (b"mm_page_alloc", b"mm_page_free"):
            program = LIBBPF.bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, None, b"GPL", RETURN_ZERO, 2, None)
            stack.callback(os.close, program)
            stack.callback(os.close, LIBBPF.bpf_raw_tracepoint_open(tracepoint, program))
        yield


class Turns:
    """A worker that does one unit of work for each line that it reads, and prints one when it waits.

    It lives throughout on one CPU, ahead of other tasks, while ktally joins and leaves. Its CPU time
    includes the BPF programs that run in it. The kernel's statistics, which slow those, stay off.
    """

    def __init__(self, group: Cgroup, worker: Sequence[object]):
        self.group, self.cpus = group, sorted(os.sched_getaffinity(0))
        self.worker = group.start("work", "taskset", "-c", self.cpus[-1], "nice", "-n", -20, *worker, **PIPES)
        self.worker.stdout.readline()

    def unit(self) -> tuple[int, int]:
        """The CPU time of the worker, and that of ktally's own processes meanwhile."""
        cgroups = self.group.child("work"), self.group.child("ktally")
        before = [usage_ns(each) for each in cgroups]
        self.worker.stdin.write(b"\n")
        self.worker.stdout.readline()
        return usage_ns(cgroups[0]) - before[0], usage_ns(cgroups[1]) - before[1]

    @contextmanager
    def ktally(self) -> Iterator[None]:
        """`record --memory`, once the first units have brought the unwind tables."""
        with self.group.start("ktally", "taskset", "-c", self.cpus[0], "nice", "-n", -10, KTALLY, "record", "-q",
                              "--memory", "-F", HZ, "-G", f"{self.group.name}/work", "-o", "/dev/null",
                              "--", "sh", "-c", "echo; read -r line", **PIPES) as ktally:
            assert ktally.stdout.readline(), "ktally did not start"
            for _ in range(MOST_WARMING_UNITS):
                work, own = self.unit()
                if own < work / 20:
                    break
            yield
            (self.group.child("ktally") / "cgroup.kill").write_text("1")

    def round(self) -> dict[str, int]:
        """The time of a unit in each state. One that is not timed lets the kernel clear up after ktally."""
        times = {}
        with self.ktally():
            times["ktally"], times["own"] = self.unit()
        self.unit()
        times["alone"], _ = self.unit()
        times["alone again"], _ = self.unit()
        with empty_programs():
            times["empty"], _ = self.unit()
        return times


def slowdown(title: str, target: str, worker: Sequence[object]) -> None:
    def slower(state: str) -> str:
        return with_interval([100 * (times[state] / times["alone"] - 1) for times in rounds])

    with closing(Cgroup()) as group:
        turns, rounds, deadline = Turns(group, worker), [], time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            rounds.append(turns.round())
    heading(f"{title}: % more CPU time, in {len(rounds)} turns, with a 95% interval")
    report(f"under --memory -F {HZ}", slower("ktally"), target)
    report("under empty programs on the same tracepoints", slower("empty"))
    report("under nothing", slower("alone again"))
    report("in ktally's own processes, on another CPU (mean)",
           f"{statistics.mean(100 * times['own'] / times['alone'] for times in rounds):.2f}")


def faults() -> None:
    slowdown("Nothing but page faults", "under 10", [WORKLOADS / "hoard", "laps", 64])


def compiling() -> None:
    slowdown("A compile job", "under 1",
             ["sh", "-c", 'while echo && read -r line; do "$@"; done', "-",
              "gcc", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/src", "-c", "-o", "/dev/null", ROOT / "src/profile/identity.c"])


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


@contextmanager
def memory_figure(group: Cgroup, pid: int) -> Iterator[Callable[[], int]]:
    """Gives what reads the memory controller's figure for the cgroup "server", which holds this process."""
    own = re.search(r":memory:(.*)", Path("/proc/self/cgroup").read_text())
    if not own:
        (group.folder / "cgroup.subtree_control").write_text("+memory")
        yield lambda: int((group.child("server") / "memory.current").read_text())
        return
    # The controller is on a hierarchy of cgroup v1.
    parent = Path(f"/sys/fs/cgroup/memory{own[1]}")
    folder = parent / group.name
    folder.mkdir()
    (folder / "cgroup.procs").write_text(str(pid))
    try:
        yield lambda: int((folder / "memory.usage_in_bytes").read_text())
    finally:
        (parent / "cgroup.procs").write_text(str(pid))
        folder.rmdir()


def growth_error(server: Sequence[object], load: Sequence[object]) -> tuple[float, float]:
    """The MiB that the cgroup gains, and by how many percent the sampled stacks differ from that."""
    port = free_port()
    with closing(Cgroup()) as group, tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "out.folded"
        process = group.start("server", *server, port, **QUIET)
        eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() or True, "the server listens")
        with memory_figure(group, process.pid) as held, recording("--memory", "-p", process.pid, "-o", output):
            before = held()
            subprocess.run([str(word).format(port=port) for word in load], check=True, **QUIET)
            grown = held() - before
        return grown / MIB, 100 * (sum(read_folded(output).values()) / grown - 1)


def growth() -> None:
    heading("Growth under load: MiB by the cgroup's own figure; the error of --memory in %")
    services = {
        "Redis": (["redis-server", "--bind", "127.0.0.1", "--save", "", "--port"],
                  ["redis-benchmark", "-p", "{port}", "-t", "set", "-r", 10 ** 8, "-d", 400, "-n", 500_000, "-P", 32]),
        "a Python service": (["/usr/bin/python3", "-c", PYTHON_SERVICE],
                             ["curl", "-s", "--noproxy", "*", "http://127.0.0.1:{port}/[1-250]"]),
    }
    for name, (server, load) in services.items():
        grown, errors = zip(*(growth_error(server, load) for _ in range(ROUNDS)))
        report(name, f"{statistics.median(grown):.0f}; {Figure(list(errors)):+.1f}", "within 5")


def leak() -> None:
    heading("A leak of 200 MiB beside 2,000 MiB of churn: MiB blamed on it; on all the rest")

    def blamed(mode: str) -> tuple[float, float]:
        run = record(mode, "--", WORKLOADS / "hoard", "mixed", 200)
        return run.weight(";leak") / MIB, (run.weight() - run.weight(";leak")) / MIB

    for mode in ("--memory", "--heap"):
        leaked, rest = zip(*(blamed(mode) for _ in range(ROUNDS)))
        report(mode, f"{Figure(list(leaked)):.0f}; {Figure(list(rest)):.1f}", "180 to 220; under 10")


PARTS = (faults, compiling, growth, leak, heap_cost)

if __name__ == "__main__":
    for part in os.environ.get("PARTS", "").split() or [each.__name__ for each in PARTS]:
        globals()[part]()
