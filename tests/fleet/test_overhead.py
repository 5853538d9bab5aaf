"""The agent past --max-overhead: what gives way, and what stays exact."""

import os
import subprocess
import unittest

from agents import BUILD, STEPS, FleetCase, folded, told, usage_ns, usages
from kernel import bpf_objects, describe
from servers import eventually

TINY = "0.001"


def is_at_switches(agent):
    links = [fields for (kind, _), fields in bpf_objects(agent.process.pid).items() if kind == "link"]
    return any(describe("prog", int(link["prog_id"])).get("name") == "count_switch" for link in links)


@unittest.skipUnless(os.readlink("/proc/self/ns/pid") == "pid:[4026531836]", "needs the host's pid namespace")
class Overhead(FleetCase):
    def sums(self, event):
        """By path below the test's cgroup: [count, enabled ns, running ns, CPU ns]."""
        sums = {}
        for row in (row for usage in usages(self.store) for row in usage["rows"] if "cgroup" in row):
            name, parts = row["cgroup"][len(self.cgroup.name) + 1:], [*row["counts"].get(event, [0] * 3), row["cpu_ns"]]
            sums[name] = list(map(sum, zip(sums.get(name, [0] * 4), parts)))
        return sums

    def ping_pong_in_turns(self, *options):
        agent = self.agent("-F", 19, "--max-overhead", TINY, *options)
        places = [self.cgroup.child(name) for name in "ab"]
        eventually(lambda: agent.total("ktally_agent_counting_share") < 1, "the agent counts in turns")
        agent.settle()
        ping_pong = self.cgroup.start("", BUILD / "workloads/tally_pingpong", *places, 500, stdout=subprocess.DEVNULL)
        self.assertEqual(ping_pong.wait(), 0)
        self.assertEqual(self.cgroup.start("c", STEPS, "touch", 20000).wait(), 0)
        return agent

    def assert_cpu_is_exact(self):
        for name in "ab":
            self.assertAlmostEqual(self.sums("cs")[name][3], usage_ns(self.cgroup.child(name)), delta=5e6)

    def test_turns_leave_no_program_at_switches_and_the_bill_exact(self):
        agent = self.ping_pong_in_turns("--estimate", "faults,cs")
        eventually(lambda: not is_at_switches(agent), "the program is taken away")
        agent.settle()
        self.assertGreater(agent.total("ktally_agent_counting_seconds_total"), 0)
        agent.stop()
        self.assertIn("counted in turns", agent.log)
        self.assert_cpu_is_exact()
        for name in "ab":
            switches, enabled, running, _ = self.sums("cs")[name]
            self.assertTrue(switches >= 500 * 100 and running == enabled)
            _, enabled, running, _ = self.sums("faults")[name]
            self.assertLess(running, enabled)

    def test_named_and_priced_events_stay_exact(self):
        agent = self.ping_pong_in_turns("--count", "minor-faults", "--estimate", "faults,faults:u",
                                        "--event-price", "faults:u=1")
        agent.stop()
        for event in "minor-faults", "faults:u":
            count, enabled, running, _ = self.sums(event)["c"]
            self.assertTrue(20000 <= count < 20500 and running == enabled, (event, count, running, enabled))
        _, enabled, running, _ = self.sums("faults")["a"]
        self.assertLess(running, enabled)

    def test_reports_weigh_samples_at_a_lowered_rate_for_what_they_stand_for(self):
        agent = self.agent("--max-overhead", TINY, "--count", "cs", "-F", 4000)
        eventually(lambda: agent.total("ktally_agent_sampling_share") < 1, "the rate is lowered")
        self.cgroup.start("a", STEPS, "spin", 10 ** 6)
        eventually(lambda: agent.metrics().get('ktally_sampling_gaps_total{reason="max_overhead"}', 0) > 3000,
                   "the samples that were not taken are counted")
        agent.stop()
        self.assertIn("sample rate is lowered", agent.log)
        self.assertIn("max_overhead", told("report", self.store))
        taken = sum(folded(self.store).values())
        self.assertEqual(taken, sum(folded(self.store, "--value", "cpu-clock").values()))
        self.assertGreater(taken, 3000 * 250_000)
