"""What exact counting adds to a context switch, beside perf; and how it scales with cgroups."""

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
BATCHES = 500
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


def switches(parent: Path, title: str, second: str, target: str) -> None:
    references: list[float] = []

    def relative_cost(tool: Sequence[object]) -> float:
        command = [*tool, WORKLOADS / "tally_pingpong", parent / "0", parent / second, BATCHES]
        ratio, reference = map(float, subprocess.check_output(list(map(str, command))).split())
        references.append(reference)
        return ratio

    heading(title)
    tools = {"alone": [], "ktally": ktally_stat(parent), "perf": perf_stat(parent)}
    ratios = alternate({name: partial(relative_cost, tool) for name, tool in tools.items()})
    unit_ns = Figure(references).median
    figures = [Figure([unit_ns * ratio for ratio in ratios[name].values]) for name in tools]
    for name, figure in zip(tools, figures):
        report(f"ns a switch, {name}", f"{figure:.0f}")
    alone, ours, perfs = (figure.median for figure in figures)
    report("ns added: ktally; perf stat --for-each-cgroup",
           f"{ours - alone:.0f}; {perfs - alone:.0f}")
    if second == "0":
        report("ktally's slowdown", f"{ours / alone - 1:.1%}", target)
    else:
        report("ktally's addition / perf's", f"{(ours - alone) / (perfs - alone):.2f}", target)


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
    with cgroup_tree(SWITCH_CGROUPS) as parent:
        switches(parent, f"Pipe ping-pong between two of {SWITCH_CGROUPS} cgroups, four counters",
                 "1", "at most 0.50")
        switches(parent, "Pipe ping-pong inside one cgroup", "0", "nothing measurable")
    scaling()


if __name__ == "__main__":
    main()
