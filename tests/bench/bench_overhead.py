"""What sampling costs, beside bpftrace and perf."""

import subprocess
import tempfile
import time
from pathlib import Path

from harness import KTALLY, WORKLOADS, Figure, alternate, heading, report, usage_of
from sampling import (QUIET, Recording, bpf_seconds, bpf_statistics, record, ring_bytes, running,
                      stock_programs)
from servers import eventually

HZ = 999
REAL_PROGRAMS = ("cc1", "python3", "redis-server")
ROW_BYTES = 48
WARM_SECONDS = 20


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def microseconds_a_sample(program: str, tool: list[str]) -> float:
    """All of the tool's BPF time, over the samples that the program's CPU time calls for."""
    with running([WORKLOADS / program, 60000, "frames_32"]) as target:
        with running([word.replace("PID", str(target.pid)) for word in tool], **QUIET) as profiler:
            eventually(lambda: bpf_seconds(profiler.pid) > 0.001, "the tool samples")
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
    for name in REAL_PROGRAMS:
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


def steady_bytes(folder: Path) -> None:
    heading(f"Bytes to user space a sample, from the {WARM_SECONDS}th to the {WARM_SECONDS + 10}th second at {HZ} Hz")
    programs = stock_programs(folder)
    for name in ("xz", *REAL_PROGRAMS):
        with running(["sh", "-c", f"sleep 1; while :; do {programs[name]}; done"], cwd=folder, **QUIET) as target, \
             running([KTALLY, "record", "-F", HZ, "--no-inline", "-p", target.pid, "-o", "-"], text=True,
                     stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as profiler:
            time.sleep(WARM_SECONDS)
            before = ring_bytes(profiler.pid)
            time.sleep(10)
            rate = (ring_bytes(profiler.pid) - before) / 10
            profiler.terminate()
            run = Recording({}, profiler.communicate()[1])
        samples = run.figure("samples")
        rows, announced = ROW_BYTES * run.figure("rows") / samples, rate / (samples / run.figure("s,"))
        report(name, f"{rows + announced:.0f}: {rows:.0f} of rows, {announced:.0f} of new stacks and names", "under 84")


def first_sample() -> None:
    heading("Start-up (seconds)")

    def until_command_runs() -> float:
        began = time.time()
        printed = subprocess.check_output([KTALLY, "record", "-o", "-", "--", "date", "+%s.%N"],
                                          stderr=subprocess.DEVNULL, text=True)
        return float(printed.split()[0]) - began

    report("until sampling has begun and the command runs", f"{alternate({'': until_command_runs}, 9)['']:.3f}",
           "under 0.3")


def slowdown(folder: Path) -> None:
    """One program runs throughout, since how a process was started changes its speed by more."""
    heading("Slowdown of a CPU-bound program (%, with a 95% interval)")
    log = folder / "laps"

    def lap_seconds() -> float:
        time.sleep(0.1)
        start = log.stat().st_size
        time.sleep(0.3)
        ends = [float(line) for line in log.read_bytes()[start:].split(b"\n")[1:-1]]
        return (ends[-1] - ends[0]) / (len(ends) - 1)

    def profiled(hz: int) -> float:
        with running([KTALLY, "record", "-F", hz, "-p", target.pid, "-o", "-", "--", "sh", "-c", "echo; exec sleep 9"],
                     stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as profiler, profiler.stdout:
            profiler.stdout.readline()
            return lap_seconds()

    with log.open("w") as output, running([WORKLOADS / "loads", "laps", 2], stdout=output) as target:
        figures = alternate({"at 99 Hz": lambda: profiled(99), "alone": lap_seconds,
                             f"at {HZ} Hz": lambda: profiled(HZ), "alone again": lap_seconds}, 101)
    alone = figures.pop("alone")
    for name, figure in figures.items():
        changes = sorted(100 * (this / base - 1) for this, base in zip(figure.values, alone.values))
        # Of 101 values, the 41st and the 61st hold the true median between them 95 times in 100.
        report(name, f"{changes[50]:+.2f} ({changes[40]:+.2f} to {changes[60]:+.2f})",
               "under 0.5, or the noise" if name == "at 99 Hz" else "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        kernel_time()
        real_programs(Path(name))
        process_cpu(Path(name))
        steady_bytes(Path(name))
        first_sample()
        slowdown(Path(name))
