"""What --off-cpu adds to a switch, beside perf; and the agent's cost at 100,000 switches a second."""

import os
import subprocess
import tempfile
import time
from contextlib import closing
from functools import partial
from typing import Sequence

from harness import KTALLY, WORKLOADS, Figure, alternate, heading, report
from bench_agent import percent, rate, reading, show_cost
from sampling import bpf_statistics
from agents import Agent, Cgroup

BATCHES = 100
SECONDS = int(os.environ.get("SECONDS_MEASURED", "20"))
# perf finds tracepoints through tracefs, which a mount namespace of its own gives it.
WITH_TRACEFS = ["unshare", "-m", "sh", "-ec", '[ -d $0/events ] || mount -t tracefs tracefs $0; exec "$@"',
                "/sys/kernel/tracing"]


def switches(cgroup: Cgroup, folder: str) -> None:
    references: list[float] = []

    def relative_cost(tool: Sequence[object]) -> float:
        command = [*tool, WORKLOADS / "tally_pingpong", cgroup.child("0"), cgroup.child("0"), BATCHES]
        output = subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL)
        ratio, reference = map(float, output.split())
        references.append(reference)
        return ratio

    heading("Pipe ping-pong, with every switch measured")
    record = [KTALLY, "record", "--no-inline", "-G", cgroup.name, "-o", "/dev/null"]
    tools = {
        "alone": [],
        "record --off-cpu": [*record, "--off-cpu", "--"],
        "record --wakers": [*record, "--wakers", "--"],
        "agent --off-cpu": [KTALLY, "agent", "-G", cgroup.name, "--off-cpu", "--listen", "none", "--"],
        "perf": [*WITH_TRACEFS, "perf", "record", "-N", "-B", "-e", "sched:sched_switch", "--call-graph", "dwarf",
                 "-o", f"{folder}/perf.data", "--"],
    }
    ratios = alternate({name: partial(relative_cost, tool) for name, tool in tools.items()})
    unit_ns, alone = Figure(references).median, ratios["alone"].median
    added = {name: Figure([unit_ns * (ratio - alone) for ratio in ratios[name].values]) for name in tools}
    report("ns a switch, alone", f"{unit_ns * alone:.0f}")
    for name in list(tools)[1:]:
        report(f"ns added by {name}", f"{added[name]:.0f}")
    exact = added["record --off-cpu"].median
    report("exact / perf", f"{exact / added['perf'].median:.2f}", "under 1")
    report("sampled / exact", f"{added['agent --off-cpu'].median / exact:.2f}", "0.2")


def budget(cgroup: Cgroup) -> None:
    heading("The agent with --off-cpu, beside 100,000 switches a second")
    cgroup.start("pair", "taskset", "-c", 0, WORKLOADS / "waiting", "switches", 1000 * (SECONDS + 60))
    with bpf_statistics(), closing(Agent("-G", cgroup.name, "--off-cpu")) as agent:
        agent.ready()
        time.sleep(23)
        readings = [reading(agent)]
        for _ in range(SECONDS // 10):
            time.sleep(10)
            readings.append(reading(agent))
    report("Switches a second", f"{rate(readings, 'ktally_cgroup_events_total', 'switches'):,.0f}")
    show_cost("With the kernel's timing of each run", readings)
    report("% of the machine", f"{percent(readings) / os.cpu_count():.3f}", "0.25")
    own = sum(rate(readings, f"ktally_agent_{part}_seconds_total") for part in ("cpu", "sampler", "counting"))
    report("The same by its own account", f"{100 * own / os.cpu_count():.3f}")


if __name__ == "__main__":
    with closing(Cgroup()) as group, tempfile.TemporaryDirectory() as name:
        switches(group, name)
        budget(group)
