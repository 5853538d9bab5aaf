"""The agent's bills through restarts, a stuck sampler, and a tenant that chooses its own names."""

import ctypes
import json
import os
import re
import signal
import socket
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from agents import STEPS, Agent, FleetCase, folded, ktally, told, usage_ns, usages
from servers import eventually, fetch

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_ALL = 17, 0x4206, 0x4207, 0x40000000
PTRACE_SYSCALL = 24
CONTAINER = "3f4e9a1b" * 8
POD = "0b8e2f1c-5d3a-4c7e-9f10-2a6b4c8d0e12"
DEEPEST = "/".join("d" * 127)  # below the test's cgroup: the last level that gets a row


class Billing(FleetCase):
    def bill(self, *words):
        return [json.loads(line) for line in ktally("cost", "--store", self.store, "--format", "json", *words).splitlines()]

    def billed_ns(self):
        """By path below the test's cgroup."""
        return Counter({row["cgroup"][len(self.cgroup.name) + 1:]: row["cpu_seconds"] * 1e9 for row in self.bill()})

    def assert_billed(self, *names):
        billed = self.billed_ns()
        for name in names:
            self.assertAlmostEqual(billed[name] / usage_ns(self.cgroup.child(name)), 1, delta=0.005, msg=name)

    def test_a_restart_loses_no_cpu_time(self):
        agent = self.agent("--interval", "1h")
        self.cgroup.work("a.service", 150)
        agent.kill()
        self.cgroup.work("a.service", 100)
        agent = self.agent()
        self.cgroup.work("a.service", 100)
        agent.settle()
        self.cgroup.work("a.service", 30)
        agent.kill()
        self.cgroup.work("born-between", 150)
        self.cgroup.work("parent/gone", 150)
        eventually(lambda: self.cgroup.child("parent/gone").rmdir() or True, "the cgroup is removed")
        self.agent().stop()
        self.cgroup.work("a.service", 50)
        self.agent().stop()
        self.assert_billed("a.service", "born-between", "parent")
        self.assertEqual([row["unit"] for row in self.bill() if row["unit"]], ["a.service"])

    def start_and_halt_in_walk(self, totals, *words):
        """Starts an agent, and stops it as it reads the last of so many cgroups' totals. Returns what lets it go."""
        ptrace = ctypes.CDLL(None).ptrace
        agent = self.own(Agent("-G", self.cgroup.name, "--store", self.store, "--interval", "1h", *words,
                               launcher=["sh", "-c", 'kill -STOP $$; exec "$@"', "sh"]))
        pid, read = agent.process.pid, set()
        os.waitpid(pid, os.WUNTRACED)
        self.assertEqual(ptrace(PTRACE_SEIZE, pid, None, None), 0)
        os.kill(pid, signal.SIGCONT)
        while True:
            self.assertTrue(os.WIFSTOPPED(os.waitpid(pid, WAIT_ALL)[1]), agent.log)
            first_argument = int(Path(f"/proc/{pid}/syscall").read_text().split()[1], 16)
            file = Path(f"/proc/{pid}/fd/{first_argument}")
            if file.is_symlink() and file.readlink().name == "cpu.stat":
                read.add(file.readlink())
            if len(read) == totals:
                return agent, lambda: ptrace(PTRACE_DETACH, pid, None, None)
            ptrace(PTRACE_SYSCALL, pid, None, None)

    def test_time_used_while_the_agent_starts_is_billed_once(self):
        self.agent().stop()
        # Before any total is read, under the census; and between two siblings', with programs at switches.
        for totals, *events in (1,), (3, "--count", "faults"):
            for name in "ab":
                self.cgroup.work_and_stay(name, 60)
            agent, release = self.start_and_halt_in_walk(totals, *events)
            for name in "ab":
                self.cgroup.work_and_stay(name, 60)
            release()
            agent.ready().stop()
            self.assert_billed("a", "b")
        self.agent().stop()
        self.assert_billed("a", "b")
        self.assertLess(self.billed_ns()[""], 1e5)

    def test_an_exit_while_the_agent_starts_is_billed_once(self):
        """The census learns late of the time that a process takes to give back its memory."""
        self.cgroup.child("parent/a")
        self.agent().stop()
        agent, release = self.start_and_halt_in_walk(1, "--interval", "100ms")
        self.assertEqual(self.cgroup.start("parent/a", STEPS, "touch", 25000).wait(), 0)
        release()
        agent.ready().settle()
        agent.stop()
        self.assert_billed("parent/a")
        self.assertAlmostEqual(sum(self.billed_ns().values()), usage_ns(self.cgroup.folder), delta=1e5)

    def test_a_hosts_price_covers_a_restart_in_which_the_target_was_idle(self):
        for _ in range(2):
            self.agent("--interval", "1h", "--host-hour", 3600).stop()
        first, between, second = usages(self.store)
        self.assertAlmostEqual(sum(row["cost"] for row in between["rows"]), between["duration_ns"] / 1e9)
        self.assertTrue(first["start_ns"] < between["start_ns"] < second["start_ns"] + second["duration_ns"])

    def test_restarts_beside_busy_cgroups_bill_each_its_own(self):
        self.agent().stop()
        workers = [self.cgroup.start(name, STEPS, "spin", 10 ** 6) for name in ("a", "b/c")]
        eventually(lambda: all(usage_ns(self.cgroup.child(name)) for name in ("a", "b/c")), "both run")
        for _ in range(3):
            self.agent().kill()
        for worker in workers:
            worker.send_signal(signal.SIGSTOP)
            os.waitpid(worker.pid, os.WUNTRACED)
        self.agent().stop()
        billed = self.billed_ns()
        for name in "a", "b/c":
            self.assertAlmostEqual(billed.pop(name), usage_ns(self.cgroup.child(name)), delta=1e5, msg=name)
        self.assertLess(sum(billed.values()), 1e5, billed)

    def test_a_restart_does_not_shift_time_to_a_folded_cgroup(self):
        """Cgroups that are too deep are folded just as those that are too many are."""
        folded_one = f"{DEEPEST}/folded"
        for end, *events in (Agent.stop,), (Agent.kill, "--count", "faults"):
            agent = self.agent(*events)
            self.cgroup.work_and_stay(folded_one, 60)
            agent.settle()
            end(agent)
            self.cgroup.work_and_stay(DEEPEST, 60)
        self.agent().stop()
        billed = self.billed_ns()
        self.assertLess(billed[folded_one], 1e5)
        self.assertAlmostEqual(billed[DEEPEST] / usage_ns(self.cgroup.folder), 1, delta=0.005)

    def test_a_restart_does_not_shift_time_between_cgroups_past_their_share(self):
        """With long paths, a tenant's share ends after little more than a hundred cgroups."""
        os.chown(self.cgroup.child("tenant"), 65534, 65534)
        parent = "/".join(["tenant", *["x" * 250] * 14])
        agent = self.agent("--interval", "1h")
        crowd = [self.cgroup.child(f"{parent}/{number}") for number in range(250)]
        steps = [word for folder in crowd for word in ("join", folder.name, "spin", 1)]
        self.assertEqual(self.cgroup.start(parent, STEPS, *steps, "join", ".", cwd=crowd[0].parent).wait(), 0)
        agent.stop()
        self.assertIn("too many", agent.log)
        before = self.billed_ns()
        # This makes room for some that the first agent's walk did not reach.
        for folder in crowd[:150]:
            folder.rmdir()
        self.cgroup.work_and_stay(parent, 60)
        self.agent("--interval", "1h").stop()
        gained = self.billed_ns() - before
        self.assertGreater(gained.pop(parent, 0), 59e6)
        self.assertLess(sum(gained.values()), 5e5)

    def test_a_folded_cgroup_with_no_parent_to_bound_it_is_billed_once(self):
        """A target has no such parent, like a child of the root under -a."""
        target = SimpleNamespace(name=self.cgroup.child(f"{DEEPEST}/folded"))
        agent = self.agent("--interval", "1h", cgroup=target)
        self.cgroup.work_and_stay(f"{DEEPEST}/folded", 60)
        agent.stop()
        self.cgroup.work_and_stay(f"{DEEPEST}/folded", 30)
        self.agent(cgroup=target).stop()
        self.assertAlmostEqual(sum(self.billed_ns().values()) / usage_ns(target.name), 1, delta=0.005)

    def test_priced_events_of_a_restart_are_shown_as_unknown(self):
        price = ("--event-price", "faults=1")
        self.agent(*price).stop()
        self.assertNotIn("priced event", told("cost", "--store", self.store))
        self.cgroup.work_and_stay("a", 50)
        seconds = usage_ns(self.cgroup.folder) / 1e9
        agent = self.agent(*price)
        self.assertAlmostEqual(agent.total("ktally_cgroup_unbilled_event_seconds_total"), seconds, delta=1e-5)
        agent.stop()
        said = re.search(r"lacks priced events for (\S+) CPU seconds", told("cost", "--store", self.store))
        self.assertAlmostEqual(float(said[1]) / seconds, 1, delta=0.01)
        self.assertNotIn("priced event", told("cost", "--store", self.store, "--cpu-hour", 1))

    def test_marks_of_another_target_or_a_damaged_file_bill_nothing(self):
        self.cgroup.work("before", 50)
        self.agent().stop()
        self.cgroup.work("before", 50)
        for marks in self.store.glob(".marks.*"):
            marks.write_bytes(marks.read_bytes()[:-1] + b"\x01")
        self.agent().stop()
        other = self.own(type(self.cgroup)())
        other.work("before", 50)
        self.agent(cgroup=other).stop()
        self.assertEqual(sum(self.billed_ns().values()), 0)

    def halt_sampler(self, agent):
        """Stops the one thread, as a call that never returns would. Returns what lets it go."""
        ptrace = ctypes.CDLL(None).ptrace
        (tid,) = (int(task.name) for task in Path(f"/proc/{agent.process.pid}/task").iterdir()
                  if (task / "comm").read_text() == "ktally-profile\n")
        self.assertEqual(ptrace(PTRACE_SEIZE, tid, None, None), 0)
        self.assertEqual(ptrace(PTRACE_INTERRUPT, tid, None, None), 0)
        os.waitpid(tid, WAIT_ALL)
        return tid, lambda: ptrace(PTRACE_DETACH, tid, None, None)

    def test_bills_do_not_wait_for_the_sampler(self):
        # Before its first drain the thread is asleep, and so holds no lock.
        agent = self.agent("--interval", "500ms")
        _, release = self.halt_sampler(agent)
        self.cgroup.work("a", 300)
        agent.settle()
        self.assertEqual(fetch(agent.url + "/healthz"), b"ok\n")
        self.assert_billed("a")
        release()
        agent.stop()
        self.assertGreater(sum(folded(self.store, "--where", f"cgroup={self.cgroup.name}/a").values()), 150)

    def test_sigterm_does_not_wait_for_the_sampler(self):
        agent = self.agent("--interval", "1h")
        tid, _ = self.halt_sampler(agent)
        self.cgroup.work_and_stay("a", 200)
        agent.process.terminate()
        os.waitpid(tid, WAIT_ALL)  # a traced thread's end must be collected first
        self.assertEqual(agent.process.wait(60), 0)
        self.assertIn("not named in time", agent.log)
        self.assert_billed("a")

    def test_the_supervisor_hears_of_start_life_and_end(self):
        listener = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        listener.bind(str(self.folder / "notify"))
        listener.settimeout(60)
        agent = self.agent("--interval", "1h", env={"NOTIFY_SOCKET": listener.getsockname(), "WATCHDOG_USEC": "600000"})
        self.assertEqual([listener.recv(99) for _ in range(3)], [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"])
        agent.process.terminate()
        eventually(lambda: listener.recv(99) == b"STOPPING=1", "the end is announced")
        self.assertEqual(agent.process.wait(60), 0)
        self.assertEqual(len(usages(self.store)), 1)

    def test_a_tenant_cannot_take_anothers_labels(self):
        os.chown(self.cgroup.child("odd"), 65534, 65534)
        agent = self.agent()
        honest = {"unit": ("nginx.service", "nginx.service"), "container": (f"docker/{CONTAINER}", CONTAINER),
                  "pod": (f"kubepods/pod{POD}", POD)}
        for path, _ in honest.values():
            for place in ("", "odd/", "other.service/"):
                self.cgroup.work(place + path)
        agent.settle()
        metrics = agent.metrics()
        agent.stop()
        for key, (path, value) in honest.items():
            whole = f"{self.cgroup.name}/{path}"
            self.assertEqual([row["cgroup"] for row in self.bill("--where", f"{key}={value}")], [whole])
            stacks = folded(self.store, "--by", "cgroup", "--where", f"{key}={value}")
            self.assertEqual({stack.split(";")[0] for stack in stacks}, {whole})
            series = [name for name in metrics if f'{key}="{value}"' in name]
            self.assertTrue(series and all(f'cgroup="{whole}"' in name for name in series), series)
        live = ktally("cost", "-G", self.cgroup.folder / "odd/nginx.service", "--format", "json", "--cpu-hour", 1, "--",
                      STEPS, "join", self.cgroup.folder / "odd/nginx.service", "spin", 10)
        self.assertEqual([json.loads(line)["unit"] for line in live.splitlines()], [None])
