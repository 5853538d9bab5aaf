"""Whether the agent keeps within --max-overhead, by the kernel's figures rather than its own.

Page faults stand in for the default events, which need a PMU. CASES=switches or CASES=samples runs
one of the two cases.
"""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from typing import Callable

from bench_agent import by_interval, percent, rate, reading, start_compiler, with_range
from harness import WORKLOADS, heading, report
from sampling import bpf_statistics
from agents import Agent, Cgroup, usage_ns
from servers import eventually

INTERVALS = int(os.environ.get("INTERVALS", "3"))


def ping_pong(cgroup: Cgroup, folder: str) -> None:
    cgroup.start("a", "sh", "-c", 'while "$@"; do :; done', "-", WORKLOADS / "tally_pingpong",
                 cgroup.child("a"), cgroup.child("b"), 10_000, stdout=subprocess.DEVNULL, cwd=folder)


def measure(title: str, work: Callable[[Cgroup, str], None], share: str, *options: object) -> None:
    heading(title)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(bpf_statistics())
        cgroup = stack.enter_context(closing(Cgroup()))
        agent = stack.enter_context(closing(Agent("-G", cgroup.name, "--store", f"{folder}/store", *options))).ready()
        work(cgroup, folder)
        eventually(lambda: agent.total(share) < 1 or time.sleep(1), "the agent saves", 100)
        readings = [reading(agent)]
        for _ in range(INTERVALS):
            time.sleep(10)
            readings.append(reading(agent))
        (cgroup.folder / "cgroup.freeze").write_text("1")
        agent.until("ktally_intervals_total", agent.total("ktally_intervals_total") + 1)
        billed = agent.total("ktally_cgroup_cpu_seconds_total") / (usage_ns(cgroup.folder) / 1e9)

    report("Switches; samples a second", f"{rate(readings, 'ktally_cgroup_events_total', 'switches'):,.0f}; "
           f"{rate(readings, 'ktally_samples_total'):,.0f}")
    report("Share in force", f"{readings[-1][share]:.3f}")
    report("Agent's CPU, % of one core", with_range(percent(readings), by_interval(readings)),
           f"at most {100 * readings[-1]['ktally_agent_budget_cpus']:.2f}")
    report("  its processes; BPF; BPF by its own account", "; ".join(f"{100 * each:.3f}" for each in (
        rate(readings, "ktally_agent_cpu"), rate(readings, "bpf "),
        rate(readings, "ktally_agent_sampler_seconds") + rate(readings, "ktally_agent_counting_seconds"))))
    report("CPU seconds billed / cpu.stat", f"{billed:.4f}", "1")


CASES = {
    "switches": ("A pipe ping-pong between two cgroups", ping_pong, "ktally_agent_counting_share",
                 "--estimate", "page-faults,context-switches"),
    "samples": ("A compile loop at 1,999 Hz", start_compiler, "ktally_agent_sampling_share", "-F", 1999),
}

if __name__ == "__main__":
    for case in os.environ.get("CASES", " ".join(CASES)).split():
        measure(*CASES[case])
