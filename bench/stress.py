"""Strains the sampler, at the usual size and at ten times that. No sample may go uncounted."""

import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from harness import KTALLY, WORKLOADS, heading, report
from sampling import Recording, read_folded

LOADS, CHAINS = WORKLOADS / "loads", WORKLOADS / "chains"


@dataclass
class Strain:
    name: str
    size: int
    arguments: Callable[[int, Path], list[object]]


def binaries(count: int, folder: Path) -> list[object]:
    for index in range(count):
        shutil.copy(WORKLOADS / "chains", folder / f"program{index}")
    return ["-F", 999, "--table-budget", "400K", "--", "sh", "-c",
            "for each in program*; do ./$each 2 plain || exit; done"]


def stopped(milliseconds: int, _: Path) -> list[object]:
    return ["-F", 4999, "--", "sh", "-c",
            f"{CHAINS} 50 plain; kill -STOP $PPID; {CHAINS} {milliseconds} deep; kill -CONT $PPID"]


def strains(scale: int) -> list[Strain]:
    most_mappings = int(Path("/proc/sys/vm/max_map_count").read_text()) - 1000
    most_threads = int(Path("/proc/sys/kernel/pid_max").read_text()) - 2000
    return [
        Strain("ms at 20 kHz", 1000 * scale, lambda n, _: ["-F", 20000, "--", CHAINS, n, "frames_32"]),
        Strain("ms with drains every 10 ms", 1000 * scale,
               lambda n, _: ["-F", 999, "--drain", "10ms", "--", CHAINS, n, "frames_32"]),
        Strain("distinct stacks", 500_000 * scale,
               lambda n, _: ["-e", "page-faults", "-c", 1, "--", LOADS, "paths", n, 0]),
        Strain("threads", min(5000 * scale, most_threads),
               lambda n, _: ["-F", 999, "--by", "tid", "--", LOADS, "threads", n, 1]),
        Strain("forks", 10_000 * scale, lambda n, _: ["-F", 999, "--", LOADS, "forks", n, 0]),
        Strain("mappings", min(50_000 * scale, most_mappings),
               lambda n, _: ["-F", 999, "--", LOADS, "mappings", n, 1000]),
        Strain("binaries, 400K of tables", 2000 * scale, binaries),
        Strain("ms stopped", 1000 * scale, stopped),
    ]


def run(strain: Strain) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = ["/usr/bin/time", "-f", "%M KiB at most", KTALLY, "record", "-v", "--no-inline", "-o", "out.folded",
                   *strain.arguments(strain.size, folder)]
        done = subprocess.run([str(word) for word in command], cwd=folder, text=True,
                              stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        if done.returncode:
            report(f"{strain.size:,} {strain.name}", f"FAILED: {done.stderr}")
            return False
        result = Recording(read_folded(folder / "out.folded"), done.stderr)
    conserved = result.weight() == result.figure("samples") and result.weight("[lost]") == result.figure("lost")
    reasons = "; ".join(re.findall(r"ktally: ((?:lost|truncated|not sampled)[:,].*)", done.stderr))
    report(f"{strain.size:,} {strain.name}",
           f"{'conserved' if conserved else 'NOT CONSERVED'}: {result.weight():,} samples, "
           f"{result.figure('s of CPU'):.2f} s of CPU, {result.figure('KiB') / 1024:.0f} MiB; {reasons}")
    return conserved


if __name__ == "__main__":
    passed = True
    for times in [int(word) for word in sys.argv[1:]] or [1, 10]:
        heading(f"Stress at {times} x the usual size (memory: the larger of ktally's and its command's)")
        passed &= all([run(strain) for strain in strains(times)])
    sys.exit(not passed)
