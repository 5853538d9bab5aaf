"""The explorer on a day of one host: 8,640 intervals of 10 s, with 20 cgroups, two of them sampled.

A real agent records a compile loop and a loaded Redis, sampling so fast that each of its short
intervals gets the samples of a usual one. Those profiles are then dealt out over the day, in turn.
RECORD_SECONDS is 30; at 170 none repeats. STORE names a folder that keeps the store between runs.
Times are taken in Chromium, and include its drawing.
"""

import contextlib
import gzip
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import KTALLY, ROOT, alternate, heading, report, usage_of

sys.path.append(str(ROOT / "tests/browser"))
from agents import Agent, Cgroup, usages
from browsers import start_browser
from explorer_store import Explorer, message
from pprof import fields, numbers, one
from servers import eventually

INTERVALS, QUIET_CGROUPS, SPEED_UP = 8640, 18, 500
SECONDS = float(os.environ.get("RECORD_SECONDS", "30"))
COMPILE = f"cd {ROOT}; while :; do for f in src/*/*.c; do gcc -O2 -D_GNU_SOURCE -Isrc -c -o /dev/null $f; done; done"
REDIS = """redis-server --port 0 --unixsocket {0}/redis --save '' --dir {0} &
    while :; do redis-benchmark -s {0}/redis -c 8 -r 100000 -n 20000 -q; done"""


def record(folder: Path) -> None:
    cgroup = Cgroup()
    try:
        agent = Agent("-G", cgroup.name, "--store", folder / "recorded", "--interval", f"{10000 // SPEED_UP}ms",
                      "-F", 19 * SPEED_UP, "--max-overhead", 100, "--max-memory", "1G", "--cpu-hour", 0.04).ready()
        for unit, script in (("build.service", COMPILE), ("redis.service", REDIS.format(folder))):
            cgroup.start(unit, "sh", "-c", script, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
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
        start_ns = (start + 10 * number - 10) * 10**9 + 10**6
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


def open_in_browser(browser, address: str) -> float:
    """Seconds from asking for the address until the bill, and the graph if it has one, are drawn."""
    browser.get("about:blank")
    browser.get(address)
    return browser.execute_async_script("""const done = arguments[0];
        const isDrawn = () => document.querySelector("#bill tr") && (!/row=|all=/.test(location.hash) ||
            document.querySelector("iframe")?.contentDocument?.querySelector("#hottest tr"));
        const check = () => requestAnimationFrame(() => isDrawn() ? done(performance.now() / 1000) : check());
        check();""")


def measure_fresh(browser, store: Path, view: str) -> float:
    with contextlib.closing(Explorer(store)) as explorer:
        return open_in_browser(browser, explorer.printed + view)


def measure(browser, store: Path) -> None:
    report("The store, MiB", f"{sum(len(path.read_bytes()) for path in store.rglob('*.gz')) / 2**20:.0f}")
    fresh = {"A new server: the opening view, s": "", "A new server: with the estimated flame graph, s": "#all=1"}
    for title, figure in alternate({title: partial(measure_fresh, browser, store, view)
                                    for title, view in fresh.items()}).items():
        report(title, f"{figure:.2f}", "under 1")
    with contextlib.closing(Explorer(store)) as explorer:
        start = time.monotonic()
        explorer.get("flame.html")
        report("A new server: reading all for the exact one, s", f"{time.monotonic() - start:.1f}")
        views = {"Afterwards: with the exact flame graph of Redis, s": "#by=unit&row=redis.service",
                 "Afterwards: with that of everything, s": "#all=1"}
        for title, figure in alternate({title: partial(open_in_browser, browser, explorer.printed + view)
                                        for title, view in views.items()}).items():
            report(title, f"{figure:.2f}", "under 1")
        status = Path(f"/proc/{explorer.process.pid}/status").read_text()
        report("The server's memory, MiB", f"{int(status.split('VmRSS:')[1].split()[0]) / 1024:.0f}")
    words = [KTALLY, "report", store, "--by", "comm", "-o", store.parent / "day.html"]
    report("ktally report, for the same flame graph, s", f"{usage_of(words, stderr=subprocess.DEVNULL).wall:.1f}")


def main() -> None:
    heading("The explorer: a day of one host")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as fast, tempfile.TemporaryDirectory() as name:
        store = Path(os.environ.get("STORE", Path(name) / "store"))
        if not store.exists():
            record(Path(fast))
            write_day(Path(fast) / "recorded", store)
            roll_up(store)
        with start_browser() as browser:
            measure(browser, store)


if __name__ == "__main__":
    main()
