"""What sampling costs, beside bpftrace and perf. PARTS="kernel_time maps" runs only those."""

import os
import subprocess
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from harness import KTALLY, ROUNDS, WORKLOADS, Figure, alternate, heading, report, usage_of
from sampling import (QUIET, Recording, bpf_seconds, bpf_statistics, record, ring_bytes, running,
                      stock_programs)
from agents import Cgroup
from kernel import MIB, bpf_objects
from servers import eventually

HZ = 999
REAL_PROGRAMS = ("cc1", "python3", "redis-server")
ROW_BYTES = 48
WARM_SECONDS = 20


def ratios_of(ours: Figure, theirs: Figure) -> Figure:
    return Figure([one / other for one, other in zip(ours.values, theirs.values)])


def microseconds_a_sample(command: str, tool: list[str], folder: Path) -> float:
    """All of the tool's BPF time, over the samples that the command's CPU time calls for.

    A copy of the command runs for each CPU, so that hardly a tick meets a task that is filtered out.
    """
    with closing(Cgroup()) as cgroup:
        inside = cgroup.child("work")

        def reading() -> tuple[float, float]:
            return bpf_seconds(profiler.pid), int((inside / "cpu.stat").read_text().split()[1]) / 1e6

        for _ in os.sched_getaffinity(0):
            cgroup.start("work", "sh", "-c", f"while :; do {command}; done", cwd=folder, **QUIET)
        words = [word.format(name=cgroup.name, id=inside.stat().st_ino) for word in tool]
        with running(words, **QUIET) as profiler:
            eventually(lambda: bpf_seconds(profiler.pid) > 0.002, "the tool samples")
            time.sleep(0.5)
            before = reading()
            time.sleep(1.5)
            spent, worked = (now - then for now, then in zip(reading(), before))
    return 1e6 * spent / (worked * HZ)


KTALLY_SAMPLES = [KTALLY, "record", "--no-inline", "-F", str(HZ), "-G", "{name}", "-o", "-"]
BPFTRACE_SAMPLES = ["bpftrace", "-e", f"profile:hz:{HZ} /cgroup=={{id}}/ {{{{ @[ustack,kstack]=count(); }}}}"]


def kernel_time(folder: Path) -> None:
    heading(f"Kernel time a sample, 32 frames at {HZ} Hz (microseconds)")
    bare, framed = (f"{WORKLOADS / name} 60000 frames_32" for name in ("chains", "chains-fp"))
    with bpf_statistics():
        figures = alternate({
            "bpftrace, frame pointers": partial(microseconds_a_sample, framed, BPFTRACE_SAMPLES, folder),
            "ktally, no frame pointers": partial(microseconds_a_sample, bare, KTALLY_SAMPLES, folder),
            "ktally --unwind fp": partial(microseconds_a_sample, framed, KTALLY_SAMPLES + ["--unwind", "fp"], folder),
        })
    peer = figures.pop("bpftrace, frame pointers")
    report("bpftrace, frame pointers", f"{peer:.2f}")
    for name, figure in figures.items():
        report(name, f"{figure:.2f}, ratio {ratios_of(figure, peer):.2f}", "0.5, at most 0.7")


def real_kernel_time(folder: Path) -> None:
    """These programs have no frame pointers, so bpftrace's user stacks are a frame or two."""
    heading(f"Kernel time a sample, real programs at {HZ} Hz (microseconds: ktally; bpftrace; ratio)")
    programs, names, products = stock_programs(folder), ("cc1", "python3", "sqlite3"), [1.0] * ROUNDS
    for name in names:
        with bpf_statistics():
            ours, theirs = alternate({tool[0]: partial(microseconds_a_sample, programs[name], tool, folder)
                                      for tool in (KTALLY_SAMPLES, BPFTRACE_SAMPLES)}).values()
        ratios = ratios_of(ours, theirs)
        products = [product * ratio for product, ratio in zip(products, ratios.values)]
        report(name, f"{ours:.1f}; {theirs:.1f}; {ratios:.2f}")
    report("geometric mean of the ratios", f"{Figure([each ** (1 / len(names)) for each in products]):.2f}",
           "1.0, at most 1.2")


def compare_cpu(perf, ktally, peer: str, rounds: int, target: str) -> None:
    theirs, ours = alternate({"perf": perf, "ktally": ktally}, rounds).values()
    report(peer, f"{theirs:.3f}")
    report("ktally record", f"{ours:.3f}")
    report("ratio", f"{ratios_of(ours, theirs):.2f}", target)


def short_command(folder: Path) -> None:
    heading("CPU to profile a command of 50 ms at the defaults, less the command's own (seconds)")
    data, command = folder / "perf.data", [WORKLOADS / "chains", 50, "plain"]
    alone = usage_of(command, **QUIET).cpu

    def perf() -> float:
        recording = usage_of(["perf", "record", "-g", "-o", data, "--", *command], env={**os.environ, "HOME": folder},
                             **QUIET)
        return recording.cpu + usage_of(["perf", "script", "-i", data], **QUIET).cpu - alone

    def ktally() -> float:
        return usage_of([KTALLY, "record", "-o", folder / "out.folded", "--", *command], **QUIET).cpu - alone

    compare_cpu(perf, ktally, "perf record -g, perf script", 9, "0.2, at most 0.35")


def maps(folder: Path) -> None:
    heading("Maps of record, by the kernel's account, after 2 s (MiB)")
    programs = stock_programs(folder)

    def mib(command: str, *options: object) -> float:
        with running([KTALLY, "record", *options, "-o", "-", "--", "sh", "-c", f"echo; while :; do {command}; done"],
                     cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as profiler, profiler.stdout:
            profiler.stdout.readline()
            time.sleep(2)
            return sum(int(fields["memlock"]) for (kind, _), fields in bpf_objects(profiler.pid).items()
                       if kind == "map") / MIB

    figures = alternate({"xz": partial(mib, programs["xz"] + " >/dev/null"), "gcc": partial(mib, programs["cc1"]),
                         f"gcc at {HZ} Hz with --off-cpu": partial(mib, programs["cc1"], "-F", HZ, "--off-cpu")}, 3)
    for name, figure in figures.items():
        report(name, f"{figure:.1f}", "" if "off-cpu" in name else "12, at most 20")


def distinct_stacks(folder: Path) -> None:
    heading("500,000 distinct stacks, as fast as they come, at the defaults")
    runs = [record("-e", "page-faults", "-c", 1, "--", WORKLOADS / "loads", "paths", 500_000, 0, cwd=folder)
            for _ in range(3)]
    assert all(run.weight() == run.figure("samples") > 490_000 for run in runs)
    report("% lost", f"{Figure([100 * run.figure('lost') / run.figure('samples') for run in runs]):.2f}",
           "none, at most 1")
    report("ktally's CPU (seconds)", f"{Figure([run.figure('s of CPU') for run in runs]):.1f}")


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

    compare_cpu(perf, ktally, "perf record --call-graph dwarf, perf script", 3, "0.1, at most 0.15")


def steady_bytes(folder: Path) -> None:
    heading(f"Bytes to user space a sample, from the {WARM_SECONDS}th to the {WARM_SECONDS + 10}th second at {HZ} Hz")
    programs = stock_programs(folder)
    for name in ("xz", *REAL_PROGRAMS):
        with running(["sh", "-c", f"sleep 1; while :; do {programs[name]}; done"], cwd=folder, **QUIET) as target, \
             running([KTALLY, "record", "-v", "-F", HZ, "--no-inline", "-p", target.pid, "-o", "-"], text=True,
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


def first_sample(_: Path) -> None:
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


PARTS = (kernel_time, real_kernel_time, short_command, process_cpu, maps, distinct_stacks, real_programs,
         steady_bytes, first_sample, slowdown)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for part in os.environ.get("PARTS", "").split() or [each.__name__ for each in PARTS]:
            globals()[part](Path(name))
