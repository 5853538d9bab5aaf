"""The agent's series of waits, with a planted noisy neighbour."""

import os
import re
from collections import Counter

from agents import STEPS, FleetCase
from servers import eventually


class Waits(FleetCase):
    def series(self, agent, family, key):
        """The victim's, by the value of one label."""
        victim = f'ktally_cgroup_{family}_seconds_total{{cgroup="{self.cgroup.name}/victim"'
        return Counter({re.search(f'{key}="([^"]*)"', name)[1]: value
                        for name, value in agent.metrics().items() if name.startswith(victim)})

    def test_a_victim_has_its_reasons_and_its_neighbour(self):
        agent = self.agent("--off-cpu", "-F", 19)
        cpu = max(os.sched_getaffinity(0))
        self.cgroup.start("noisy", STEPS, "cpu", cpu, "spin", 10 ** 6)
        self.cgroup.start("victim", STEPS, "cpu", cpu, "spin", 10 ** 6)
        self.cgroup.start("victim", STEPS, "sleep", 10 ** 6)
        eventually(lambda: self.series(agent, "behind", "behind")[f"{self.cgroup.name}/noisy"] > 0.2,
                   "the neighbour is blamed")
        blamed = sum(self.series(agent, "behind", "behind").values())
        eventually(lambda: self.series(agent, "wait", "wait")["queued"] >= blamed * 0.999, "the blame is queueing")
        eventually(lambda: self.series(agent, "wait", "wait")["sleep"] > 0, "an open sleep is charged")
        self.assertNotIn(f"{self.cgroup.name}/victim", self.series(agent, "behind", "behind"))

    def test_there_are_no_such_series_without_off_cpu(self):
        agent = self.agent()
        self.cgroup.work("victim")
        agent.settle()
        self.assertFalse([name for name in agent.metrics() if "_wait_" in name or "_behind_" in name])
