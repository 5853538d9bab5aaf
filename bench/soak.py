"""Runs the agent beside process and cgroup churn, as root: `make soak SOAK_MINUTES=20`.

Fails unless its heap, maps, descriptors and series stay flat, and kill -9 leaves nothing in the kernel.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from harness import BUILD
from agents import STEPS, Agent, Cgroup
from kernel import MIB, bpf_objects, descriptors, heap_mib, still_loaded
from servers import ClickHouse, Mock, eventually

READINGS = 40
# The sampler closes a program's file after this long unused, so nothing is flat before then.
WARM_SECONDS = 300
# After that, what the last third's median may exceed the first third's by: a share, plus an amount.
SLACK = {"heap MiB": (0.1, 1), "maps MiB": (0, 0.1), "descriptors": (0.1, 8), "series": (0.1, 50)}


def start_churn(cgroup, folder):
    quiet = {"stdout": subprocess.DEVNULL, "cwd": folder}
    cgroup.start("maker", "sh", "-c", 'while :; do n=$((n + 1)); mkdir "$1/$n"; "$0" "$1/$n" 16 10; rmdir "$1/$n"; done',
                 BUILD / "workloads/tally_churn", cgroup.child("churn"), **quiet)
    # Each copy is a file that the agent has never seen, under a new name. They come at a
    # steady pace, since what the agent holds follows their rate.
    cgroup.start("programs", "sh", "-c", 'while :; do n=$((n + 1)); sleep 0.2 & cp "$0" p$n; ./p$n spin 50; rm p$n; wait; done',
                 STEPS, **quiet)


def read(agent):
    metrics, pid = agent.metrics(), agent.process.pid
    return {"heap MiB": heap_mib(pid), "maps MiB": metrics["ktally_agent_map_bytes"] / MIB,
            "descriptors": descriptors(pid), "series": len(metrics)}


def soak(agent, seconds):
    readings = []
    for number in range(1, READINGS + 1):
        time.sleep(seconds / READINGS)
        readings.append(read(agent))
        print(f"{number * seconds / READINGS:6.0f} s", *(f"{value:9.1f} {name}" for name, value in readings[-1].items()), flush=True)
    warm = [reading for number, reading in enumerate(readings, 1) if number * seconds / READINGS > WARM_SECONDS]
    third, growing = len(warm) // 3, []
    if not third:
        return ["too short to judge growth: run it for at least 6 minutes"]
    for name, (share, amount) in SLACK.items():
        early, late = (statistics.median(reading[name] for reading in part)
                       for part in (warm[:third], warm[-third:]))
        if late > early * (1 + share) + amount:
            growing.append(f"{name} grew from {early:.1f} to {late:.1f}")
    return growing


def main():
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(closing(ClickHouse(Path(folder) / "server")))
        server.launch()
        pyroscope = stack.enter_context(closing(Mock(lambda _: (200, b"{}", {}))))
        cgroup = stack.enter_context(closing(Cgroup()))
        start_churn(cgroup, folder)
        agent = stack.enter_context(closing(Agent(
            "-G", cgroup.name, "--store", f"{folder}/store", "--max-size", "4M", "--interval", "1s", "-F", 99,
            "--linger", "5s", "--max-cgroups", 200, "--clickhouse", server.url, "--pyroscope", pyroscope.url))).ready()
        growing = soak(agent, 60 * float(sys.argv[1]))
        objects = bpf_objects(agent.process.pid)
        assert still_loaded(objects), "the agent's BPF objects were not found"
        agent.kill()
        eventually(lambda: not still_loaded(objects), "the kernel is rid of the agent's BPF objects")
        print(f"kill -9 freed all {len(objects)} BPF objects")
    sys.exit("; ".join(growing) or None)


if __name__ == "__main__":
    main()
