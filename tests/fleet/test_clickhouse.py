"""Agents against real ClickHouse servers."""

import collections
import gzip
import json
import os
import shutil
import subprocess
import threading

from agents import ENVIRONMENT, FIXTURE, KTALLY, ODD_NAMES, STEPS, Cgroup, FleetCase, folded, ktally, told, usages
from servers import PASSWORD, ClickHouse, Mock, eventually, relay, start_cluster


def bill(*words):
    rows = map(json.loads, ktally("cost", "--format", "json", *words).splitlines())
    return {row["cgroup"]: (row["cpu_seconds"], round(row["cost"], 6)) for row in rows}


class Faults:
    """Stands between an agent and the server. A fault strikes once, after the server has rows."""

    def __init__(self, url):
        self.url, self.table, self.strike = url, None, None
        self.struck = threading.Event()

    def answer(self, request):
        reply = relay(request, self.url)
        if not self.table or self.table not in request.path or not reply or reply[0] != 200:
            return reply
        self.table = None
        self.strike()
        self.struck.set()
        return None

    def lose_reply(self, table, strike=lambda: None):
        self.strike, self.table = strike, table


class Shards(FleetCase):
    def test_totals_are_exact_after_faults(self):
        nodes = [self.own(ClickHouse(self.folder / name)) for name in ("one", "two")]
        start_cluster(nodes)
        url, hosts = nodes[0].url, ["alpha", "beta", "gamma"]
        cgroups = {host: self.own(Cgroup()) for host in hosts}
        faults = {host: Faults(url) for host in hosts}
        stores = [self.folder / host for host in hosts]

        def start(host, interval="250ms"):
            mock = self.own(Mock(faults[host].answer))
            return self.agent("--host", host, "--clickhouse", mock.url, "--batch", 2, "-e", "page-faults",
                              "--cpu-hour", 3.6, "--interval", interval, cgroup=cgroups[host], store=self.folder / host)

        agents = {host: start(host) for host in hosts}
        for cgroup, name in zip(cgroups.values(), [*ODD_NAMES, "web.service"]):
            cgroup.start(name, "sh", "-c", f"while :; do {STEPS} touch 200 spin 10; sleep 0.05; done")
        for agent in agents.values():
            agent.until("ktally_sink_sent_intervals_total", 2)

        for node in nodes:
            node.close()
        for agent in agents.values():
            agent.until("ktally_sink_failures_total")
        for node in nodes:
            node.launch()
        for node in nodes:
            node.wait()
            node.sql("SYSTEM STOP MERGES")  # which would hide the repeats
        faults["alpha"].lose_reply("ktally_samples_v1")
        faults["beta"].lose_reply("ktally_usage_v1", agents["beta"].kill)
        faults["gamma"].lose_reply("ktally_samples_v1", agents["gamma"].kill)
        for fault in faults.values():
            self.assertTrue(fault.struck.wait(60))
        agents["alpha"].stop()
        for agent in [start(host, "1h") for host in hosts]:
            eventually(lambda: not agent.total("ktally_sink_waiting_intervals"), "the queue drains")
            agent.kill()

        for table in ("ktally_samples_v1", "ktally_usage_v1"):
            self.assertGreater(int(nodes[0].sql(f"SELECT count() FROM {table}")),
                               int(nodes[0].sql(f"SELECT count() FROM {table} FINAL")), "no repeats")
            for node in nodes:
                self.assertNotEqual(node.sql(f"SELECT count() FROM ktally_shard.{table}"), "0")
        for value in ("samples", "cpu-clock", "page-faults"):
            words = ("--by", "host,cgroup,comm", "--value", value)
            self.assertEqual(folded("--clickhouse", url, *words), folded(*stores, *words))
        self.assertEqual({stack.split(";")[0] for stack in folded("--clickhouse", url, "--by", "host")}, set(hosts))

        expected = collections.defaultdict(lambda: [0, 0])
        for usage in (usage for store in stores for usage in usages(store)):
            for row in usage["rows"]:
                sums = expected[usage["host"], row["cgroup"]]
                sums[0] += row["cpu_ns"]
                sums[1] += row["counts"].get("page-faults", [0])[0]
        rows = nodes[1].sql("SELECT host, cgroup, sum(cpu_ns), sum(counts[indexOf(events, 'page-faults')]) "
                            "FROM ktally_usage_v1 FINAL GROUP BY host, cgroup FORMAT JSONCompact")
        self.assertEqual({(host, name): [int(cpu), int(count)] for host, name, cpu, count in json.loads(rows)["data"]},
                         expected)
        self.assertEqual(bill("--clickhouse", url, "--since", "30d"),
                         {name: row for store in stores for name, row in bill("--store", store).items()})
        for host, name in zip(hosts, ODD_NAMES.values()):
            where = ("--where", f"cgroup={cgroups[host].name}/{name}")
            self.assertTrue(folded("--clickhouse", url, *where))
            self.assertEqual(folded("--clickhouse", url, *where), folded(*stores, *where))
            self.assertEqual(list(bill("--clickhouse", url, *where)), [where[1].split("=", 1)[1]])


class Single(FleetCase):
    def setUp(self):
        super().setUp()
        self.server = self.own(ClickHouse(self.folder / "server"))
        self.server.launch()
        self.server.wait()
        self.url = self.server.url
        shutil.copytree(FIXTURE / "store", self.store)
        self.intervals = len(usages(self.store))

    def deliver(self, url, *words):
        """Sends the fixture's intervals, whatever their age."""
        return self.agent("--clickhouse", url, "--max-age", "36500d", "--interval", "1h", *words)

    def test_queries_match_the_store(self):
        self.assertIn("no ktally tables", ktally("report", "--clickhouse", self.url, status=1))
        self.deliver(self.url).until("ktally_sink_sent_intervals_total", self.intervals)
        reader = {"KTALLY_CLICKHOUSE_AUTH": f"reader:{PASSWORD}"}
        for words in (
            "-o - --by host,region,unit,cgroup,comm",
            "-o - --where region=eu --value page-faults",
            "-o - --where host=a --where host=b --where unit=web.service",
            "-o - --where cgroup=shop",
            "-o - --where cgroup=shop/we",
            "-o - --where cgroup=/",
            "-o - --by pod",
            "-o - --since 2026-01-01T00:00:15Z",
            "-o - --until 2026-01-01T00:00:05Z",
            "-o - --until 2026-01-01T00:00:15Z",
            "-o - --focus parse --ignore _.k.",
            "--format json --ratio page-faults/cpu-clock --cpu-hour 2",
            "--format json --where host=a --base-where host=b",
        ):
            with self.subTest(words):
                self.assertEqual(ktally("report", "--clickhouse", self.url, *words.split(), env=reader),
                                 ktally("report", self.store, *words.split()))
        for words in ("", "--where region=eu", "--depth 1", "--since 2026-01-01T00:00:10Z",
                      "--until 2026-01-01T00:00:10Z"):
            with self.subTest(words):
                self.assertEqual(bill("--clickhouse", self.url, *words.split()),
                                 bill("--store", self.store, *words.split()))

        for words in ("--by host", "--by unit", "--by region --cpu-hour 2", "--by pod --where host=b", ""):
            with self.subTest(words):
                self.assertEqual(*(subprocess.check_output([KTALLY, "cost", *source, *words.split()], text=True,
                                                           stderr=subprocess.STDOUT, env=ENVIRONMENT)
                                   for source in (("--clickhouse", self.url), ("--store", self.store))))

        total = sum(folded(self.store).values())
        self.server.sql("TRUNCATE TABLE ktally_stacks_v1")
        self.assertEqual(folded("--clickhouse", self.url, "--where", "host=a", "--where", "host=b", "--by", "region"),
                         {"eu;[lost]": total - 7, "us;[lost]": 7})

    def test_version_1_stays_readable_and_writable(self):
        for statement in (FIXTURE / "clickhouse_v1.sql").read_text().split(";\n")[:-1]:
            self.server.sql(statement)
        expected = (FIXTURE / "expected.folded").read_text()
        words = ("-o", "-", "--by", "host,cgroup,comm")
        self.assertEqual(ktally("report", "--clickhouse", self.url, *words), expected)
        self.assertEqual(ktally("report", self.store, *words), expected)
        for source in (("--clickhouse", self.url), ("--store", self.store)):
            self.assertEqual(bill(*source)["shop/web.service"], (3.5, 0.35))
        self.deliver(self.url).until("ktally_sink_sent_intervals_total", self.intervals)
        self.assertEqual(ktally("report", "--clickhouse", self.url, *words), expected)

    def test_data_waits_for_the_right_password(self):
        secret = self.folder / "secret"
        secret.write_text("agent:wrong-donkey\n")
        agent = self.deliver(self.url, "--clickhouse-auth-file", secret)
        agent.until("ktally_sink_failures_total")
        self.assertEqual(agent.total("ktally_sink_waiting_intervals"), self.intervals)
        (self.folder / "new").write_bytes(f"\ufeffagent:{PASSWORD}\r\n".encode())
        (self.folder / "new").rename(secret)
        agent.until("ktally_sink_sent_intervals_total", self.intervals)
        self.assertNotRegex(agent.log + str(agent.metrics()), f"donkey|{PASSWORD}")

    def test_refused_and_damaged_intervals_block_nothing(self):
        def answer(request):
            if "usage" in request.path and b"\x02us" in gzip.decompress(request.body):
                return 400, b"never", {}
            return relay(request, self.url)

        first, second, _ = sorted(self.store.glob("*.pb.gz"))
        first.write_bytes(first.read_bytes()[:50])
        agent = self.deliver(self.own(Mock(answer)).url)
        agent.until("ktally_sink_sent_intervals_total")
        self.assertEqual(agent.total("ktally_sink_refused_intervals_total"), 2)
        self.assertEqual(sorted(path.name for path in self.store.glob("refused-clickhouse/*.pb.gz")),
                         [first.name, second.name])
        self.assertIn(first.name, agent.log)
        self.assertEqual(bill("--clickhouse", self.url), bill("--store", self.store, "--where", "host=a"))

    def test_usage_goes_after_its_profile_has_expired(self):
        words = ("--max-age", "1s", "--keep-usage", "36500d", "--clickhouse")
        agent = self.agent(*words, self.own(Mock(lambda _: (503, b"", {}))).url)
        agent.until("ktally_sink_expired_intervals_total", self.intervals)
        agent.stop()
        self.agent(*words, self.url).until("ktally_sink_sent_intervals_total", self.intervals)
        self.assertEqual(bill("--clickhouse", self.url, "--until", "2026-01-02"), bill("--store", FIXTURE / "store"))

    def test_stored_labels_and_unbilled_memory_reach_every_bill(self):
        # A tenant that owns its cgroup names one inside it after a unit.
        os.chown(self.cgroup.child("tenant"), 65534, 65534)
        for host, prices in (("cpu", ()), ("memory", ("--gib-hour", 1))):
            agent = self.agent("--clickhouse", self.url, "--host", host, "--cpu-hour", 1, *prices, store=self.folder / host)
            self.cgroup.work("tenant/nginx.service")
            self.cgroup.work("web.service")
            agent.stop()
            lacking = bool(prices) and not (self.cgroup.folder / "memory.current").exists()
            self.assertEqual("memory is not in this bill" in agent.log, lacking)
            for source in (("--store", self.folder / host), ("--clickhouse", self.url, "--where", f"host={host}")):
                self.assertEqual("memory is not in this bill" in told("cost", *source), lacking)
                for words in (("--by", "unit"), ()):
                    rows = map(json.loads, ktally("cost", *source, *words, "--format", "json").splitlines())
                    self.assertEqual({row["unit"] for row in rows} - {None, "[none]"}, {"web.service"})
        self.assertEqual({stack.split(";")[0] for stack in folded("--clickhouse", self.url, "--by", "unit")},
                         {"web.service", "[none]"})

    def test_data_waits_for_the_right_port(self):
        tls = self.own(Mock(lambda _: (400, b"Client sent an HTTP request to an HTTPS server.", {})))
        for url, cure in ((f"http://127.0.0.1:{self.server.tcp}", "8123"), (tls.url, "https://")):
            self.assertIn(cure, ktally("cost", "--clickhouse", url, status=1))
            agent = self.deliver(url)
            agent.until("ktally_sink_failures_total")
            self.assertEqual(agent.total("ktally_sink_waiting_intervals"), self.intervals)
            agent.kill()

    def test_another_kind_of_server_is_noticed(self):
        for page in (b"", b"<html>Welcome</html>"):
            url = self.own(Mock(lambda _, page=page: (200, page, {}))).url
            agent = self.deliver(url, "--pyroscope", url)
            eventually(lambda: all(f"does not answer as {name} does" in agent.log for name in ("ClickHouse", "Pyroscope")),
                       "both sinks notice")
            self.assertEqual(agent.total("ktally_sink_sent_intervals_total"), 0)
            agent.kill()
        self.assertIn("cannot read the server's answer", ktally("report", "--clickhouse", url, status=1))
