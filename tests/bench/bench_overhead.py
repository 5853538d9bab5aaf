"""What sampling costs, beside bpftrace and perf."""

import subprocess
import tempfile
import time
from pathlib import Path

from harness import KTALLY, WORKLOADS, Figure, alternate, heading, report, usage_of
from sampling import (QUIET, bpf_seconds, bpf_statistics, record, running, stock_programs,
                      wait_until)

HZ = 999


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def microseconds_a_sample(program: str, tool: list[str]) -> float:
    """All of the tool's BPF time, over the samples that the program's CPU time calls for."""
    with running([WORKLOADS / program, 60000, "frames_32"]) as target:
        with running([word.replace("PID", str(target.pid)) for word in tool], **QUIET) as profiler:
            wait_until(lambda: bpf_seconds(profiler.pid) > 0.001)
            time.sleep(0.3)
            before = bpf_seconds(profiler.pid), cpu_seconds(target.pid)
            time.sleep(2)
            spent = bpf_seconds(profiler.pid) - before[0]
            return 1e6 * spent / ((cpu_seconds(target.pid) - before[1]) * HZ)


def kernel_time() -> None:
    heading(f"Kernel time a sample, 32 frames at {HZ} Hz (microseconds)")
    ktally = [KTALLY, "record", "-F", str(HZ), "-p", "PID", "-o", "-"]
    bpftrace = ["bpftrace", "-e", f"profile:hz:{HZ} /pid==PID/ {{ @[ustack,kstack]=count(); }}"]
    with bpf_statistics():
        figures = alternate({
            "bpftrace, frame pointers": lambda: microseconds_a_sample("chains-fp", bpftrace),
            "ktally, no frame pointers": lambda: microseconds_a_sample("chains", ktally),
            "ktally --unwind fp": lambda: microseconds_a_sample("chains-fp", ktally + ["--unwind", "fp"]),
        })
    peer = figures["bpftrace, frame pointers"]
    for name, figure in figures.items():
        ratios = Figure([ours / theirs for ours, theirs in zip(figure.values, peer.values)])
        report(name, f"{figure:.2f}, ratio {ratios:.2f}", "" if figure is peer else "1.0x, at most 1.25x")


def real_programs(folder: Path) -> None:
    heading("Real programs, each for at least 4 s from a cold start")
    programs = stock_programs(folder)
    for name in ("cc1", "python3", "redis-server"):
        runs = {hz: record("-F", hz, "--", "sh", "-c",
                           f"end=$(($(date +%s) + 4)); while [ $(date +%s) -le $end ]; do {programs[name]}; done",
                           cwd=folder) for hz in (19, 99, HZ)}
        run = runs[HZ]
        samples = run.figure("samples")
        frames = sum((stack.count(";")) * count for stack, count in run.stacks.items()) / samples
        report(f"{name}: microseconds a sample; frames; share in the kernel",
               f"{1e3 * run.figure('ms in BPF') / samples:.1f}; {frames:.0f}; "
               f"{run.weight('_[k]') / samples:.0%}")
        report(f"{name}: bytes a sample to user space", f"{run.figure('bytes') / samples:.0f}")
        report(f"{name}: samples a row at 19, 99 and {HZ} Hz",
               ", ".join(f"{each.figure('samples') / each.figure('rows'):.2f}" for each in runs.values()))


def process_cpu(folder: Path) -> None:
    heading(f"Process CPU from start to named stacks, 15 s at {HZ} Hz (seconds)")
    data = folder / "perf.data"
    loop = ["sh", "-c", "exec xz -c </dev/urandom"]

    def ktally() -> float:
        with running(loop, **QUIET) as target:
            return usage_of([KTALLY, "record", "-F", HZ, "--no-inline", "-p", target.pid, "-d", 15,
                             "-o", folder / "out.folded"], **QUIET).cpu

    def perf() -> float:
        with running(loop, **QUIET) as target:
            recording = usage_of(["perf", "record", "-N", "-F", HZ, "-e", "cpu-clock", "--call-graph", "dwarf",
                                  "-p", target.pid, "-o", data, "sleep", 15], **QUIET)
            return recording.cpu + usage_of(["perf", "script", "--no-inline", "-i", data], **QUIET).cpu

    figures = alternate({"perf record --call-graph dwarf, perf script": perf, "ktally record": ktally}, 3)
    for name, figure in figures.items():
        report(name, f"{figure:.2f}")
    theirs, ours = figures.values()
    report("ratio", f"{ours.median / theirs.median:.2f}", "at most 0.33")


def steady_bytes() -> None:
    heading(f"Bytes to user space a sample, from the 5th to the 15th second at {HZ} Hz")
    for name, command in {"32 frames": [WORKLOADS / "chains", 60000, "frames_32"],
                          "xz": ["sh", "-c", "exec xz -c </dev/urandom"]}.items():
        short, long = (record("-F", HZ, "-d", seconds, "--", *command) for seconds in (5, 15))
        report(name, f"{(long.figure('bytes') - short.figure('bytes')) / (long.figure('samples') - short.figure('samples')):.1f}",
               "under 84")


def first_sample() -> None:
    heading("Start-up (seconds)")

    def until_command_runs() -> float:
        began = time.time()
        printed = subprocess.check_output([KTALLY, "record", "-o", "-", "--", "date", "+%s.%N"],
                                          stderr=subprocess.DEVNULL, text=True)
        return float(printed.split()[0]) - began

    report("until sampling has begun and the command runs", f"{alternate({'': until_command_runs}, 9)['']:.3f}",
           "under 0.3")


def slowdown() -> None:
    heading("Slowdown of a CPU-bound program at 99 Hz")
    work = [str(WORKLOADS / "loads"), "fixed", "1500"]

    def seconds(prefix: list[str]) -> float:
        return float(subprocess.check_output(prefix + work, stderr=subprocess.DEVNULL).split()[0])

    figures = alternate({"alone": lambda: seconds([]),
                         "profiled": lambda: seconds([KTALLY, "record", "-o", "-", "--"]),
                         "alone again": lambda: seconds([])}, 15)
    for name, target in (("profiled", "under 0.5%, or the noise"), ("alone again", "")):
        changes = Figure([100 * (this / base - 1)
                          for this, base in zip(figures[name].values, figures["alone"].values)])
        report(f"{name}, against alone (% of CPU time)", f"{changes:+.2f}", target)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        kernel_time()
        real_programs(Path(name))
        process_cpu(Path(name))
        steady_bytes()
        first_sample()
        slowdown()
