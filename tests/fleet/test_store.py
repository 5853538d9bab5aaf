"""The store under a real agent: limits, signals and a full disk."""

import os
import subprocess
import urllib.error

from agents import FleetCase, folded, ktally, usage_ns, usages
from servers import eventually, fetch


class Store(FleetCase):
    def stored_cpu_ns(self):
        return sum(row["cpu_ns"] for usage in usages(self.store) for row in usage["rows"])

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

    def test_limits_remove_the_oldest(self):
        for limit in (("--max-size", "32K"), ("--max-age", "1s")):
            store = self.folder / limit[0][2:]
            agent = self.agent(*limit, store=store)
            agent.until("ktally_intervals_total")
            eventually(lambda: not list(store.glob("0000000001-*")), "the first interval goes")
            agent.stop()
            self.assertTrue(usages(store))
        self.assertEqual(len(usages(self.folder / "max-size")), 4)

    def test_full_disk_loses_no_usage(self):
        self.store.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "ktally-test", self.store], check=True)
        self.addCleanup(subprocess.run, ["umount", self.store], check=True)
        agent = self.agent()
        with open(self.store / "filler", "wb", buffering=0) as filler:
            def fill():
                try:
                    filler.write(bytes(8 << 20))
                except OSError:
                    return agent.total("ktally_store_failures_total")
            eventually(fill, "the disk is full")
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
        self.assertEqual(agent.log.count("No space left"), 1)
        self.assertEqual(len(set(os.listdir(self.store)) - {"marks.0", "marks.1"}), 2 * len(usages(self.store)))
        folded(self.store)
