"""The explorer on a day of one host: 8,640 intervals of 10 s, with 20 cgroups, two of them busy.

A real agent records a compile loop and a loaded Redis, sampling so fast that each of its short
intervals gets the samples of a usual one. Those profiles are then dealt out over the day, in turn.
A recording of 170 s repeats none. STORE names a folder in which the store is kept between runs.
"""

import gzip
import itertools
import json
import os
import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import KTALLY, ROOT, alternate, heading, report, usage_of

sys.path.append(str(ROOT / "tests/browser"))
from agents import Agent, Cgroup, usages
from explorer_store import Explorer, message
from pprof import fields, numbers, one
from servers import eventually

INTERVALS, QUIET_CGROUPS, SPEED_UP = 8640, 18, 500
SECONDS = float(os.environ.get("RECORD_SECONDS", "170"))
COMPILE = f"cd {ROOT}; while :; do for f in src/*/*.c; do gcc -O2 -D_GNU_SOURCE -Isrc -c -o /dev/null $f; done; done"
REDIS = """redis-server --port 0 --unixsocket {0}/redis --save '' --dir {0} &
    while :; do redis-benchmark -s {0}/redis -c 8 -r 100000 -n 20000 -q; done"""


def record(folder: Path) -> None:
    cgroup = Cgroup()
    try:
        agent = Agent("-G", cgroup.name, "--store", folder / "recorded", "--interval", f"{10000 // SPEED_UP}ms",
                      "-F", 19 * SPEED_UP, "--max-overhead", 100, "--max-memory", "1G", "--cpu-hour", 0.04).ready()
        with open(os.devnull, "w") as nowhere:
            cgroup.start("build.service", "sh", "-c", COMPILE, stderr=nowhere)
            cgroup.start("redis.service", "sh", "-c", REDIS.format(folder), stdout=nowhere, stderr=nowhere)
        time.sleep(SECONDS)
        agent.stop()
    finally:
        cgroup.close()


def slowed(data: bytes) -> bytes:
    """The profile as it would be at the usual rate, where a sample stands for more time."""
    top = fields(data)
    factors = [SPEED_UP if top[6][one(fields(kind), 2)] == b"nanoseconds" else 1 for kind in top[1]]
    top[6] = [re.sub(rb'(?<="period":)\d+', lambda found: b"%d" % (int(found[0]) * SPEED_UP), text) for text in top[6]]
    for index, sample in enumerate(map(fields, top[2])):
        sample[2] = [value * factor for value, factor in zip(numbers(sample[2]), factors)]
        top[2][index] = message(*((tag, value) for tag in sample for value in sample[tag]))
    return message(*((tag, value) for tag in top for value in top[tag] if tag not in (9, 10)))


def write_day(recorded: Path, store: Path) -> None:
    """The day ends 50 minutes into an hour, which no roll-up holds yet."""
    pairs = [(usage, gzip.compress(slowed(gzip.decompress(path.read_bytes())), 6))
             for usage, path in zip(usages(recorded), sorted(recorded.glob("*.pb.gz")))]
    start = int(time.time()) // 3600 * 3600 - 600 - 10 * INTERVALS
    store.mkdir()
    for number, (usage, profile) in zip(range(1, INTERVALS + 1), itertools.cycle(pairs)):
        start_ns = (start + 10 * number - 10) * 10**9
        scale = 10**10 / usage["duration_ns"]
        rows = [{**row, "cpu_ns": int(row["cpu_ns"] * scale), "cost": row["cost"] * scale} for row in usage["rows"]]
        rows += [{**rows[0], "cgroup": f"app{i}.service", "labels": {"unit": f"app{i}.service"},
                  "cpu_ns": 10**9 // (i + 1), "cost": 0.04 / 3600 / (i + 1)} for i in range(QUIET_CGROUPS if rows else 0)]
        name = f"{number:010}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(start + 10 * number))}"
        text = json.dumps({**usage, "rows": rows, "start_ns": start_ns, "duration_ns": 10**10})
        (store / f"{name}.usage.json.gz").write_bytes(gzip.compress(text.encode(), 1))
        # Both gzip and protobuf may be continued, so the times can simply follow.
        (store / f"{name}.pb.gz").write_bytes(profile + gzip.compress(message((9, start_ns), (10, 10**10))))
    report("Distinct profiles in the day", f"{min(len(pairs), INTERVALS)}")


def roll_up(store: Path) -> None:
    """Has an agent make the roll-ups, and takes away what it adds."""
    agent = Agent("--store", store, "--interval", "1h", "--", "sleep", 600).ready()
    eventually(lambda: len(list(store.glob("*-rollups/*.hour.*"))) >= 24, "the hours are rolled up", 600)
    agent.stop()
    for path in sorted(store.glob("*.gz"))[2 * INTERVALS:]:
        path.unlink()
    for path in store.glob("*-rollups/*"):
        if int(path.name.split("-")[2]) >= INTERVALS:
            path.unlink()


def timed(work) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def measure(store: Path) -> None:
    explorer = Explorer(store)
    try:
        last = json.loads(explorer.get("about.json"))["last"]
        until = (last // 3600 + 1) * 3600
        day = {"since": until - 86400, "until": until}
        report("The store, MiB", f"{sum(path.stat().st_size for path in store.glob('*.gz')) / 2**20:.0f}")
        opening = timed(lambda: (explorer.get("about.json"), explorer.get("usage.json", by="unit", step=3600, **day)))
        report("The opening view's answers, just after the start, s", f"{opening:.2f}", "under 1")
        report("A day's first flame graph, as an estimate, s",
               f"{timed(partial(explorer.get, 'flame.html', estimate=1, **day)):.2f}", "under 1")
        report("The exact one that replaces it, s",
               f"{timed(partial(explorer.get, 'flame.html', **day)):.1f}")
        asked = {"Redis": {"where": "unit=redis.service"}, "the compiler": {"where": "unit=build.service"},
                 "everything": {}}
        times = alternate({name: partial(timed, partial(explorer.get, "flame.html", **day, **query))
                           for name, query in asked.items()})
        for name, query in asked.items():
            size = len(explorer.get("flame.html", **day, **query)) / 2**20
            report(f"A day's flame graph of {name} ({size:.1f} MiB), s", f"{times[name]:.2f}", "under 1")
        status = Path(f"/proc/{explorer.process.pid}/status").read_text()
        report("The server's memory, MiB", f"{int(status.split('VmRSS:')[1].split()[0]) / 1024:.0f}")
    finally:
        explorer.close()
    if not os.environ.get("WITHOUT_REPORT"):
        report("ktally report for the same flame graph, s",
               f"{usage_of([KTALLY, 'report', store, '--by', 'comm', '-o', store.parent / 'day.html']).wall:.1f}")


def main() -> None:
    heading("The explorer: a day of one host")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as fast, tempfile.TemporaryDirectory() as name:
        store = Path(os.environ.get("STORE", Path(name) / "store"))
        if not store.exists():
            record(Path(fast))
            write_day(Path(fast) / "recorded", store)
            roll_up(store)
        measure(store)


if __name__ == "__main__":
    main()
