"""Real agents, and cgroups of our own for them to measure."""

import gzip
import json
import os
import re
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from servers import ROOT, ClickHouse, eventually, fetch

BUILD = Path(os.environ.get("KT_BUILD", ROOT / "build"))
KTALLY = BUILD / "ktally"
STEPS = BUILD / "workloads/tally_steps"
FIXTURE = ROOT / "tests/inputs/fleet"
# As the kernel has them, and as every output must show them.
ODD_NAMES = {
    b"it's \"x\"\\'); DROP TABLE ktally_usage_v1; --\\": "it's \"x\"\\'); DROP TABLE ktally_usage_v1; --\\",
    b"bad\xff\tcaf\xc3\xa9": "bad? café",
}
ENVIRONMENT = {**os.environ, "no_proxy": "127.0.0.1"}


def ktally(*words, env=None, status=0):
    """Returns standard output, or standard error when a failure is expected."""
    done = subprocess.run([KTALLY, *map(str, words)], capture_output=True, text=True,
                          env={**ENVIRONMENT, **(env or {})}, timeout=120)
    assert done.returncode == status, f"{words}: status {done.returncode}: {done.stderr}"
    return done.stderr if status else done.stdout


def told(*words):
    """Returns the standard error of a command that succeeds."""
    return subprocess.run([KTALLY, *map(str, words)], capture_output=True, text=True, check=True,
                          env=ENVIRONMENT, timeout=120).stderr


def billed(*words):
    """The CPU seconds of a whole bill."""
    return sum(json.loads(line)["cpu_seconds"] for line in ktally("cost", "--format", "json", *words).splitlines())


def folded(*words, **options):
    lines = ktally("report", "-o", "-", *words, **options).splitlines()
    return {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}


def usages(store):
    """The usage files of the store's whole intervals."""
    return [json.loads(gzip.decompress(Path(str(path).replace(".pb.", ".usage.json.")).read_bytes()))
            for path in sorted(Path(store).glob("*.pb.gz"))]


def usage_ns(folder):
    return 1000 * int((folder / "cpu.stat").read_text().split()[1])


class Cgroup:
    def __init__(self):
        mounts = subprocess.check_output(["findmnt", "-nt", "cgroup2", "-o", "TARGET"], text=True)
        self.folder = Path(tempfile.mkdtemp(prefix="ktally-test-", dir=mounts.split()[0]))
        self.name = self.folder.name
        self.processes = []

    def child(self, name):
        folder = self.folder / os.fsdecode(name)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def start(self, name, *command, **options):
        """Starts a command in a cgroup below this one."""
        script = 'echo $$ > "$0/cgroup.procs" && exec "$@"'
        process = subprocess.Popen(["sh", "-c", script, self.child(name), *map(str, command)], **options)
        self.processes.append(process)
        return process

    def work(self, name, milliseconds=30):
        assert self.start(name, STEPS, "touch", 500, "spin", milliseconds).wait() == 0

    def work_and_stay(self, name, milliseconds):
        """The worker stays alive, since the time that a process takes to exit is charged a little later."""
        with tempfile.TemporaryDirectory() as folder:
            done = Path(folder) / "done"
            worker = self.start(name, STEPS, "spin", milliseconds, "say", done, "sleep", 600000)
            eventually(lambda: done.exists() and "State:\tS" in Path(f"/proc/{worker.pid}/status").read_text(),
                       "the work is done")

    def close(self):
        (self.folder / "cgroup.kill").write_text("1")
        for process in self.processes:
            process.wait()
        remove = ["find", self.folder, "-depth", "-type", "d", "-delete"]
        eventually(lambda: not subprocess.call(remove, stderr=subprocess.DEVNULL), "cgroup removed")


class Agent:
    def __init__(self, *words, env=None, program=KTALLY, launcher=()):
        self.output = tempfile.NamedTemporaryFile()
        self.process = subprocess.Popen([*launcher, program, "agent", "--listen", "127.0.0.1:0", *map(str, words)],
                                        stderr=self.output, env={**ENVIRONMENT, **(env or {})})
        self.url = None

    @property
    def log(self):
        return Path(self.output.name).read_text()

    def ready(self):
        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"serving (\S+)/metrics", self.log)

        self.url = eventually(address, "the agent serves")[1]
        return self

    def metrics(self):
        assert self.process.poll() is None, self.log
        lines = fetch(self.url + "/metrics").decode().splitlines()
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}

    def total(self, name):
        """The sum of a metric's series."""
        return sum(value for key, value in self.metrics().items() if key.split("{")[0] == name)

    def until(self, name, least=1):
        try:
            eventually(lambda: self.total(name) >= least, f"{name} reaches {least}")
        except TimeoutError as error:
            raise AssertionError(self.log) from error

    def settle(self):
        """Waits until all that has run so far is in an interval."""
        self.until("ktally_intervals_total", self.total("ktally_intervals_total") + 2)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self.output.close()


class FleetCase(unittest.TestCase):
    maxDiff = 4000

    def setUp(self):
        # In memory, since stores and servers sync often and a busy disk would set the pace.
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/dev/shm")))
        self.store = self.folder / "store"
        self.cgroup = self.own(Cgroup())

    def own(self, thing):
        self.addCleanup(thing.close)
        return thing

    def agent(self, *words, cgroup=None, store=None, env=None):
        return self.own(Agent("-G", (cgroup or self.cgroup).name, "--store", store or self.store,
                              "--interval", "100ms", "-F", 999, "--max-overhead", 100, *words,
                              env=env)).ready()


def agent_on_old_store(store, *words):
    """An agent that keeps a made-up store's intervals however old, and adds none for an hour."""
    return Agent("--store", store, "--max-age", "36500d", "--keep-usage", "36500d", "--interval", "1h", *words,
                 "--", "sleep", 600)


def filled_clickhouse(case, write_store, intervals, *words):
    """The URL of a server that has been sent the store. It lasts as long as the test class `case`."""
    folder = Path(case.enterClassContext(tempfile.TemporaryDirectory(dir="/dev/shm")))
    server = ClickHouse(folder / "server")
    case.addClassCleanup(server.close)
    server.launch()
    server.wait()
    sender = agent_on_old_store(write_store(folder / "store"), "--clickhouse", server.url, "--batch", 1, *words)
    case.addClassCleanup(sender.close)
    sender.ready().until("ktally_sink_sent_intervals_total", intervals)
    sender.stop()
    return server.url
