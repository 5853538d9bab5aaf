"""What a live bill and the explorer say when a priced event has no counter.

Software events are never multiplexed, so the tests take the counters out of ktally's own BPF map.
"""

import json
import re
import subprocess
import sys

from agents import KTALLY, FleetCase, usage_ns, usages
from explorer_store import Explorer
from kernel import BPFTOOL, bpf_objects, describe

PRICE = ("--event-price", "faults=1")
ESTIMATED = r"(\S+) of the cost is an estimate"
UNKNOWN = r"lacks priced events for (\S+) CPU seconds"


def take_counters(pid):
    maps = (describe(kind, number) for kind, number in bpf_objects(pid) if kind == "map")
    (counters,) = (one for one in maps if one.get("name") == "counters")
    for index in range(counters["max_entries"]):
        # An offline CPU has no entry to delete.
        subprocess.run([BPFTOOL, "map", "delete", "id", str(counters["id"]), "key",
                        *map(str, index.to_bytes(4, sys.byteorder))], capture_output=True)


class Uncounted(FleetCase):
    def live_bill(self, *steps):
        """Takes each step, which is given ktally's pid, while it counts. Returns the cost and the notices."""
        cost = self.enterContext(subprocess.Popen(
            [KTALLY, "cost", "-G", self.cgroup.name, *PRICE, "--format", "json", "--", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        self.assertEqual(cost.stdout.readline(), "\n")
        for step in steps:
            step(cost.pid)
        bill, notices = cost.communicate(timeout=120)
        self.assertEqual(cost.returncode, 0, notices)
        return sum(json.loads(line)["cost"] for line in bill.splitlines()), notices

    def work(self, _=None):
        self.cgroup.work_and_stay("a", 30)

    def figure(self, pattern, notices):
        self.assertRegex(notices, pattern)
        return float(re.search(pattern, notices)[1])

    def test_a_live_bill_that_was_all_counted_has_no_notice(self):
        cost, notices = self.live_bill(self.work)
        self.assertGreater(cost, 0)
        self.assertNotIn("priced event", notices)

    def test_a_live_bill_tells_how_much_is_an_estimate(self):
        cost, notices = self.live_bill(self.work, take_counters, self.work)
        self.assertTrue(0 < self.figure(ESTIMATED, notices) < cost, notices)
        self.assertNotRegex(notices, UNKNOWN)

    def test_a_live_bill_tells_what_it_lacks(self):
        cost, notices = self.live_bill(take_counters, self.work)
        self.assertEqual(cost, 0)
        # The time without a counter includes any that a hypervisor took.
        self.assertGreater(self.figure(UNKNOWN, notices), 0.9 * usage_ns(self.cgroup.folder) / 1e9)
        self.assertNotRegex(notices, ESTIMATED)

    def test_the_explorer_tells_both_for_the_chosen_cgroups(self):
        agent = self.agent(*PRICE)
        self.cgroup.work_and_stay("counted", 30)
        agent.settle()
        take_counters(agent.process.pid)
        self.cgroup.work_and_stay("estimated", 30)
        agent.stop()
        self.cgroup.work_and_stay("between", 30)
        self.agent(*PRICE).stop()
        explorer = self.own(Explorer(self.store))

        def notices(name=""):
            status, body, told = explorer.ask("usage.json", where=f"cgroup={self.cgroup.name}/{name}".rstrip("/"))
            self.assertEqual(status, 200, body)
            return "\n".join(told)

        estimated = sum(row["cost"] for usage in usages(self.store) for row in usage["rows"]
                        if row["cgroup"].endswith("/estimated"))
        self.assertAlmostEqual(self.figure(ESTIMATED, notices()) / estimated, 1, delta=0.01)
        self.assertAlmostEqual(self.figure(UNKNOWN, notices()) * 1e9 / usage_ns(self.cgroup.child("between")), 1, delta=0.01)
        self.assertNotRegex(notices("between"), ESTIMATED)
        # cpu.stat is in whole microseconds, so a restart can find a trace of time in any cgroup.
        self.assertLess(sum(map(float, re.findall(UNKNOWN, notices("estimated")))), 1e-5)
