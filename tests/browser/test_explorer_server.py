"""What `ktally serve` answers, to whom, and within which bounds."""

import csv
import gzip
import json
import os
import re
import shutil
import socket
import tempfile
import unittest
from pathlib import Path

from agents import STEPS, FleetCase, filled_clickhouse, folded, ktally
from explorer_store import END, HALF, ODD, START, Explorer, write_long_store, write_store
from servers import eventually


def table(text):
    return list(csv.DictReader((text if isinstance(text, str) else text.decode()).splitlines()))


def sums(explorer, **query):
    """Each row's cost, CPU seconds and GiB-hours."""
    rows = json.loads(explorer.get("usage.json", **query))["rows"]
    return {row["name"]: [round(sum(step[i] for step in row["steps"]), 6) for i in (1, 2, 3)] for row in rows}


def functions(explorer, field, **query):
    return {row["function"]: float(row[field]) for row in table(explorer.get("functions.csv", split="none", **query))}


class Answers:
    """What a store and ClickHouse must both give. `self.explorer` shows the made-up store."""

    def test_usage_is_summed_by_any_label_and_step(self):
        whole = {"since": START, "until": END}
        self.assertEqual(sums(self.explorer, by="namespace", step=30, **whole), {
            "shop": [1.872, 180, 0.2], ODD: [0.216, 18, 0.1], "[none]": [0.126, 9, 0.1], "[idle]": [0.18, 36, 0]})
        self.assertEqual(sums(self.explorer, by="version", where="unit=web.service", **whole),
                         {"v1": [0.558, 54, 0.05], "v2": [0.918, 90, 0.05]})
        steps = table(self.explorer.get("usage.csv", by="unit", where="unit=web.service", step=120, **whole))
        self.assertEqual([(row["start"], float(row["cpu_seconds"]), row["currency"]) for row in steps],
                         [(f"2026-01-01T00:0{minute}:00Z", seconds, "EUR")
                          for minute, seconds in ((0, 36), (2, 48), (4, 60))])

    def test_functions_are_priced_by_their_cpu_time_alone(self):
        costs = functions(self.explorer, "total_cost", since=START, until=HALF, where="unit=web.service")
        for name, cost in {"main": 0.54, "render": 0.18, "parse": 0.36}.items():
            self.assertAlmostEqual(costs[name], cost)

    def test_held_memory_is_priced_by_the_gib_hour(self):
        costs = functions(self.explorer, "self_memory_cost", since=START, until=END, where="unit=web.service")
        self.assertAlmostEqual(costs["render"], 0.5 * 0.1 * 0.36)

    def test_a_row_is_chosen_by_its_text_or_by_the_lack_of_a_label(self):
        for value, seconds, function in ((ODD, 18, ODD.replace(";", ",")), ("", 9, "crunch")):
            query = {"since": START, "until": END, "where": f"namespace={value}"}
            self.assertEqual(sums(self.explorer, by="host", **query)["alpha"][1], seconds)
            self.assertEqual(functions(self.explorer, "self", **query)[function], 100 * seconds)
        self.assertNotIn(b"<img", self.explorer.get("flame.html", split="namespace", until=END))

    def test_labels_are_found_in_the_data(self):
        about = json.loads(self.explorer.get("about.json"))
        self.assertEqual(about["first"], START + 10)
        self.assertLessEqual({"cgroup", "host", "version"}, set(about["usage_keys"]))
        self.assertLessEqual({"cgroup", "comm"}, set(about["sample_keys"]))
        self.assertNotIn("comm", about["usage_keys"])


class Store(Answers, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.store = write_store(cls.folder / "store")
        cls.explorer = Explorer(cls.store, "--allow-host", "ktally.example.org")
        cls.addClassCleanup(cls.explorer.close)

    def serve(self, *words):
        explorer = Explorer(*words)
        self.addCleanup(explorer.close)
        return explorer

    def copy(self):
        return Path(shutil.copytree(self.store, self.folder / self.id()))

    def test_functions_and_comparisons_are_those_of_report(self):
        cases = [
            ({"since": START + 15, "until": HALF + 20, "split": ["wait", "cgroup"]},
             ["--since", f"@{START + 15}", "--until", f"@{HALF + 20}", "--by", "wait,cgroup"]),
            ({"where": "version=v2", "base_where": "version=v1"},
             ["--where", "version=v2", "--base-where", "version=v1", "--by", "comm"]),
        ]
        for query, words in cases:
            expected = table(ktally("report", self.store, "--format", "csv", "--cpu-hour", 36, *words))
            explorer = self.serve(self.store, "--cpu-hour", 36)
            self.assertEqual(table(explorer.get("functions.csv", **query)), expected)

    def test_the_pprof_file_keeps_all_that_report_would(self):
        ktally("report", self.store, "--where", "namespace=shop", "-o", self.folder / "expected.pb.gz")
        self.assertEqual(gzip.decompress(self.explorer.get("profile.pb.gz", where="namespace=shop")),
                         gzip.decompress((self.folder / "expected.pb.gz").read_bytes()))

    def test_data_needs_the_token(self):
        token = self.explorer.token
        for path in ("about.json", "usage.json", "usage.csv", "flame.html", "functions.csv", "profile.pb.gz",
                     "progress.json", "unknown"):
            for wrong in ("", "Bearer ", f"Bearer {token[:-1]}", f"Bearer {token}0", f"Bearer {'0' * len(token)}"):
                self.assertEqual(self.explorer.ask(path, {"Authorization": wrong})[0], 401, (path, wrong))
        self.assertEqual(self.explorer.ask("about.json", {"Authorization": ""}, token=token)[0], 200)
        self.assertNotEqual(self.serve(self.store).token, token)

    def test_a_token_from_a_file_is_used_and_not_printed(self):
        (self.folder / "token").write_text("\ufeff0123456789abcdef\r\n")
        explorer = self.serve(self.store, "--token-file", self.folder / "token")
        self.assertEqual(explorer.token, "")
        self.assertEqual(explorer.ask("about.json", {"Authorization": "Bearer 0123456789abcdef"})[0], 200)
        (self.folder / "token").write_text("short")
        self.assertIn("16 to 128", ktally("serve", self.store, "--token-file", self.folder / "token", status=1))

    def test_only_its_own_host_names_are_answered(self):
        for host, status in {"localhost:8000": 200, "[::1]:1": 200, "127.0.0.1": 200, "KTALLY.example.org:443": 200,
                             "example.org": 403, "localhost.example.org": 403, "127.0.0.1.example.org:80": 403,
                             "localhost:80@example.org": 403, "192.0.2.1": 403, "[::1": 403, "": 403}.items():
            for path in ("", "about.json"):
                self.assertEqual(self.explorer.ask(path, {"Host": host})[0], status, host)

    def test_wrong_requests_are_refused_with_the_cause(self):
        for method in ("POST", "PUT", "DELETE"):
            self.assertEqual(self.explorer.ask("usage.json", method=method)[0], 405)
        for query, cause in [({"since": "soon"}, "since"), ({"since": END, "until": START}, "before it ends"),
                             ({"where": "unit"}, "KEY=VALUE"), ({"where": ["a=b"] * 33}, "at most 32"),
                             ({"until": END, "step": 1}, "1000 steps"), ({"by": "comm"}, "comm"),
                             ({"colour": "red"}, "no such parameter"), ({"by": ""}, "needs a value")]:
            status, body, _ = self.explorer.ask("usage.json", **query)
            self.assertEqual(status, 400, query)
            self.assertIn(cause, body.decode())
        self.assertEqual(self.explorer.ask("../store")[0], 404)
        self.assertIn("no interval", ktally("serve", self.folder, status=1))
        self.assertIn("twice", ktally("serve", self.store, f"{self.store}/", status=2))

    def test_stores_add_up_unless_their_currencies_differ(self):
        both = self.serve(self.store, write_store(self.folder / "beta", "beta"))
        self.assertEqual(sums(both, by="unit", since=START, until=END, step=60)["db.service"], [0.792, 72, 0.2])
        self.assertEqual(functions(both, "self")["query"], 7200)
        self.assertEqual(functions(both, "self", where="host=beta")["query"], 3600)
        mixed = self.serve(self.store, write_store(self.folder / "gamma", "gamma", "USD"))
        self.assertIn(b"do not add up", mixed.ask("usage.json")[1])

    def test_a_level_has_its_mean_over_each_hosts_time_and_hosts_add(self):
        brief = write_store(self.folder / "brief", "brief", intervals=4)
        both = self.serve(self.store, brief)

        def mib(**query):
            rows = table(both.get("functions.csv", split="none", value="resident", **query))
            return {row["function"]: float(row["self"]) / 2**20 for row in rows}["render"]

        self.assertAlmostEqual(mib(where="host=alpha"), 512)
        self.assertAlmostEqual(mib(where="host=alpha", since=HALF - 30, until=HALF + 10), 384)
        self.assertAlmostEqual(mib(), 1024)
        (self.folder / "both.pb.gz").write_bytes(both.get("profile.pb.gz"))
        self.assertEqual(folded(self.folder / "both.pb.gz", "--value", "resident")["web;main;render"], 2**30)

    def test_the_page_gets_the_dearest_rows_and_the_sum_of_the_others(self):
        store = self.copy()
        first = min(store.glob("*.usage.json.gz"))
        usage = json.loads(gzip.decompress(first.read_bytes()))
        usage["rows"] = [{**usage["rows"][1], "cgroup": f"job{i}", "cost": i} for i in range(1, 601)]
        first.write_bytes(gzip.compress(json.dumps(usage).encode()))
        explorer = self.serve(store)
        rows = sums(explorer, until=START + 10)
        self.assertEqual((len(rows), rows["job101"][0], rows["[100 more]"][:2]), (501, 101, [5050, 300]))
        self.assertEqual(len(table(explorer.get("usage.csv", until=START + 10))), 600)

    def test_an_estimate_is_close_and_comes_only_while_many_files_are_unread(self):
        explorer = self.serve(write_long_store(self.folder / "long"))
        exact = {"render": 200000, "query": 100000}
        estimate = functions(explorer, "self", estimate=1)
        self.assertNotEqual(estimate["render"], exact["render"])
        for name, samples in exact.items():
            self.assertAlmostEqual(estimate[name] / samples, 1, delta=0.03)
        self.assertEqual(functions(explorer, "self")["render"], exact["render"])
        self.assertEqual(functions(explorer, "self", estimate=1)["render"], exact["render"])

    def test_a_damaged_profile_is_named_and_a_new_one_is_found(self):
        store = self.copy()
        first, *_, last = sorted(store.glob("*.pb.gz"))
        first.write_bytes(first.read_bytes()[:50])
        last.rename(self.folder / "last")
        explorer = self.serve(store)
        self.assertEqual(functions(explorer, "self")["query"], 3400)
        (self.folder / "last").rename(last)
        self.assertEqual(functions(explorer, "self")["query"], 3500)
        self.assertIn(first.name, explorer.ask("flame.html")[2][0])

    def hanging(self, *words):
        """An explorer of a store in which the first usage file never opens."""
        store = self.copy()
        first = min(store.glob("*.usage.json.gz"))
        first.unlink()
        os.mkfifo(first)
        return self.serve(store, *words)

    def test_hanging_up_ends_a_query_and_others_go_on_meanwhile(self):
        explorer = self.hanging()
        with socket.create_connection(("127.0.0.1", explorer.port)) as client:
            client.sendall(f"GET /usage.json?token={explorer.token} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            eventually(explorer.children, "the query runs")
            self.assertEqual(sums(explorer, since=HALF)["shop/db"][1], 18)
        eventually(lambda: not explorer.children(), "the query ends")

    def test_a_query_ends_at_its_timeout(self):
        explorer = self.hanging("--timeout", "100ms")
        status, body, _ = explorer.ask("usage.json")
        self.assertEqual((status, b"--timeout" in body), (503, True))
        eventually(lambda: not explorer.children(), "the query ends")

    def test_a_query_is_held_to_its_memory(self):
        store = self.copy()
        usage = json.loads(gzip.decompress(min(store.glob("*.usage.json.gz")).read_bytes()))
        usage["rows"] *= 30000
        min(store.glob("*.usage.json.gz")).write_bytes(gzip.compress(json.dumps(usage).encode(), 1))
        explorer = self.serve(store, "--max-memory", "64M")
        self.assertIn(b"--max-memory", explorer.ask("usage.json")[1])
        self.assertEqual(sums(explorer, since=HALF)["shop/db"][1], 18)

    def test_it_keeps_no_right_but_to_read(self):
        status = Path(f"/proc/{self.explorer.process.pid}/status").read_text()
        fields = dict(line.split(":\t", 1) for line in status.splitlines())
        self.assertIn(int(fields["CapPrm"], 16), (0, 1 << 2))
        self.assertEqual(fields["NoNewPrivs"], "1")


class Recorded(FleetCase):
    def test_a_real_store_sums_as_report_does_across_a_change_of_events(self):
        for words in (["-e", "page-faults", "--off-cpu"], ["-F", 499]):
            agent = self.agent("--cpu-hour", 3.6, *words)
            assert self.cgroup.start("web.service", STEPS, "touch", 5000, "spin", 200).wait() == 0
            agent.settle()
            agent.stop()
        explorer = self.own(Explorer(self.store, "--cpu-hour", 3.6))

        def rounded(rows):
            return sorted([f"{float(value):.9g}" if re.fullmatch(r"\d+\.\d+(e-\d+)?", value) else value
                           for value in row.values()] for row in rows)

        expected = table(ktally("report", self.store, "--format", "csv", "--by", "unit", "--cpu-hour", 3.6))
        self.assertGreater(len(expected), 3)
        self.assertEqual(rounded(table(explorer.get("functions.csv", split="unit"))), rounded(expected))
        (self.folder / "whole.pb.gz").write_bytes(explorer.get("profile.pb.gz"))
        self.assertEqual(folded(self.folder / "whole.pb.gz"), folded(self.store))


class Fleet(Answers, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.explorer = Explorer("--clickhouse", filled_clickhouse(cls, write_store, 36, "--label", "version=v3"))
        cls.addClassCleanup(cls.explorer.close)
