"""ClickHouse's roll-ups and TTLs, which agents look after."""

import json
import random
import re
import subprocess
import time

from agents import BUILD, FIXTURE, FleetCase, billed, folded, ktally
from intervals import POD, add_interval
from servers import CHDB, PASSWORD, ClickHouse, eventually, start_cluster

DAY = 86400
MIDNIGHT = (int(time.time()) // DAY - 2) * DAY
# Intervals end at these seconds, give or take a nanosecond, so that they lie at periods' edges.
ENDS = [MIDNIGHT + seconds for seconds in (-700, -600, 0, 10, 120, 3600, 3700)]
LABELS = [{"cgroup": "web", "comm": "nginx", **POD},
          *({"cgroup": "db", "comm": "it's", "unit": "db.service", **more}
            for more in ({}, {"wait": "lock"}, {"wait": "queued", "behind": "web"}, {"wait": "queued", "behind": "db"}))]
WHOLE = "SELECT id, seconds FROM ktally_rollups_v1 GROUP BY id, seconds HAVING max(row_count) = count()"


def moment(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


class RollupCase(FleetCase):
    def record(self, host, region, ends=ENDS):
        chance = random.Random(host)
        for end in ends:
            rows = [(labels, f"main;f{chance.randrange(3)};g{chance.randrange(3)}", chance.randrange(1, 99))
                    for labels in LABELS for _ in range(3)]
            add_interval(self.folder / host, rows, end * 10**9 + chance.choice((-1, 0, 1)), host, {"region": region},
                         lost=chance.randrange(3))
        return self.folder / host

    def deliver(self, store, *words):
        agent = self.agent("--clickhouse", self.server.url, "--max-age", "36500d", "--interval", "1h", *words, store=store)
        agent.until("ktally_sink_sent_intervals_total")
        eventually(lambda: not agent.total("ktally_sink_waiting_intervals"), "the queue drains")
        return agent

    def roll_up(self, store, days):
        """Delivers, and waits until this many roll-ups of days have been made in all."""
        agent = self.deliver(store)

        def done():
            self.assertNotIn("cannot", agent.log)
            return self.server.sql("EXISTS ktally_rollups_v1") == "1" and \
                int(self.server.sql(f"SELECT count() FROM ({WHOLE}) WHERE seconds = {DAY}")) >= days

        try:
            eventually(done, "the days are rolled up", 180)
        except TimeoutError:
            self.fail(self.server.sql(WHOLE) + self.server.sql("SELECT elapsed, query FROM system.processes"))
        agent.kill()

    def check(self, stores, *queries):
        for words in queries:
            with self.subTest(words):
                self.assertEqual(ktally("report", "--clickhouse", self.server.url, *words.split(),
                                        env={"KTALLY_CLICKHOUSE_AUTH": f"reader:{PASSWORD}"}),
                                 ktally("report", *stores, *words.split()))


class Single(RollupCase):
    def setUp(self):
        super().setUp()
        self.server = self.own(ClickHouse(self.folder / "server"))
        self.server.launch()
        self.server.wait()

    def test_roll_ups_change_no_answer(self):
        # The tables are those of the last release, which had no roll-ups.
        for statement in (FIXTURE / "clickhouse_v1.sql").read_text().split(";\n")[:-1]:
            if "CREATE TABLE" in statement:
                self.server.sql(statement)
        stores = [self.record("a", "eu")]
        self.roll_up(stores[0], 2)
        # Another host comes late, and the first sends everything again.
        stores.append(self.record("b", "us", ENDS[3:5]))
        self.deliver(stores[1]).kill()
        self.check(stores, "-o -", "--format json")
        (stores[0] / "clickhouse.progress").unlink()
        self.roll_up(stores[0], 3)
        self.check(stores, "--format json", "--format json --where region=us", "-o - --value cpu-clock",
                   *(f"-o - --by {keys}" for keys in ("wait,behind", "region,namespace,workload,container_name", "unit",
                                                      "host", "pod_name", "cgroup")),
                   *(f"-o - --where {label}" for label in ("wait=queued", "unit=db.service", f"unit={POD['unit']}",
                                                           f"container={POD['container']}", "cgroup=db")))
        for since, until in ((-601, 120), (-600, 119), (-1, 3600), (0, 3601), (119, DAY), (-DAY, 0)):
            words = ("--since", moment(MIDNIGHT + since), "--until", moment(MIDNIGHT + until))
            with self.subTest(words):
                self.assertEqual(folded("--clickhouse", self.server.url, *words), folded(*stores, *words))

    def test_only_whole_roll_ups_are_read(self):
        store = self.record("a", "eu")
        self.roll_up(store, 2)
        expected = folded(store)
        # Roll-ups with twice the samples show which table a query reads.
        self.server.sql("CREATE TABLE made ENGINE = Memory AS SELECT * FROM ktally_rollups_v1")
        columns = self.server.sql("SELECT name FROM system.columns WHERE table = 'made'").split()
        doubled = ", ".join("arrayMap(n -> 2 * n, samples)" if name == "samples" else name for name in columns)
        for rows, factor in (("1", 2), ("comm != 'nginx'", 1), ("row_count = 0", 1)):
            self.server.sql("TRUNCATE TABLE ktally_rollups_v1")
            self.server.sql(f"INSERT INTO ktally_rollups_v1 ({', '.join(columns)}) SELECT {doubled} FROM made WHERE {rows}")
            self.assertEqual(folded("--clickhouse", self.server.url), {stack: factor * n for stack, n in expected.items()})

    def test_a_level_is_a_mean_over_time_and_a_sum_over_hosts(self):
        for host, end, seconds, rows in (("a", 10, 10, {"main;kept": 8, "main;freed": 4}), ("a", 40, 30, {"main;kept": 16}),
                                         ("b", 700, 10, {"main;kept": 100})):
            add_interval(self.folder / host, [({"comm": "app", "memory": "anon"}, *row) for row in rows.items()],
                         (MIDNIGHT + end) * 10**9, host, level=True, seconds=seconds)
        self.roll_up(self.folder / "a", 1)
        self.deliver(self.folder / "b").kill()
        for words, kept in (((), 114000), (("--where", "host=a"), 14000)):
            self.assertEqual(folded("--clickhouse", self.server.url, "--value", "resident", "--by", "memory", *words),
                             {"anon;main;kept": kept, "anon;main;freed": 1000})
        self.check([self.folder / "a", self.folder / "b"], "-o - --value resident", "-o - --value samples")

    def test_time_without_an_agent_is_not_priced(self):
        for end in (119, 50039):
            add_interval(self.folder / "a", [({"comm": "app", "memory": "anon"}, "main;kept", 8)],
                         (MIDNIGHT + end) * 10**9, "a", level=True, seconds=100)
        self.roll_up(self.folder / "a", 1)
        priced = ("--value", "resident", "--gib-hour", str(3600 * 2**30), "--format", "json")

        def byte_seconds(*source):
            rows = map(json.loads, ktally("report", *source, *priced).splitlines())
            return next(row["self_memory_cost"] for row in rows if row["function"] == "kept")

        self.assertAlmostEqual(byte_seconds(self.folder / "a"), 8000 * 200)
        self.assertAlmostEqual(byte_seconds("--clickhouse", self.server.url, "--where", "host=a"), 8000 * 200)
        # The roll-up's slot ends a second after the first interval.
        self.assertAlmostEqual(byte_seconds("--clickhouse", self.server.url), 8000 * 201)

    def test_a_real_agents_level_does_not_grow_with_the_period(self):
        agent = self.agent("--memory", "--clickhouse", self.server.url, "--batch", 1, "--interval", "250ms")
        hoard = self.cgroup.start("app", BUILD / "workloads/hoard", "map", 100, "churn", 100, "pause",
                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        hoard.stdout.readline()
        agent.settle()
        since = int(time.time()) + 1
        eventually(lambda: time.time() > since, "the period begins")
        agent.until("ktally_sink_sent_intervals_total", agent.total("ktally_intervals_total") + 3)
        agent.kill()
        stacks = folded("--clickhouse", self.server.url, "--value", "resident", "--by", "memory", "--since", moment(since))
        self.assertAlmostEqual(sum(n for stack, n in stacks.items() if re.match("anon;.*;main;map;", stack)) / 2**20, 100, delta=15)
        self.assertLess(sum(n for stack, n in stacks.items() if ";churn;" in stack) / 2**20, 2)

    def test_profiles_and_bills_expire_apart(self):
        now = int(time.time())
        store = self.record("a", "eu", [now - days * DAY for days in (40, 10, 1)])
        agent = self.deliver(store, "--clickhouse-profile-ttl", "7", "--clickhouse-usage-ttl", "30d")
        if not CHDB:
            eventually(lambda: "too old to have TTLs" in agent.log, "the agent says so")
            self.assertEqual(billed("--clickhouse", self.server.url), 3)
            return

        def expiring():
            return self.server.sql("SELECT count() FROM system.tables WHERE name LIKE 'ktally%' AND engine_full LIKE '% TTL %'")

        def days(table):
            return self.server.sql(f"SELECT uniqExact(day) FROM ktally_{table}_v1")

        eventually(lambda: [expiring(), *map(days, ("usage", "samples", "stacks", "frames"))] == list("52111"), "rows expire")
        agent.kill()
        self.assertEqual(folded("--clickhouse", self.server.url), folded(store, "--since", "2d"))
        self.record("a", "eu", [now])
        self.deliver(store, "--clickhouse-profile-ttl", "None")
        eventually(lambda: expiring() == "1", "only bills expire")


class Shards(RollupCase):
    def test_a_cluster_is_rolled_up(self):
        nodes = [self.own(ClickHouse(self.folder / name)) for name in ("one", "two")]
        start_cluster(nodes)
        self.server = nodes[0]
        self.server.sql("DROP TABLE ktally_rollups_v1")
        stores = [self.record("alpha", "eu"), self.record("beta", "us"), self.record("gamma", "us")]
        for store in stores[1:]:
            agent = self.deliver(store)
            eventually(lambda agent=agent: "run tables.sql and cluster.sql again" in agent.log, "the cure is named")
            agent.kill()
        self.server.run_file("cluster.sql")
        self.roll_up(stores[0], 2)
        self.server = nodes[1]
        self.check(stores, "--format json", "-o - --by region,wait", f"-o - --since {moment(MIDNIGHT + 5)}")
