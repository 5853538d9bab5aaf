"""IPC and miss rates of past usage, from a made-up store in which every ratio is known."""

import gzip
import json
import re
import shutil
import tempfile
import time
import unittest
from pathlib import Path

from agents import agent_on_old_store, filled_clickhouse, ktally, told
from explorer_store import START, Explorer, profile_of
from servers import eventually

SECOND = 10**9


def counts(share=1.0, **events):
    """As a usage file has them: raw, for events that held a counter for this share of a second."""
    return {name.replace("_", "-"): [round(count * share), SECOND, round(share * SECOND)]
            for name, count in events.items()}


# Each cgroup has one CPU second in each interval. Summed raw, web's IPC would be near 2, and the
# IPC of batch, whose instructions were twice counted without its cycles, would be 4.
INTERVALS = [
    {"shop/web": counts(cycles=1000, instructions=2000), "batch": counts(instructions=1500),
     "shop/db": counts(cycles=4000, instructions=1000, branches=200, branch_misses=10)},
    {"shop/web": counts(0.01, cycles=3000, instructions=1000), "batch": counts(instructions=1500),
     "shop/db": counts(cycles=4000, instructions=1000, branches=200, branch_misses=30)},
    {"shop/web": counts(0, cycles=0, instructions=0), "batch": counts(cycles=1000, instructions=1000),
     "shop/db": {}, "quiet": {}},
]
END = START + 10 * len(INTERVALS)


def write_store(store):
    store.mkdir()
    for index, cgroups in enumerate(INTERVALS):
        start = START + 10 * index
        rows = [{"cgroup": name, "is_cgroup": True, "labels": {}, "cpu_ns": SECOND, "gib_hours": 0, "cost": 1, "counts": own}
                for name, own in cgroups.items()]
        rows.append({**rows[0], "cgroup": "[idle]", "is_cgroup": False, "counts": counts(cycles=10**6, instructions=1)})
        rows[0]["uncounted"] = {"cost": 0.25, "unknown_seconds": 0.5}
        usage = {"version": 2, "host": "alpha", "labels": {}, "start_ns": start * SECOND, "duration_ns": 10 * SECOND,
                 "currency": "", "has_memory": False, "memory_priced": False, "rows": rows,
                 "events": ["cycles", "instructions", "branches", "branch-misses"]}
        samples = [("main;work", {"host": "alpha", "cgroup": name, "comm": "app"}, [100, SECOND, 0, 0, 0, 0, 0, 0])
                   for name in cgroups]
        name = f"{index + 1:010}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(start + 10))}"
        (store / f"{name}.usage.json.gz").write_bytes(gzip.compress(json.dumps(usage).encode()))
        (store / f"{name}.pb.gz").write_bytes(gzip.compress(profile_of(start * SECOND, samples)))
    return store


class Bills:
    """What every source must give. `self.source` holds its options."""

    def bill(self, *words):
        text = ktally("cost", *self.source, "--until", f"@{END}", "--format", "json", *words)
        return [json.loads(line) for line in text.splitlines()]

    def ratios(self, key, *words):
        return {row[key]: [row[field] and round(row[field], 3) for field in ("ipc", "branch_miss_pct", "counted_pct")]
                for row in self.bill(*words)}

    def test_each_interval_is_scaled_alone_and_needs_both_events(self):
        self.assertEqual(self.ratios("cgroup"), {
            "shop/web": [0.75, None, 33.667], "shop/db": [0.25, 10, 66.667], "batch": [1, None, 33.333],
            "quiet": [None] * 3, "[idle]": [None] * 3})

    def test_rows_add_their_counts_but_not_those_of_idle_cpus(self):
        self.assertEqual(self.ratios("cgroup", "--depth", 1)["shop"], [round(5000 / 12000, 3), 10, 33.333])
        self.assertEqual(self.ratios("host", "--by", "host"), {"alpha": [round(6000 / 13000, 3), 10, 20]})

    def test_what_is_estimated_or_lacking_in_the_cost_is_told(self):
        words = ("cost", *self.source, "--until", f"@{END}")
        self.assertRegex(told(*words), r"0\.75 of the cost is an estimate.*\n.*lacks priced events for 1\.5 CPU seconds")
        self.assertNotIn("priced event", told(*words, "--where", "cgroup=batch"))

    def test_only_ratios_that_were_counted_have_a_column(self):
        self.assertNotIn("cache_miss_pct", self.bill()[0])
        self.assertFalse({"ipc", "counted_pct"} & set(self.bill("--where", "cgroup=quiet")[0]))
        table = ktally("cost", *self.source, "--until", f"@{END}")
        self.assertRegex(table, r"ipc +branch_miss_pct +COUNTED +CGROUP\n")
        self.assertRegex(table, r" 0\.46 +10\.00 +20\.0% +\[total\]\n")


class Intervals(Bills):
    """The same, where single intervals can still be told apart."""

    def test_each_step_has_its_own_ratio(self):
        steps = self.bill("--where", "cgroup=shop/web", "-I", "10s")
        self.assertEqual([row["ipc"] and round(row["ipc"], 3) for row in steps], [2, 0.333, None])

    def test_the_explorers_flame_graph_has_the_chosen_cgroups_counts(self):
        explorer = Explorer(*(word for word in self.source if word != "--store"))
        self.addCleanup(explorer.close)

        def counted(**query):
            page = explorer.get("flame.html", until=END, **query).decode()
            about, _ = json.JSONDecoder().raw_decode(page, re.search('{"about":', page).end())
            return {ratio["name"]: {path: sums[1:3] for path, *sums in ratio["rows"]} for ratio in about["counted"]}

        self.assertEqual(counted(where="cgroup=shop")["ipc"], {"shop/web": [3000, 4000], "shop/db": [2000, 8000]})
        self.assertEqual(counted(where="cgroup=batch"), {"ipc": {"batch": [1000, 1000]}})
        self.assertEqual(counted(where="comm=app"), {})


class Fleet(Intervals, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.source = ["--clickhouse", filled_clickhouse(cls, write_store, len(INTERVALS))]


class Store(Intervals, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.source = ["--store", write_store(cls.folder / "store")]

    def test_a_picture_gives_them_to_cgroups_and_never_to_functions(self):
        def picture(*words):
            ktally("report", self.source[1], *words, "-o", self.folder / "graph.svg")
            return (self.folder / "graph.svg").read_text()

        boxes = dict(re.findall(r"<title>(\S+) \([^%]*%(.*?)\)</title>", picture("--by", "cgroup")))
        self.assertEqual(boxes, {
            "all": ", ipc 0.462, branch_miss_pct 10 from 20% of the CPU time", "quiet": "", "main": "", "work": "",
            "shop/web": ", ipc 0.75 from 34% of the CPU time", "batch": ", ipc 1 from 33% of the CPU time",
            "shop/db": ", ipc 0.25, branch_miss_pct 10 from 67% of the CPU time"})
        self.assertIn(", ipc 2;", picture("--where", "cgroup=shop/web", "--until", f"@{START + 10}"))
        for words in (("--focus", "work"), ("--where", "comm=app"), ("--diff", self.source[1])):
            self.assertNotIn("ipc", picture(*words))


class RollUps(Bills, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        agent = agent_on_old_store(write_store(folder / "store"), "--interval", "100ms")
        cls.addClassCleanup(agent.close)
        agent.ready()
        eventually(lambda: list(folder.glob("store/*rollups/*.jsonl.gz")), "a roll-up")
        agent.stop()
        shutil.copytree(folder / "store/0000000000-rollups", folder / "old/0000000000-rollups")
        cls.source = ["--store", folder / "old"]
