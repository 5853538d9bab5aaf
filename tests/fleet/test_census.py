"""The agent's CPU time when it runs no program at switches, against the kernel's own books."""

import os
import re
import subprocess
import unittest
from collections import Counter
from pathlib import Path

from agents import BUILD, STEPS, FleetCase, usage_ns, usages
from kernel import bpf_objects, describe
from servers import eventually


@unittest.skipUnless(os.readlink("/proc/self/ns/pid") == "pid:[4026531836]", "needs the host's pid namespace")
class Census(FleetCase):
    def census(self, interval):
        return self.agent("--interval", interval, "-F", 19, "--count", "cs,user_time,system_time")

    def stored(self, agent, event=None):
        """By path below the test's cgroup: CPU nanoseconds, or an event's count."""
        agent.stop()
        sums = Counter()
        for row in (row for usage in usages(self.store) for row in usage["rows"] if "cgroup" in row):
            sums[row["cgroup"][len(self.cgroup.name) + 1:]] += (
                row["counts"].get(event, [0])[0] if event else row["cpu_ns"])
        return sums

    def test_only_a_counter_needs_a_program_at_switches(self):
        for events, needed in (("cs,user_time", False), ("cs,page-faults", True), ("task-clock", True)):
            agent = self.agent("--count", events)
            names = [describe(*key)["name"] for key in bpf_objects(agent.process.pid) if key[0] == "prog"]
            self.assertEqual("count_switch" in names, needed, events)
            agent.stop()

    def test_cgroups_that_come_and_go_within_an_interval(self):
        agent = self.census("1h")
        lines = subprocess.check_output([BUILD / "workloads/tally_churn", self.cgroup.folder, "64", "100"], text=True)
        self.cgroup.work("last", 100)  # gives the others the time to be freed
        stored = self.stored(agent)
        self.assertEqual(set(stored) - {"", "last"}, set(lines.split()[::2]))
        self.assertAlmostEqual(sum(stored.values()) / usage_ns(self.cgroup.folder), 1, delta=0.01)

    def test_every_thread_follows_a_move_from_outside(self):
        spin = "import hashlib, threading\nblock = bytes(1 << 20)\n" \
               "def spin():\n  while True: hashlib.sha256(block)\n" \
               "for _ in range(3): threading.Thread(target=spin).start()"
        process = self.cgroup.start("before", "/usr/bin/python3", "-c", spin)
        eventually(lambda: len(list(Path(f"/proc/{process.pid}/task").iterdir())) == 4, "the threads run")
        agent = self.census("300ms")
        places = {name: self.cgroup.child(name) for name in "ab"}
        for folder in places.values():
            (folder / "cgroup.procs").write_text(str(process.pid))
            eventually(lambda: usage_ns(folder) > 1.5e9, "the threads have worked")
        (self.cgroup.child("after") / "cgroup.procs").write_text(str(process.pid))
        agent.settle()
        process.kill()
        stored = self.stored(agent)
        for name, folder in places.items():
            self.assertAlmostEqual(stored[name] / usage_ns(folder), 1, delta=0.01)

    def test_switches_and_modes_add_up_over_many_intervals(self):
        agent = self.census("10ms")
        process = self.cgroup.start("a", STEPS, "nap", 2000, "spin", 200, "name", "done", "sleep", 10 ** 6)
        status = Path(f"/proc/{process.pid}/status")
        eventually(lambda: re.search(r"Name:\s+done.*\(sleeping\)", status.read_text(), re.S), "the work is done")
        agent.settle()
        switches = sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", status.read_text())))
        # A few came before the shell had joined the cgroup.
        self.assertIn(switches - self.stored(agent, "cs")["a"], range(20))
        self.assertEqual(self.stored(agent, "user_time")["a"] + self.stored(agent, "system_time")["a"],
                         self.stored(agent)["a"])
