"""Queries of a store that holds a made-up week: 20 cgroups in each interval of 10 s.

The week is written in version 1 of the usage file and without roll-ups, so the agent's catching
up is measured too. All intervals share one profile, of a real program.
"""

import gzip
import json
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import KTALLY, alternate, heading, report, usage_of
from servers import eventually

CGROUPS, INTERVALS = 20, 7 * 8640
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def write_week(store: Path, profile: Path) -> None:
    rows = json.dumps([{"cgroup": f"system.slice/app{i}.service", "is_cgroup": True, "cpu_ns": 10**9,
                        "gib_hours": 0.001, "cost": 0.0001, "counts": {"context-switches": [i, 10**9, 10**9]}}
                       for i in range(CGROUPS)])
    start = int(time.time()) - 10 * INTERVALS
    for number in range(1, INTERVALS + 1):
        end = start + 10 * number
        name = f"{number:010}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(end))}"
        text = (f'{{"version":1,"host":"h","labels":{{}},"start_ns":{(end - 10) * 10**9 + 1},"currency":"",'
                f'"duration_ns":{10**10},"has_memory":true,"events":["context-switches"],"rows":{rows}}}')
        (store / f"{name}.usage.json.gz").write_bytes(gzip.compress(text.encode(), 1))
        os.link(profile, store / f"{name}.pb.gz")


def billed(store: Path) -> float:
    lines = subprocess.check_output([KTALLY, "cost", "--store", store, "--where", "host=h", "--format", "json"],
                                    stderr=subprocess.DEVNULL)
    return sum(json.loads(line)["cpu_seconds"] for line in lines.splitlines())


def roll_up(store: Path) -> None:
    """Runs an agent until it has rolled up the days that are over."""
    words = [KTALLY, "agent", "--store", store, "--listen", "none", "--max-age", "8d", "--", "cat"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, **QUIET) as agent:
        eventually(lambda: len(list(store.glob("*-rollups/*.day.*"))) >= 6, "the week is rolled up", 600)
        agent.stdin.close()
        usage = os.wait4(agent.pid, 0)[2]
        agent.returncode = 0
    report("The agent's catching up, CPU s", f"{usage.ru_utime + usage.ru_stime:.1f}")
    report("Roll-ups, KiB on disk", f"{sum(path.stat().st_blocks for path in store.glob('*-rollups/*')) // 2}")


def main() -> None:
    heading(f"The store: a week of {CGROUPS} cgroups")
    with tempfile.TemporaryDirectory() as name:
        store = Path(name) / "store"
        store.mkdir()
        profile = Path(name) / "profile.pb.gz"
        usage_of([KTALLY, "record", "-o", profile, "--", "sh", "-c", "seq 500000 | sort -r"], **QUIET)
        write_week(store, profile)

        def cpu(*words: object) -> float:
            return usage_of([KTALLY, *words], **QUIET).cpu

        report("A week's bill without roll-ups, CPU s", f"{cpu('cost', '--store', store):.1f}")
        roll_up(store)
        assert billed(store) == CGROUPS * INTERVALS, "usage is missing"
        commands = {
            "A week's bill, CPU s": ("cost", "--store", store, "--since", "167h"),
            "The last hour's bill, CPU s": ("cost", "--store", store, "--since", "1h"),
            "Reading an hour's profiles, CPU s": ("report", store, "--since", "2h", "--until", "1h"),
            "The same hour a day earlier, CPU s": ("report", store, "--since", "26h", "--until", "25h"),
        }
        for title, figure in alternate({title: partial(cpu, *words) for title, words in commands.items()}).items():
            report(title, f"{figure:.2f}", "under 1" if "week" in title else "")


if __name__ == "__main__":
    main()
