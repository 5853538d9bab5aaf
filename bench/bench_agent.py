"""The agent beside a compile loop and a busy Redis, feeding a real ClickHouse.

The agent of an earlier commit (mk/baseline.mk) watches the same work at the same time. Today's is
started first, so its programs run first at each tracepoint, and take the cache misses. BPF run time
is the kernel's own figure, which includes a clock read for each run. CASES=defaults or CASES=counter
runs one of the two cases.
"""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

from harness import BUILD, ROOT, Figure, heading, report
from sampling import bpf_statistics
from agents import Agent, Cgroup
from kernel import MIB, bpf_objects, describe, heap_mib
from servers import ClickHouse, eventually, free_port

WARM_INTERVALS = int(os.environ.get("WARM_INTERVALS", "2"))
INTERVALS = int(os.environ.get("INTERVALS", "6"))
BASELINE = BUILD / "baseline/build/ktally"
PROCESSES = "ktally_agent_cpu_seconds_total"
# These run in a system call of the agent, so their time is in its processes already.
IN_SYSTEM_CALLS = {"census_task", "identify", "name_kernel"}
CASES = {
    "defaults": ("The agent at its defaults", "0.35"),
    "counter": ("The agent with a counter to read at each switch", "0.3", "--count", "context-switches,page-faults"),
}

Reading = dict[str, float]


def start_compiler(cgroup: Cgroup, folder: str) -> None:
    cgroup.start("build.service", "sh", "-c", f"while :; do for f in {ROOT}/src/base/*.c; do "
                 f"/usr/bin/gcc -O2 -D_GNU_SOURCE -I{ROOT}/src -c $f -o out.o; done; done",
                 stderr=subprocess.DEVNULL, cwd=folder)


def start_work(cgroup: Cgroup, folder: str) -> None:
    port, quiet = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder}
    start_compiler(cgroup, folder)
    cgroup.start("redis.service", "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", **quiet)
    # Started too early, the client spins for ever without sending anything.
    eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() or True, "Redis listens")
    cgroup.start("client.service", "redis-benchmark", "-p", port, "-t", "set,get,lpush,lpop", "-l", "-q", **quiet)


@cache
def program_name(number: int) -> str:
    return describe("prog", number)["name"]


def reading(agent: Agent) -> Reading:
    values = {"wall": time.monotonic(), **agent.metrics()}
    for (kind, number), fields in bpf_objects(agent.process.pid).items():
        if kind == "prog" and (name := program_name(number)) not in IN_SYSTEM_CALLS:
            values[f"bpf {name}:{number}"] = int(fields["run_time_ns"]) / 1e9
            values[f"runs {name}:{number}"] = int(fields["run_cnt"])
    return values


def tables(server: ClickHouse) -> Reading:
    values = {"wall": time.monotonic()}
    for line in server.sql("SELECT table, sum(rows), sum(bytes_on_disk) FROM system.parts WHERE active "
                           "AND database = 'default' GROUP BY table").splitlines():
        table, rows, size = line.split()
        values.update({f"rows {table}": int(rows), f"disk {table}": int(size)})
    return values


def rate(readings: list[Reading], start: str, part: str = "") -> float:
    """The growth a second, from the first reading to the last, of the values with such names."""
    first, last = readings[0], readings[-1]
    steps = (value - first.get(name, 0) for name, value in last.items() if name.startswith(start) and part in name)
    return sum(steps) / (last["wall"] - first["wall"])


def percent(readings: list[Reading]) -> float:
    return 100 * (rate(readings, PROCESSES) + rate(readings, "bpf "))


def by_interval(readings: list[Reading]) -> list[float]:
    return [percent(readings[index:index + 2]) for index in range(len(readings) - 1)]


def with_range(whole: float, parts: list[float]) -> str:
    """Uploads come once in six intervals, so the figure is the whole run's, and not their median."""
    return f"{whole:.3f} (intervals: {Figure(parts):.3f})"


def show_cost(title: str, readings: list[Reading]) -> None:
    report(f"{title}: % of one core", with_range(percent(readings), by_interval(readings)))
    report("  its processes", f"{100 * rate(readings, PROCESSES):.3f}")
    for program in (name[4:] for name in readings[-1] if name.startswith("bpf ") and rate(readings, name)):
        seconds, runs = rate(readings, f"bpf {program}"), rate(readings, f"runs {program}")
        report(f"  BPF: {program.split(':')[0]}",
               f"{100 * seconds:.3f}: {runs:,.0f} runs a second of {1e9 * seconds / runs:,.0f} ns")
    report("  samples a second; MiB of maps",
           f"{rate(readings, 'ktally_samples_total'):.0f}; {readings[-1]['ktally_agent_map_bytes'] / MIB:.1f}")


def show(today: list[Reading], earlier: list[Reading], target: str) -> None:
    cpus = [rate(today, "ktally_cgroup_cpu_seconds_total", unit) for unit in ("build", "redis", "client")]
    assert min(cpus) > 0.1, f"a part of the workload is idle: {cpus}"
    assert today[-1].get("ktally_agent_sampling_share", 1) == 1, "the agent has lowered its rate"
    report("CPUs in use by the compiler, Redis and its client", ", ".join(f"{each:.2f}" for each in cpus))
    report("Switches a second", f"{rate(today, 'ktally_cgroup_events_total', 'switches'):,.0f}")
    show_cost("Today's agent", today)
    report("  BPF by its own account: sampling; counting", "; ".join(
        f"{100 * rate(today, f'ktally_agent_{part}_seconds_total'):.3f}" for part in ("sampler", "counting")))
    show_cost("The earlier agent", earlier)
    ratios = [ours / theirs for ours, theirs in zip(by_interval(today), by_interval(earlier))]
    report("Today's cost / the earlier one's", with_range(percent(today) / percent(earlier), ratios), target)


def show_sizes(today: list[Reading], stored: list[Reading], heap: float) -> None:
    maps = today[-1]["ktally_agent_map_bytes"] / MIB
    report("Peak heap plus maps, MiB", f"{heap + maps:.1f} ({heap:.1f} + {maps:.1f})", "64")
    report("A host-hour: MiB in the store; MiB sent", "; ".join(
        f"{3600 * rate(today, name) / MIB:.2f}" for name in ("ktally_store_bytes", "ktally_sink_sent_bytes")))
    for table in sorted(name[5:] for name in stored[-1] if name.startswith("rows ")):
        report(f"A host-hour in {table}", f"{3600 * rate(stored, f'rows {table}'):,.0f} rows, "
               f"{3600 * rate(stored, f'disk {table}') / MIB:.2f} MiB")


def measure(title: str, target: str, *options: str) -> None:
    heading(title)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(bpf_statistics())
        server = stack.enter_context(closing(ClickHouse(Path(folder) / "server")))
        server.launch()
        server.wait()
        server.sql("CREATE DATABASE earlier")
        cgroup = stack.enter_context(closing(Cgroup()))
        start_work(cgroup, folder)

        def start(database: str, **program: Path) -> Agent:
            return stack.enter_context(closing(Agent(
                "-G", cgroup.name, "--store", f"{folder}/{database}", "--clickhouse",
                f"{server.url}/?database={database}", *options, **program))).ready()

        ours, theirs = start("default"), start("earlier", program=BASELINE)
        # Readings fall between the ends of intervals, so that no drain is cut in two.
        time.sleep(10 * WARM_INTERVALS + 3)
        today, earlier, stored, heap = [reading(ours)], [reading(theirs)], [tables(server)], 0.0
        for interval in range(1, INTERVALS + 1):
            while time.monotonic() < today[0]["wall"] + 10 * interval:
                heap = max(heap, heap_mib(ours.process.pid))
                time.sleep(0.1)
            today.append(reading(ours))
            earlier.append(reading(theirs))
        show(today, earlier, target)
        show_sizes(today, [*stored, tables(server)], heap)


if __name__ == "__main__":
    for case in os.environ.get("CASES", " ".join(CASES)).split():
        measure(*CASES[case])
