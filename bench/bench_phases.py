"""Where a sample's kernel time goes on real programs, from a build with a stopwatch inside."""

import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import BUILD, ROOT, WORKLOADS, heading, report
from sampling import QUIET, map_named, running, stock_programs
from kernel import BPFTOOL

TIMED = BUILD / "stopwatch"
WARM_SECONDS, SECONDS = 3, 5


def read_stopwatch(pid: int) -> Counter[tuple[str, str]]:
    """By part and field, summed over the CPUs."""
    dump = json.loads(subprocess.check_output([BPFTOOL, "-j", "map", "dump", "id", str(map_named(pid, "stopwatch"))]))
    sums: Counter[tuple[str, str]] = Counter()
    for cpu in dump[0]["formatted"]["values"]:
        for part, fields in cpu["value"]["parts"].items():
            sums.update({(part, field): value for field, value in fields.items()})
    return sums


def microseconds_a_sample(command: str, folder: Path) -> dict[str, float]:
    with running(["sh", "-c", f"sleep 1; while :; do {command}; done"], cwd=folder, **QUIET) as target:
        with running([TIMED / "ktally", "record", "-F", 999, "--no-inline", "-p", target.pid, "-o", "-"],
                     **QUIET) as profiler:
            time.sleep(WARM_SECONDS)
            before = read_stopwatch(profiler.pid)
            time.sleep(SECONDS)
            sums = read_stopwatch(profiler.pid)
    sums.subtract(before)
    # Each sample times one empty block, which is what a turn of the stopwatch itself costs.
    samples = sums["nothing", "turns"]
    turn_ns = sums["nothing", "ns"] / samples
    return {part: (sums[part, "ns"] - turn_ns * sums[part, "turns"]) / samples / 1000
            for part, field in sums if field == "ns" and part not in ("outside", "nothing")}


def main() -> None:
    subprocess.run(["make", f"-sj{os.cpu_count()}", "-C", ROOT, f"BUILD={TIMED}", "BPF_CPPFLAGS=-DKT_STOPWATCH",
                    TIMED / "ktally"], env={**os.environ, "MAKEFLAGS": ""}, check=True)
    with tempfile.TemporaryDirectory() as name:
        programs = {"32 frames": f"{WORKLOADS}/chains 60000 frames_32", **stock_programs(Path(name))}
        columns = {program: microseconds_a_sample(programs[program], Path(name))
                   for program in ("32 frames", "cc1", "python3", "redis-server")}
    heading(f"Microseconds a sample at 999 Hz, after {WARM_SECONDS} s: {', '.join(columns)}")
    for part in columns["cc1"]:
        report(part, " ".join(f"{parts[part]:6.1f}" for parts in columns.values()))
    report("in all", " ".join(f"{sum(parts.values()):6.1f}" for parts in columns.values()))


if __name__ == "__main__":
    main()
