"""What the runtimes' benchmarks share: the four measures, and how each is reported."""

import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Iterable, Mapping, Sequence

from harness import KTALLY, WORKLOADS, Figure, alternate, report
from sampling import QUIET, Recording, bpf_seconds, bpf_statistics, record, running

CONDA = Path(os.environ.get("KT_CONDA", "/nonexistent"))
RUNTIME_FRAME = re.compile(r"(.*) \((.*):(\d+)\)")
TURN_SECONDS = 0.08
PARTS = ["chains", "cost", "shares"]


def installed(name: str, program: str) -> dict[str, Path]:
    """The program in each folder that `make conda` made for that package, by the folder's name."""
    return {home.name: home / program for home in sorted(CONDA.glob(f"{name}-[0-9]*"))}


def chosen(names: Iterable[str]) -> list[str]:
    """Those that the command line names, or all if it names none of them."""
    names = list(names)
    return [name for name in names if name in sys.argv] or names


def versions(name: str, program: str) -> dict[str, Path]:
    """The system's program and those from `make conda`, as far as they are chosen."""
    found = {"system": Path("/usr/bin") / program, **installed(name, f"bin/{program}")}
    return {version: found[version] for version in chosen(found)}


def functions_of(stack: str) -> list[str]:
    """A folded stack's runtime frames, outermost first, without their files and lines."""
    return [match[1] for frame in stack.split(";") if (match := RUNTIME_FRAME.fullmatch(frame))]


def report_share(measure: str, part: int, whole: int, target: str) -> None:
    report(measure, f"{100 * part / whole:.2f}% ({part} of {whole})", target)


def self_shares(recording: Recording) -> dict[str, float]:
    """Each function's percentage of the samples in which it is the innermost runtime frame."""
    counts: Counter[str] = Counter()
    for stack, count in recording.stacks.items():
        if functions := functions_of(stack):
            counts[functions[-1]] += count
    return {name: 100 * count / counts.total() for name, count in counts.items()}


def report_top_ten(measure: str, ours: Mapping[str, float], theirs: Mapping[str, float],
                   target: str = "within 3 points") -> None:
    """Compares percentages, for the ten functions that either profiler ranks highest."""
    names = sorted({*ours, *theirs}, key=lambda name: -max(ours.get(name, 0), theirs.get(name, 0)))[:10]
    worst = max(abs(ours.get(name, 0) - theirs.get(name, 0)) for name in names)
    report(measure, f"{worst:.1f} points at most", target)
    for name in names:
        print(f"    {ours.get(name, 0):5.1f} {theirs.get(name, 0):5.1f}  {name}")


def is_idle(pid: int) -> bool:
    """Whether all threads of a process and of its descendants sleep."""
    try:
        return all("State:\tS" in (task / "status").read_text()
                   and all(is_idle(int(child)) for child in (task / "children").read_text().split())
                   for task in Path(f"/proc/{pid}/task").iterdir())
    except OSError:
        return False


def wait_until_idle(recorder: int) -> None:
    """Waits for a recorder to have read its files, which for a large runtime takes seconds."""
    quiet, deadline = 0, time.monotonic() + 60
    while quiet < 10 and time.monotonic() < deadline:
        time.sleep(0.1)
        quiet = quiet + 1 if is_idle(recorder) else 0


def cpu_seconds(pid: int) -> float:
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def mean_depth(pid: int) -> int:
    """Of a busy process's whole stacks."""
    stacks = record("-F", 999, "-p", pid, "-d", 2).stacks
    whole = {stack: count for stack, count in stacks.items() if "[truncated]" not in stack and functions_of(stack)}
    return round(sum(stack.count(";") * count for stack, count in whole.items()) / sum(whole.values()))


def sample_costs(programs: Mapping[str, subprocess.Popen], turns: int) -> dict[str, Figure]:
    """Microseconds in BPF for a sample of each busy program. They take short turns under one recorder."""
    pids = ",".join(str(program.pid) for program in programs.values())
    command = [KTALLY, "record", "--no-inline", "-F", 999, "-p", pids, "-o", "-"]
    with bpf_statistics(), running(command, **QUIET) as recorder:

        def clocks(program: subprocess.Popen) -> tuple[float, float, float]:
            return bpf_seconds(recorder.pid), cpu_seconds(program.pid), time.monotonic()

        def turn(program: subprocess.Popen, least_cpu: float) -> list[float]:
            """The seconds spent in BPF, in the program and in all."""
            start = clocks(program)
            time.sleep(TURN_SECONDS)
            while cpu_seconds(program.pid) - start[1] < least_cpu:
                time.sleep(TURN_SECONDS / 4)
            return [after - before for before, after in zip(start, clocks(program))]

        def alone(program: subprocess.Popen) -> float:
            # Each CPU that runs something else pays for turning its samples away.
            wasted, _, pause = turn(program, 0)
            program.send_signal(signal.SIGCONT)
            time.sleep(TURN_SECONDS / 5)
            spent, ran, passed = turn(program, TURN_SECONDS * 0.9)
            program.send_signal(signal.SIGSTOP)
            return 1e6 * (spent - wasted / pause * (passed - ran / os.cpu_count())) / (999 * ran)

        wait_until_idle(recorder.pid)
        for program in programs.values():
            program.send_signal(signal.SIGSTOP)
        return alternate({name: partial(alone, program) for name, program in programs.items()}, turns)


def report_sample_cost(measure: str, command: Sequence[object], warm_up: float = 1, turns: int = 15) -> None:
    """Compares a command that stays busy for ever with native code at the same depth."""
    with running(command, stdout=subprocess.DEVNULL) as program:
        time.sleep(warm_up)
        depth = mean_depth(program.pid)
        with running([WORKLOADS / "deep", depth]) as native:
            costs = sample_costs({"ours": program, "native": native}, turns)
    ratio = Figure([ours / theirs for ours, theirs in zip(costs["ours"].values, costs["native"].values)])
    report(f"{measure}, {depth} frames", f"{ratio:.2f}x: {costs['ours'].median:.1f} and {costs['native'].median:.1f} µs",
           "2x or less")
