"""A made-up store whose every figure is known, and `ktally serve` on it.

It holds 36 intervals of 10 s. Halfway, the host's label `version` goes from v1 to v2, in which
`render` takes three times as long. A function holds 256 MiB for each of its CPU seconds.
A CPU second costs 0.01, and a GiB-hour 0.36.
"""

import gzip
import json
import subprocess
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

from agents import ENVIRONMENT, KTALLY
from servers import DIRECT

START, INTERVALS = 1767225600, 36
HALF, END = START + 180, START + 360
ODD = "<img src=x onerror=\"document.title='run'\">&'); DROP TABLE ktally_usage_v1; --\\ #é"
PERIOD_NS = 10**7
TYPES = [("samples", "count"), ("cpu-clock", "nanoseconds"), ("off-cpu", "nanoseconds"), ("runnable", "nanoseconds"),
         ("page-faults", "count"), ("unheard-of", "bytes"), ("resident_samples", "count"), ("resident", "bytes")]
EVENTS = [{"name": "cpu-clock", "total": "cpu-clock", "samples": "samples", "period": PERIOD_NS},
          {"name": "off-cpu", "total": "off-cpu"}, {"name": "runnable", "total": "runnable"},
          {"name": "page-faults", "total": "page-faults", "read_at": "samples"},
          {"name": "unheard-of", "total": "unheard-of"},
          {"name": "resident", "total": "resident", "samples": "resident_samples"}]


def workloads(version):
    """Each cgroup's labels, and its stacks with their CPU seconds in one interval."""
    return {
        "shop/web": ({"namespace": "shop", "unit": "web.service"},
                     {"main;render": 3 if version == "v2" else 1, "main;parse": 2}),
        "shop/db": ({"namespace": "shop", "unit": "db.service"}, {"main;query": 1}),
        "odd": ({"namespace": ODD}, {f"main;{ODD.replace(';', ',')}": 0.5}),
        "batch": ({}, {"main;crunch": 0.25}),
    }


def number(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + number(value >> 7)


def message(*fields):
    """Encodes pairs of a field's number and its value: a whole number or bytes."""
    return b"".join(number(tag << 3) + number(value) if isinstance(value, int)
                    else number(tag << 3 | 2) + number(len(value)) + value for tag, value in fields)


def profile_of(start_ns, samples):
    """`samples` holds (stack, labels, a value for each of TYPES)."""
    strings, functions = {"": 0}, {}

    def text(value):
        return strings.setdefault(value, len(strings))

    fields = [(1, message((1, text(name)), (2, text(unit)))) for name, unit in TYPES]
    for stack, labels, values in samples:
        fields.append((2, message(
            *((1, functions.setdefault(name, len(functions) + 1)) for name in stack.split(";")[::-1]),
            *((2, value) for value in values),
            *((3, message((1, text(key)), (2, text(value)))) for key, value in labels.items()))))
    for name, index in functions.items():
        fields.append((4, message((1, index), (3, 4096 * index), (4, message((1, index), (2, 7))))))
        fields.append((5, message((1, index), (2, text(name)), (4, text("shop.c")))))
    comments = [f"ktally.event {json.dumps(event)}" for event in EVENTS]
    comments.append('ktally.loss {"kind": "truncated", "reason": "depth", "count": 2}')
    fields += [(13, text(comment)) for comment in comments]
    return message(*fields, *((6, value.encode()) for value in strings), (9, start_ns), (10, 10**10))


def write_store(store, host="alpha", currency="EUR", intervals=INTERVALS):
    store.mkdir()
    for index in range(intervals):
        version = "v1" if index < intervals / 2 else "v2"
        start_ns = (START + 10 * index) * 10**9
        rows = [{"cgroup": "[idle]", "is_cgroup": False, "labels": {}, "cpu_ns": 10**9, "gib_hours": 0,
                 "cost": 0.005, "counts": {}}]
        samples = []
        for cgroup, (own, stacks) in workloads(version).items():
            labels = {"host": host, "version": version, "cgroup": cgroup, "comm": cgroup.split("/")[-1], **own}
            seconds = sum(stacks.values())
            rows.append({"cgroup": cgroup, "is_cgroup": True, "labels": own, "cpu_ns": int(seconds * 1e9),
                         "gib_hours": 1 / 360, "cost": seconds / 100 + 0.001, "extra_cost": 0.001, "counts": {}})
            samples += [(stack, labels, [int(100 * cpu), int(cpu * 1e9), 0, 10**6, 50, 4096,
                                         int(256 * cpu), int(cpu * 2**28)])
                        for stack, cpu in stacks.items()]
            samples.append(("main;accept", {**labels, "wait": "poll"}, [0, 0, 5 * 10**9, 0, 0, 0, 0, 0]))
        usage = {"version": 2, "host": host, "labels": {"version": version}, "start_ns": start_ns,
                 "duration_ns": 10**10, "currency": currency, "has_memory": True, "memory_priced": True,
                 "events": [], "rows": rows}
        name = f"{index + 1:010}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(START + 10 * index + 10))}"
        (store / f"{name}.usage.json.gz").write_bytes(gzip.compress(json.dumps(usage).encode()))
        (store / f"{name}.pb.gz").write_bytes(gzip.compress(profile_of(start_ns, samples)))
    return store


def write_long_store(store):
    """It has 1,000 intervals, and one more a month later, so that the server reads none ahead."""
    write_store(store, intervals=1000)
    usage = json.loads(gzip.decompress(max(store.glob("*.usage.json.gz")).read_bytes()))
    usage["start_ns"] = (START + 31 * 86400 - 10) * 10**9
    (store / "0000001001-20260201T000000Z.usage.json.gz").write_bytes(gzip.compress(json.dumps(usage).encode()))
    return store


class Explorer:
    """A running `ktally serve`."""

    def __init__(self, *words):
        self.log = tempfile.TemporaryFile("w+")
        self.process = subprocess.Popen([KTALLY, "serve", "--listen", "127.0.0.1:0", *map(str, words)],
                                        stdout=subprocess.PIPE, stderr=self.log, text=True, env=ENVIRONMENT)
        self.printed = self.process.stdout.readline().strip()
        self.log.seek(0)
        assert self.printed, self.log.read()
        self.url, _, self.token = self.printed.partition("?token=")
        self.port = urllib.parse.urlsplit(self.url).port

    def ask(self, path, headers=None, method="GET", **query):
        """Returns the status, the body and the notices. In a name, '_' stands for '-'."""
        text = urllib.parse.urlencode({name.replace("_", "-"): value for name, value in query.items()}, True)
        request = urllib.request.Request(f"{self.url}{path}?{text}", method=method,
                                         headers={"Authorization": f"Bearer {self.token}", **(headers or {})})
        try:
            with DIRECT.open(request, timeout=300) as reply:
                return reply.status, reply.read(), json.loads(reply.headers.get("Ktally-Notices", "[]"))
        except urllib.error.HTTPError as error:
            return error.code, error.read(), []

    def get(self, path, **query):
        status, body, _ = self.ask(path, **query)
        assert status == 200, f"{path}: {status} {body}"
        return body

    def children(self):
        pid = self.process.pid
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.log.close()
