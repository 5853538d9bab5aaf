"""The agent against a stand-in for Pyroscope, which enforces the server's default rules."""

import base64
import collections
import gzip
import json
import re
import subprocess
import threading
import time

from agents import FIXTURE, ODD_NAMES, FleetCase, folded, ktally, usages
from intervals import POD, add_interval
from pprof import Profile
from servers import Mock, eventually


class Pyroscope:
    """`script` maps a request's number, from 0, to the reply that it gets instead, or to a
    function that gives that reply."""

    def __init__(self, script=None):
        self.script = script or {}
        self.times, self.headers, self.taken, self.violations = [], [], [], []

    def answer(self, request):
        self.times.append(time.monotonic())
        self.headers.append(request.headers)
        if reply := self.script.get(len(self.times) - 1):
            return reply(request) if callable(reply) else reply
        try:
            self.taken += self.read(request)
        except (AssertionError, KeyError, ValueError) as error:
            self.violations.append(repr(error))
            return 400, b'{"code":"invalid_argument"}', {}
        return 200, b"{}", {}

    def read(self, request):
        assert request.path == "/push.v1.PusherService/Push", request.path
        assert request.headers["Content-Type"] == "application/json"
        found = []
        for series in json.loads(request.body)["series"]:
            labels = {label["name"]: label["value"] for label in series["labels"]}
            assert len(labels) == len(series["labels"]) <= 30, "label count"
            assert labels["__name__"] and labels["service_name"] and "pid" not in labels
            for name, value in labels.items():
                assert re.fullmatch(r"[a-zA-Z_]\w{0,1023}", name) and len(value.encode()) <= 2048, name
            found += [(labels, Profile(base64.b64decode(sample["raw_profile"], validate=True)))
                      for sample in series["samples"]]
        assert sum(profile.size for _, profile in found) <= 2_000_000, "burst"
        for labels, profile in found:
            assert profile.strings[0] == "" and 0 not in profile.ids and len(profile.samples) <= 16000
            assert not any("-" in name for name, _ in profile.types), profile.types
            assert -3600 < profile.time_ns / 1e9 - time.time() < 600, "time window"
            for stack, values, keys in profile.samples:
                assert len(values) == len(profile.types) and len(stack) <= 1000 and "pid" not in keys
                assert len(labels) + len(keys) <= 30, "label count"
        return found

    def totals(self, name, column, key):
        sums = collections.Counter()
        for labels, profile in self.taken:
            if labels["__name__"] == name:
                sums[labels[key]] += sum(values[column] for _, values, _ in profile.samples)
        return sums


class Push(FleetCase):
    def serve(self, script=None, certificate=None):
        self.server = Pyroscope(script)
        return self.own(Mock(self.server.answer, certificate)).url

    def test_pushes_what_the_store_has(self):
        agent = self.agent("--pyroscope", self.serve() + "/", "--pyroscope-tenant", "shop", "--host", "h",
                           "--label", "zone=a", "-e", "page-faults", env={"KTALLY_PYROSCOPE_AUTH": "Bearer t0ken"})
        for name in (*ODD_NAMES, "web.service", "/".join(["long" * 60] * 10)):
            self.cgroup.work(name)
        agent.stop()
        self.assertEqual(self.server.violations, [])
        for name, value in (("process_cpu", "cpu-clock"), ("page_faults", "page-faults")):
            self.assertEqual(self.server.totals(name, -1, "zone"), {"a": sum(folded(self.store, "--value", value).values())})
        self.assertLess({"web.service", *(f"{self.cgroup.name}/{name}" for name in ODD_NAMES.values())},
                        set(self.server.totals("process_cpu", 0, "service_name")))
        cpu = next(profile for labels, profile in self.server.taken if labels["__name__"] == "process_cpu")
        self.assertEqual((cpu.types, cpu.period_type),
                         ([("samples", "count"), ("cpu", "nanoseconds")], [("cpu", "nanoseconds")]))
        self.assertEqual({(headers["X-Scope-OrgID"], headers["Authorization"]) for headers in self.server.headers},
                         {("shop", "Bearer t0ken")})

    def test_splits_a_large_profile_and_resumes_after_the_wait_asked_for(self):
        self.store.mkdir()
        name = time.strftime("0000000001-%Y%m%dT%H%M%SZ", time.gmtime())
        stacks = [f"main;f{i % 200};g{i // 200} 1\n" for i in range(17000)]
        stacks += [f"main;{'wide' * 200}{i} 1\n" for i in range(3000)]
        (self.folder / "big.folded").write_text("".join(stacks))
        ktally("report", self.folder / "big.folded", "-o", self.store / f"{name}.pb.gz")
        usage = {**usages(FIXTURE / "store")[0], "start_ns": time.time_ns()}
        (self.store / f"{name}.usage.json.gz").write_bytes(gzip.compress(json.dumps(usage).encode()))
        agent = self.agent("--pyroscope", self.serve({1: (429, b"", {"Retry-After": 1})}), "--interval", "1h")
        agent.until("ktally_sink_sent_intervals_total")
        self.assertEqual(self.server.violations, [])
        self.assertEqual(self.server.totals("samples", 0, "host"), {"a": 20000})
        self.assertGreaterEqual(self.server.times[2] - self.server.times[1], 1)

    def test_a_service_outlives_its_containers(self):
        unnamed = {key: POD[key] for key in ("pod", "unit", "container")}
        waits = [{}, {"wait": "lock"}, {"wait": "queued", "behind": "b"}]
        rows = [({"cgroup": "a", **POD, **wait}, "main", 1) for wait in waits]
        rows += [({"cgroup": "b", **POD, "container": "b" * 64}, "main", 10), ({"cgroup": "c", **unnamed}, "main", 20),
                 ({"cgroup": "d", **POD, "namespace": "test"}, "main", 30), ({"cgroup": ""}, "main", 40)]
        add_interval(self.store, rows, labels={f"own{number}": "x" for number in range(20)})
        self.agent("--pyroscope", self.serve(), "--interval", "1h").until("ktally_sink_sent_intervals_total")
        self.assertEqual(self.server.violations, [])
        self.assertEqual(self.server.totals("process_cpu", 0, "service_name"),
                         {"shop/web": 13, "unknown_service": 20, "test/web": 30, "/": 40})
        labels, profile = next(series for series in self.server.taken if series[0]["cgroup"] == "a")
        self.assertEqual([own for _, _, own in profile.samples], waits)
        self.assertEqual([labels[key] for key in ("namespace", "pod_name", "container_name", "workload")],
                         ["shop", POD["pod_name"], "nginx", "web"])

    def test_resident_memory_is_memory_in_use(self):
        add_interval(self.store, [({"cgroup": "a", "memory": kind}, "main", 2) for kind in ("anon", "cache")], level=True)
        self.agent("--pyroscope", self.serve(), "--interval", "1h").until("ktally_sink_sent_intervals_total")
        ((labels, profile),) = self.server.taken
        self.assertEqual((labels["__name__"], profile.types), ("memory", [("inuse_space", "bytes")]))
        self.assertEqual(profile.samples, [(["main"], [2000], {"memory": kind}) for kind in ("anon", "cache")])

    def test_a_timeout_is_counted_and_not_repeated(self):
        add_interval(self.store, [({"cgroup": name}, "main", 1) for name in "abc"])
        broken = b"upstream connect error or disconnect/reset before headers. reset reason: connection termination"
        agent = self.agent("--pyroscope", self.serve({0: (408, b"", {}), 2: (503, broken, {})}), "--interval", "1h")
        agent.until("ktally_sink_sent_intervals_total")
        self.assertEqual(agent.total("ktally_sink_unknown_total"), 2)
        self.assertEqual(self.server.totals("process_cpu", 0, "cgroup"), {"c": 1})

    def record(self, *names):
        """Stores one interval with work in each of these cgroups, and returns their samples."""
        agent = self.agent("--interval", "1h")
        for name in names:
            self.cgroup.work(name)
        agent.stop()
        samples = collections.Counter()
        for stack, count in folded(self.store, "--by", "cgroup").items():
            samples[stack.split(";")[0]] += count
        return samples

    def test_a_refused_series_holds_back_no_other(self):
        def limit(request):
            series = self.server.read(request)
            self.server.taken += [one for one in series if not one[0]["cgroup"].endswith("/b")]
            if any(labels["cgroup"].endswith("/b") for labels, _ in series):
                return 429, b'{"code":"resource_exhausted","message":"Maximum active series limit exceeded"}', {}
            return 200, b"{}", {}

        samples = self.record("a", "b", "c")
        agent = self.agent("--pyroscope", self.serve(dict.fromkeys(range(99), limit)), "--interval", "1h")
        agent.until("ktally_sink_refused_intervals_total")
        del samples[f"{self.cgroup.name}/b"]
        self.assertEqual(self.server.totals("process_cpu", 0, "cgroup"), samples)

    def test_nothing_that_was_taken_is_sent_twice(self):
        def take_and_hang_up(request):
            self.server.taken += self.server.read(request)

        def take_and_kill(request):
            take_and_hang_up(request)
            eventually(lambda: agents, "the agent is known")[0].kill()

        agents, samples = [], self.record("a", "b", "c", "d")
        # Request 1 comes on a connection that is reused, and request 2 asks if the server is back.
        url = self.serve({1: take_and_hang_up, 3: take_and_kill})
        agents.append(self.agent("--pyroscope", url, "--interval", "1h"))
        agents[0].process.wait(60)
        self.assertIn("may or may not have arrived", agents[0].log)
        agent = self.agent("--pyroscope", url, "--interval", "1h")
        agent.until("ktally_sink_sent_intervals_total")
        self.assertEqual(agent.total("ktally_sink_unknown_total"), 1)
        self.assertEqual(self.server.totals("process_cpu", 0, "cgroup"), samples)

    def test_refusal_is_set_aside_and_quotes_no_secret(self):
        echo = b"bad: hunter2 in Basic " + base64.b64encode(b"me:hunter2")
        agent = self.agent("--pyroscope", self.serve({0: (400, echo, {})}).replace("//", "//me:hunter2@"))
        self.cgroup.work("a")
        agent.until("ktally_sink_refused_intervals_total")
        self.cgroup.work("b")
        agent.stop()
        self.assertIn(f"{self.cgroup.name}/b", self.server.totals("process_cpu", 0, "cgroup"))
        self.assertEqual(len(list(self.store.glob("refused-pyroscope/*.pb.gz"))), 1)
        self.assertIn("HTTP 400: bad:", agent.log)
        self.assertNotRegex(agent.log, "hunter2|bWU6")

    def test_tls_is_verified(self):
        certificate = self.folder / "server.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-addext",
                        "subjectAltName=IP:127.0.0.1", "-keyout", certificate, "-out", certificate],
                       check=True, capture_output=True)
        url = self.serve(certificate=certificate)
        agent = self.agent("--pyroscope", url)
        self.cgroup.work("a")
        agent.until("ktally_sink_failures_total")
        agent.stop()
        self.assertIn("certificate", agent.log)
        self.assertEqual(self.server.times, [])
        self.agent("--pyroscope", url, "--ca-file", certificate).stop()
        self.assertEqual(sum(self.server.totals("process_cpu", 0, "host").values()), sum(folded(self.store).values()))

    def test_silent_sinks_delay_no_drain(self):
        asked, released = threading.Semaphore(0), threading.Event()

        def hang(_):
            asked.release()
            released.wait()

        url = self.own(Mock(hang)).url
        self.addCleanup(released.set)
        agent = self.agent("--pyroscope", url, "--clickhouse", url)
        self.cgroup.work("a")
        self.assertTrue(asked.acquire(timeout=60) and asked.acquire(timeout=60))
        self.cgroup.work("b")  # the series that hangs is never sent again, so this is what waits
        agent.settle()
        self.assertEqual(agent.total("ktally_sink_failures_total"), 0)
        released.set()
        agent.stop()
        self.assertIn("intervals not yet sent to pyroscope", agent.log)
