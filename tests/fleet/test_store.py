"""The store under a real agent: limits, signals, a full disk, damage, and a store of release 0.1."""

import csv
import os
import shutil
import subprocess
import urllib.error

from agents import FIXTURE, FleetCase, billed, folded, ktally, told, usage_ns, usages
from servers import Mock, eventually, fetch

OLD = FIXTURE / "release-0.1"
FOREVER = ("--max-age", "36500d")


class Store(FleetCase):
    def stored_cpu_ns(self):
        return billed("--store", self.store) * 1e9

    def mount_disk(self, size):
        self.store.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "ktally-test", self.store], check=True)
        self.addCleanup(subprocess.run, ["umount", self.store], check=True)

    def fill_disk(self, agent):
        with open(self.store / "filler", "wb", buffering=0) as filler:
            def fill():
                try:
                    filler.write(bytes(8 << 20))
                except OSError:
                    return agent.total("ktally_store_failures_total") > 3
            eventually(fill, "the disk is full, and the store has nothing more to give up")

    def assert_all_usage_is_stored(self):
        self.assertAlmostEqual(self.stored_cpu_ns() / usage_ns(self.cgroup.folder), 1, delta=0.05)

    def test_sigterm_flushes_the_open_interval(self):
        agent = self.agent("--interval", "1h", "--host", "h", "--label", "zone=a", "--cpu-hour", 3600)
        self.assertIn("in use by another agent", ktally("agent", "-G", self.cgroup.name, "--store", self.store, status=1))
        self.cgroup.work("web.service", 200)
        agent.stop()
        self.assert_all_usage_is_stored()
        (usage,) = usages(self.store)
        self.assertAlmostEqual(sum(row["cost"] for row in usage["rows"]), self.stored_cpu_ns() / 1e9)
        stacks = folded(self.store, "--since", "10m", "--by", "host,zone,unit,comm")
        self.assertGreater(sum(count for stack, count in stacks.items()
                               if stack.startswith("h;a;web.service;tally_steps;") and ";main" in stack), 100)

    def test_kill_loses_only_the_open_interval(self):
        agent = self.agent()
        self.cgroup.work("a", 200)
        agent.settle()
        agent.kill()
        self.assert_all_usage_is_stored()
        before = sorted(self.store.glob("*.pb.gz"))
        self.agent().stop()
        after = sorted(self.store.glob("*.pb.gz"))
        self.assertEqual(after[:len(before)], before)
        self.assertEqual([int(path.name[:10]) for path in after], list(range(1, len(after) + 1)))

    def test_limits_remove_the_oldest_profiles_and_no_usage(self):
        for limit in (("--max-size", "40K"), ("--max-age", "1s")):
            store, before = self.folder / limit[0][2:], usage_ns(self.cgroup.folder)
            agent = self.agent(*limit, store=store)
            self.cgroup.work("a", 100)
            agent.settle()
            last = f"{int(agent.total('ktally_intervals_total')):010}-*"
            eventually(lambda: not list(store.glob(last)), "the intervals with the work go")
            agent.stop()
            self.assertTrue(usages(store))
            self.assertAlmostEqual(billed("--store", store) * 1e9 / (usage_ns(self.cgroup.folder) - before), 1, delta=0.05)
        self.assertLessEqual(sum(4096 for path in (self.folder / "max-size").rglob("*.gz")), 40 << 10)

    def test_queries_beside_an_evicting_agent_miss_nothing(self):
        agent = self.agent("--interval", "10ms", "--max-size", "64K")
        self.cgroup.work("a", 50)
        agent.settle()
        whole = billed("--store", self.store)
        for _ in range(20):
            self.assertEqual(billed("--store", self.store), whole)
            self.assertNotRegex(told("cost", "--store", self.store) + told("report", self.store), "missing|lacks")

    def test_a_small_disk_makes_the_store_evict(self):
        self.mount_disk("160k")
        agent = self.agent("--interval", "20ms")
        self.cgroup.work("a", 200)
        agent.until("ktally_intervals_total", 60)
        self.assertEqual(fetch(agent.url + "/healthz"), b"ok\n")
        agent.stop()
        self.assertGreater(int(max(self.store.glob("*.pb.gz")).name[:10]), 50)
        self.assert_all_usage_is_stored()
        # A back end's files must find room on a disk that the store has filled.
        with self.assertRaises(OSError):
            (self.store / "filler").write_bytes(bytes(160 << 10))
        self.agent("--pyroscope", self.own(Mock(lambda _: (200, b"{}", {}))).url).stop()

    def test_damaged_and_missing_files_are_named_and_cost_only_themselves(self):
        shutil.copytree(OLD / "store", self.store)
        profiles, bills = sorted(self.store.glob("*.pb.gz")), sorted(self.store.glob("*.json.gz"))
        rest = folded(profiles[0], profiles[3])
        seconds = [sum(row["cpu_ns"] for row in usage["rows"]) / 1e9 for usage in usages(self.store)]
        for damage, word in ((b"", "damaged"), (bills[1].read_bytes()[:100], "damaged"), (None, "missing")):
            for path in (*profiles[1:3], *bills[1:3]):
                path.unlink() if damage is None else path.write_bytes(damage)
            self.assertEqual(folded(self.store), rest)
            self.assertAlmostEqual(billed("--store", self.store), seconds[0] + seconds[3])
            for words in (("report", self.store), ("cost", "--store", self.store)):
                self.assertRegex(told(*words), "2 to 3 are missing" if damage is None else f"0000000003-.*{word}")

    def test_adjoining_reports_add_up_and_open_no_other_profile(self):
        shutil.copytree(FIXTURE / "store", self.store)
        total = sum(folded(self.store).values())
        for time in ("2026-01-01T00:00:05Z", "2026-01-01T00:00:10Z", "2026-01-01T00:00:15Z"):
            self.assertEqual(sum(sum(folded(self.store, bound, time).values()) for bound in ("--until", "--since")), total)
        os.mkfifo(self.store / "0000000004-20260101T010000Z.pb.gz")  # opening it would hang
        self.assertEqual(sum(folded(self.store, "--until", "2026-01-01T00:30:00Z").values()), total)

    def test_a_store_of_release_0_1_opens_whole_and_takes_more(self):
        def assert_old_part_is_whole(profiles=True):
            def rows(text):
                return [(row["cgroup"], row["unit"], row["cpu_seconds"], round(float(row["cost"]), 6))
                        for row in csv.DictReader(text.splitlines())]

            self.assertEqual(rows(ktally("cost", "--store", self.store, "--where", "namespace=shop", "--format", "csv")),
                             rows((OLD / "bill.csv").read_text()))
            self.assertNotRegex(told("cost", "--store", self.store), "missing|damaged|lacks")
            if profiles:
                self.assertEqual(ktally("report", self.store, "--where", "host=old", "-o", "-", "--by",
                                        "host,namespace,ktally_version,unit"), (OLD / "stacks.folded").read_text())

        shutil.copytree(OLD / "store", self.store)
        assert_old_part_is_whole()
        agent = self.agent(*FOREVER, "--host", "new", "-F", 49)
        self.cgroup.work("a", 100)
        agent.stop()
        assert_old_part_is_whole()
        self.assertAlmostEqual(billed("--store", self.store, "--where", "host=new") * 1e9 / usage_ns(self.cgroup.folder),
                               1, delta=0.05)
        agent = self.agent("--max-size", "32K", "--keep-usage", "36500d")
        eventually(lambda: not list(self.store.glob("0000000004-*")), "the old intervals go")
        agent.stop()
        assert_old_part_is_whole(profiles=False)

    def test_full_disk_loses_no_usage(self):
        self.mount_disk("8m")
        agent = self.agent()
        self.fill_disk(agent)
        self.cgroup.work("a", 200)
        agent.settle()
        with self.assertRaises(urllib.error.HTTPError) as caught:
            fetch(agent.url + "/healthz")
        self.assertIn(b"No space left", caught.exception.read())
        self.assertGreater(agent.metrics()['ktally_samples_lost_total{reason="store"}'], 100)
        os.remove(self.store / "filler")
        eventually(lambda: fetch(agent.url + "/healthz"), "the agent is well again")
        agent.stop()
        self.assert_all_usage_is_stored()
        self.assertEqual(agent.log.count("No space left on device; until"), agent.log.count("can be written again"))
        self.assertEqual(list(self.store.rglob("*.tmp")), [])
        folded(self.store)

    def test_usage_that_waits_for_a_full_disk_outlasts_the_agent(self):
        def work(agent, name):
            """In a cgroup that is gone before the next agent starts, so that its marks are no help."""
            self.cgroup.work_and_stay(name, 60)
            (self.cgroup.child(name) / "cgroup.kill").write_text("1")
            self.cgroup.processes[-1].wait()
            used[name] = usage_ns(self.cgroup.child(name))
            eventually(lambda: self.cgroup.child(name).rmdir() or True, "the cgroup is removed")
            agent.settle()
            counts[name] = agent.total("ktally_cgroup_events_total")
            self.assertGreater(counts[name], 0)

        used, counts = {}, {}
        self.mount_disk("8m")
        agent = self.agent("--count", "faults", "--host", "killed")
        self.fill_disk(agent)
        work(agent, "killed")
        agent.kill()
        self.cgroup.work_and_stay("between", 60)
        agent = self.agent("--count", "minor-faults", "--host", "stopped")
        work(agent, "stopped")
        agent.process.terminate()
        self.assertEqual(agent.process.wait(60), 1)
        self.cgroup.work_and_stay("between", 60)
        os.remove(self.store / "filler")
        for _ in range(2):
            self.agent().stop()

        used["between"] = usage_ns(self.cgroup.child("between"))
        for name, ns in used.items():
            seconds = billed("--store", self.store, "--where", f"cgroup={self.cgroup.name}/{name}")
            self.assertAlmostEqual(seconds * 1e9 / ns, 1, delta=0.005, msg=name)
        self.assertAlmostEqual(self.stored_cpu_ns() / usage_ns(self.cgroup.folder), 1, delta=0.005)
        for host, event in ("killed", "faults"), ("stopped", "minor-faults"):
            rows = [row for usage in usages(self.store) if usage["host"] == host for row in usage["rows"]]
            self.assertEqual(sum(row["counts"].get(event, [0])[0] for row in rows), counts[host])
        self.assertIn("waits in the store's reserve for the next agent", agent.log)
        self.assertIn("store", told("report", self.store).replace(str(self.store), ""))

    def test_an_unreadable_reserve_does_not_stop_the_bills(self):
        self.store.mkdir()
        (self.store / ".reserve.0").symlink_to("elsewhere")
        agent = self.agent()
        self.cgroup.work_and_stay("a", 50)
        agent.stop()
        self.assert_all_usage_is_stored()
        self.assertRegex(agent.log, r"\.reserve\.0.*is left out")
        self.assertFalse((self.store / "elsewhere").exists())
