"""What the benchmarks share: tools take turns, and figures come with their spread."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Mapping, Sequence

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("KT_BUILD", ROOT / "build"))
KTALLY = str(BUILD / "ktally")
WORKLOADS = BUILD / "workloads"
ROUNDS = int(os.environ.get("ROUNDS", "5"))

# The benchmarks start servers and agents as the fleet's tests do.
sys.path.append(str(ROOT / "tests/fleet"))


@dataclass
class Figure:
    """One measure, taken several times."""

    values: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __format__(self, spec: str) -> str:
        return f"{self.median:{spec}} ({min(self.values):{spec}} to {max(self.values):{spec}})"


@dataclass
class Usage:
    """What a command cost, with the children that it waited for."""

    wall: float
    cpu: float
    peak_mib: float


def alternate(tools: Mapping[str, Callable[[], float]], rounds: int = ROUNDS) -> dict[str, Figure]:
    """Runs the tools in turn, so that a noisy minute hits them all."""
    figures = {name: Figure([]) for name in tools}
    for _ in range(rounds):
        for name, measure in tools.items():
            figures[name].values.append(measure())
    return figures


def usage_of(command: Sequence[object], **options) -> Usage:
    """Runs a command to its end; `options` go to Popen."""
    start = time.monotonic()
    process = subprocess.Popen([str(word) for word in command], **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def heading(title: str) -> None:
    print(f"\n== {title}", flush=True)


def report(measure: str, figure: str, target: str = "") -> None:
    print(f"{measure:<58} {figure}{f'   [target: {target}]' if target else ''}", flush=True)
