"""The agent at its defaults, beside a compile loop and a busy Redis, feeding a real ClickHouse.

BPF run time is the kernel's own figure, which includes two clock reads for each run.
"""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from harness import ROOT, heading, report
from sampling import bpf_statistics
from agents import Agent, Cgroup
from kernel import MIB, bpf_objects, describe, heap_mib
from servers import ClickHouse, eventually, free_port

WARM_INTERVALS = int(os.environ.get("WARM_INTERVALS", "2"))
INTERVALS = int(os.environ.get("INTERVALS", "6"))


def start_work(cgroup: Cgroup, folder: str) -> None:
    port, quiet = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder}
    cgroup.start("build.service", "sh", "-c", f"while :; do for f in {ROOT}/src/base/*.c; do "
                 f"/usr/bin/gcc -O2 -D_GNU_SOURCE -I{ROOT}/src -c $f -o out.o; done; done", **quiet)
    cgroup.start("redis.service", "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", **quiet)
    # Started too early, the client spins for ever without sending anything.
    eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() or True, "Redis listens")
    cgroup.start("client.service", "redis-benchmark", "-p", port, "-t", "set,get,lpush,lpop", "-l", "-q", **quiet)


def reading(agent: Agent, server: ClickHouse) -> dict[str, float]:
    values = {"wall": time.monotonic(), **agent.metrics()}
    for (kind, number), fields in bpf_objects(agent.process.pid).items():
        if kind == "prog":
            name = describe(kind, number)["name"]
            values[f"bpf {name}:{number}"] = int(fields["run_time_ns"]) / 1e9
            values[f"runs {name}:{number}"] = int(fields["run_cnt"])
    for line in server.sql("SELECT table, sum(rows), sum(bytes_on_disk) FROM system.parts WHERE active "
                           "GROUP BY table").splitlines():
        table, rows, size = line.split()
        values.update({f"rows {table}": int(rows), f"disk {table}": int(size)})
    return values


def show(first: dict[str, float], last: dict[str, float], heap: float, target: str) -> None:
    def rate(start: str, part: str = "") -> float:
        steps = (value - first.get(name, 0) for name, value in last.items()
                 if name.startswith(start) and part in name)
        return sum(steps) / (last["wall"] - first["wall"])

    process, maps = rate("ktally_agent_cpu_seconds_total"), last["ktally_agent_map_bytes"] / MIB
    cpus = [rate("ktally_cgroup_cpu_seconds_total", unit) for unit in ("build", "redis", "client")]
    assert min(cpus) > 0.1, f"a part of the workload is idle: {cpus}"
    report("CPUs in use by the compiler, Redis and its client", ", ".join(f"{each:.2f}" for each in cpus))
    report("Switches; samples a second",
           f"{rate('ktally_cgroup_events_total', 'switches'):,.0f}; {rate('ktally_samples_total'):.0f}")
    report("Agent's CPU, % of one core", f"{100 * (process + rate('bpf ')):.3f}", target)
    report("  its processes", f"{100 * process:.3f}")
    for program in (name[4:] for name in last if name.startswith("bpf ") and rate(name)):
        seconds, runs = rate(f"bpf {program}"), rate(f"runs {program}")
        report(f"  BPF: {program.split(':')[0]}", f"{100 * seconds:.3f}: {runs:,.0f} runs a second of {1e9 * seconds / runs:,.0f} ns")
    report("Peak heap plus maps, MiB", f"{heap + maps:.1f} ({heap:.1f} + {maps:.1f})", "64")
    report("A host-hour: MiB in the store; MiB sent",
           f"{3600 * rate('ktally_store_bytes') / MIB:.2f}; {3600 * rate('ktally_sink_sent_bytes') / MIB:.2f}")
    for table in sorted(name[5:] for name in last if name.startswith("rows ")):
        report(f"A host-hour in {table}",
               f"{3600 * rate(f'rows {table}'):,.0f} rows, {3600 * rate(f'disk {table}') / MIB:.2f} MiB")


def measure(title: str, target: str, *options: str) -> None:
    heading(title)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(bpf_statistics())
        server = stack.enter_context(closing(ClickHouse(Path(folder) / "server")))
        server.launch()
        server.wait()
        cgroup = stack.enter_context(closing(Cgroup()))
        start_work(cgroup, folder)
        agent = stack.enter_context(closing(Agent("-G", cgroup.name, "--store", f"{folder}/store",
                                                  "--clickhouse", server.url, *options))).ready()
        # Readings fall in the middle of an interval, so that none is cut in two.
        time.sleep(10 * WARM_INTERVALS + 5)
        first, heap = reading(agent, server), 0.0
        while time.monotonic() < first["wall"] + 10 * INTERVALS:
            heap = max(heap, heap_mib(agent.process.pid))
            time.sleep(0.05)
        show(first, reading(agent, server), heap, target)


if __name__ == "__main__":
    measure("The agent at its defaults", "0.3")
    measure("The agent with a counter to read at each switch", "", "--count", "context-switches,page-faults")
