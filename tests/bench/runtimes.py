"""What the runtimes' benchmarks share: the four measures, and how each is reported."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Mapping, Sequence

from harness import KTALLY, WORKLOADS, Figure, alternate, report
from sampling import QUIET, Recording, bpf_seconds, bpf_statistics, read_folded, running

CONDA = Path(os.environ.get("KT_CONDA", "/nonexistent"))
RUNTIME_FRAME = re.compile(r"(.*) \((.*):(\d+)\)")


def installed(name: str, program: str) -> dict[str, Path]:
    """The program in each folder that `make conda` made for that package, by the folder's name."""
    return {home.name: home / program for home in sorted(CONDA.glob(f"{name}-[0-9]*"))}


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


def report_top_ten(measure: str, ours: Mapping[str, float], theirs: Mapping[str, float]) -> None:
    """Compares percentages, for the ten functions that either profiler ranks highest."""
    names = sorted({*ours, *theirs}, key=lambda name: -max(ours.get(name, 0), theirs.get(name, 0)))[:10]
    worst = max(abs(ours.get(name, 0) - theirs.get(name, 0)) for name in names)
    report(measure, f"{worst:.1f} points at most", "within 3 points")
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


def sample_cost(pid: int, seconds: float = 1.5) -> tuple[float, float]:
    """Microseconds in BPF for a sample of a busy process, once warm, and its stacks' mean depth."""
    with tempfile.TemporaryDirectory() as folder, bpf_statistics():
        output = Path(folder) / "out.folded"
        command = [KTALLY, "record", "--no-inline", "-F", "999", "-p", pid, "-o", output]
        with running(command, **QUIET) as recorder:
            wait_until_idle(recorder.pid)
            spent, ran = -bpf_seconds(recorder.pid), -cpu_seconds(pid)
            time.sleep(seconds)
            spent, ran = spent + bpf_seconds(recorder.pid), ran + cpu_seconds(pid)
            recorder.send_signal(signal.SIGINT)
            recorder.wait()
        stacks = {stack: count for stack, count in read_folded(output).items() if "[truncated]" not in stack}
    depth = sum(stack.count(";") * count for stack, count in stacks.items()) / sum(stacks.values())
    return 1e6 * spent / (999 * ran), depth


def is_busy(pid: int) -> bool:
    """Whether any thread of a process, or of its descendants, wants a CPU."""
    try:
        return any("State:\tR" in (task / "status").read_text()
                   or any(is_busy(int(child)) for child in (task / "children").read_text().split())
                   for task in Path(f"/proc/{pid}/task").iterdir())
    except (FileNotFoundError, ProcessLookupError):
        return True


def cpu_seconds(pid: int) -> float:
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def report_sample_cost(measure: str, command: Sequence[object], warm_up: float = 1, rounds: int = 3) -> None:
    """Compares a command that stays busy for ever with native code at the same depth."""
    with running(command, stdout=subprocess.DEVNULL) as program:
        time.sleep(warm_up)
        depth = round(sample_cost(program.pid, 0.2)[1])
        with running([WORKLOADS / "deep", depth]) as native:

            def alone(busy: subprocess.Popen, idle: subprocess.Popen) -> float:
                idle.send_signal(signal.SIGSTOP)
                busy.send_signal(signal.SIGCONT)
                return sample_cost(busy.pid)[0]

            costs = alternate({"ours": lambda: alone(program, native), "native": lambda: alone(native, program)}, rounds)
    ratio = Figure([ours / theirs for ours, theirs in zip(costs["ours"].values, costs["native"].values)])
    report(f"{measure}, {depth} frames", f"{ratio:.2f}x: {costs['ours'].median:.1f} and {costs['native'].median:.1f} µs",
           "2x or less")
