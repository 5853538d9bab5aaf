"""What exact counting adds to a context switch, beside perf; and how it scales with cgroups.

CASES=between, inside or scaling runs one of the three parts.
"""

import os
import resource
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Iterator, Sequence

from harness import KTALLY, ROUNDS, WORKLOADS, Figure, alternate, heading, report, usage_of

EVENTS = "task-clock,context-switches,page-faults,cpu-migrations"
SWITCH_CGROUPS = 1000
BATCHES = 100
SIZES = (1250, 2500, 5000, 10_000)


@contextmanager
def cgroup_tree(children: int) -> Iterator[Path]:
    """A cgroup with children named 0, 1 and so on, all removed afterwards."""
    mount = subprocess.check_output(["findmnt", "-nt", "cgroup2", "-o", "TARGET"], text=True)
    parent = Path(tempfile.mkdtemp(prefix="ktally-bench-", dir=mount.splitlines()[0]))
    try:
        for child in range(children):
            (parent / str(child)).mkdir()
        yield parent
    finally:
        while parent.exists():
            with suppress(OSError):  # busy until the last process has finished its exit
                for folder in [*filter(Path.is_dir, parent.iterdir()), parent]:
                    folder.rmdir()
            time.sleep(0.01)


def ktally_stat(parent: Path, output: object = "/dev/null") -> list[object]:
    return [KTALLY, "stat", "-G", parent, "--by", "cgroup", "-e", EVENTS, "-x,", "-o", output, "--"]


def perf_stat(parent: Path) -> list[object]:
    names = ",".join(f"{parent.name}/{child}" for child in range(SWITCH_CGROUPS))
    cpus = Path("/sys/devices/system/cpu/online").read_text().strip()
    return ["perf", "stat", "-C", cpus, "--for-each-cgroup", names,
            "-e", EVENTS, "-o", "/dev/null", "--"]


@contextmanager
def piped(command: Sequence[object]) -> Iterator[subprocess.Popen]:
    """The command must end with its input."""
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, bufsize=0) as process:
        yield process
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)


def ask(process: subprocess.Popen) -> bytes:
    process.stdin.write(b"\n")
    return process.stdout.readline()


def switches(parent: Path, title: str, second: str) -> dict[str, Figure]:
    """One ping-pong runs throughout, and each tool joins it for a moment. Returns the slowdowns."""
    agent = [KTALLY, "agent", "-G", parent, "--listen", "none"]
    tools = {"no tool": [], "ktally stat": ktally_stat(parent), "the agent at its defaults": [*agent, "--"],
             "the agent during a turn": [*agent, "--estimate", "page-faults,cs", "--max-overhead", 100, "--"],
             "perf stat --for-each-cgroup": perf_stat(parent)}
    alone_ns: list[float] = []

    def slowdown(tool: Sequence[object]) -> float:
        ratio, reference_ns = map(float, ask(ping_pong).split())
        alone_ns.append(ratio * reference_ns)
        with piped([*tool, "cat"]) as measuring:
            ask(measuring)
            percent = 100 * (float(ask(ping_pong).split()[0]) / ratio - 1)
        if "perf" in tool:
            time.sleep(1.1)  # the kernel keeps perf's hooks in the scheduler for a second more
        return percent

    heading(title)
    with piped([WORKLOADS / "tally_pingpong", parent / "0", parent / second, BATCHES, "asked"]) as ping_pong:
        figures = alternate({name: partial(slowdown, tool) for name, tool in tools.items()}, 2 * ROUNDS + 1)
    report("ns a switch, alone", f"{Figure(alone_ns):.0f}")
    for name, figure in figures.items():
        report(f"% added by {name}", f"{figure:+.1f}", "nothing measurable" if second == "0" and "ktally" in name else "")
    return figures


def between(parent: Path) -> None:
    figures = switches(parent, f"Pipe ping-pong between two of {SWITCH_CGROUPS} cgroups, four events", "1")
    pairs = zip(figures["ktally stat"].values, figures["perf stat --for-each-cgroup"].values)
    report("ktally stat's addition / perf's", f"{Figure([ours / perfs for ours, perfs in pairs]):.2f}", "at most 0.50")


def own_cost(count: int) -> tuple[float, float]:
    """ktally's CPU seconds and peak MiB while `count` cgroups come and go."""
    with cgroup_tree(0) as parent, tempfile.TemporaryDirectory() as folder:
        table, begun, ended = (Path(folder) / name for name in ("table", "begun", "ended"))
        wait = [WORKLOADS / "tally_steps", "say", begun, "await", ended]
        # The churn is a sibling of ktally's, so that its time is not taken for ktally's.
        churn = subprocess.Popen([WORKLOADS / "tally_steps", "await", begun, "exec", "sh", "-c",
                                  '"$0" "$1" "$2" 0 >/dev/null; touch "$3"',
                                  WORKLOADS / "tally_churn", parent, str(count), ended])
        usage = usage_of([*ktally_stat(parent, table), *wait])
        churn.wait()
        rows = {line.split(",")[3] for line in table.read_text().splitlines() if "/job-" in line}
        if len(rows) != count:
            raise SystemExit(f"{len(rows)} of {count} cgroups were charged")
    return usage.cpu, usage.peak_mib


def scaling() -> None:
    heading("ktally stat --by cgroup, as cgroups multiply")
    medians = []
    for count in SIZES:
        seconds, peaks = zip(*(own_cost(count) for _ in range(min(ROUNDS, 2))))
        cpu, peak = Figure(list(seconds)), Figure(list(peaks))
        report(f"{count} cgroups: CPU seconds; peak MiB", f"{cpu:.2f}; {peak:.0f}")
        medians.append((cpu.median, peak.median))
    growth = [last / first for first, last in zip(medians[0], medians[-1])]
    report("growth of time; of memory", f"{growth[0]:.1f}x; {growth[1]:.1f}x",
           f"at most {SIZES[-1] // SIZES[0]}x")


def main() -> None:
    # perf opens each event for each cgroup on each CPU.
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    cases = os.environ.get("CASES", "between inside scaling").split()
    with cgroup_tree(SWITCH_CGROUPS) as parent:
        if "between" in cases:
            between(parent)
        if "inside" in cases:
            switches(parent, "Pipe ping-pong inside one cgroup", "0")
    if "scaling" in cases:
        scaling()


if __name__ == "__main__":
    main()
