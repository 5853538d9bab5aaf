"""The agent against a receiver made of OpenTelemetry's own generated classes."""

import collections
import gzip
import re
import subprocess
import time

from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceRequest, ExportProfilesServiceResponse)

from agents import ODD_NAMES, STEPS, FleetCase, folded
from intervals import PERIOD, POD, add_interval, message
from servers import Mock

PROTOBUF = {"Content-Type": "application/x-protobuf"}
Sample = collections.namedtuple("Sample", "resource type attributes frames value")
Frame = collections.namedtuple("Frame", "name type file build_id")


def partial(rejected, text):
    response = ExportProfilesServiceResponse(partial_success={"rejected_profiles": rejected, "error_message": text})
    return 200, response.SerializeToString(), PROTOBUF


def read_samples(request):
    """Checks a request against the schema's rules."""
    size, tables = request.ByteSize(), request.dictionary
    request.DiscardUnknownFields()
    assert request.ByteSize() == size <= 2_000_000, "unknown fields, or too large"
    strings = tables.string_table
    assert strings[0] == "" and len(set(strings)) == len(strings)
    for name in ("mapping", "location", "function", "link", "attribute", "stack"):
        entries = [entry.SerializeToString() for entry in getattr(tables, f"{name}_table")]
        assert entries[0] == b"" and len(set(entries)) == len(entries), name

    def attributes(owner):
        pairs = [tables.attribute_table[index] for index in owner.attribute_indices]
        return {strings[pair.key_strindex]: pair.value.string_value for pair in pairs}

    def frames(location):
        mapping = tables.mapping_table[location.mapping_index]
        return [Frame(strings[tables.function_table[line.function_index].name_strindex],
                      attributes(location).get("profile.frame.type"), strings[mapping.filename_strindex],
                      attributes(mapping).get("process.executable.build_id.gnu")) for line in location.lines]

    locations = [frames(location) for location in tables.location_table]
    for resource in request.resource_profiles:
        labels = {pair.key: pair.value.string_value for pair in resource.resource.attributes}
        assert len(labels) == len(resource.resource.attributes)
        (scope,) = resource.scope_profiles
        assert scope.scope.name == "ktally"
        for profile in scope.profiles:
            assert len(profile.profile_id) == 16 and profile.period > 0 and 0 < len(profile.samples) <= 16000
            assert abs(profile.time_unix_nano / 1e9 - time.time()) < 3600 and profile.duration_nano
            kind = ":".join(strings[index] for one in (profile.sample_type, profile.period_type)
                            for index in (one.type_strindex, one.unit_strindex))
            for sample in profile.samples:
                (value,) = sample.values
                stack = [frame for index in tables.stack_table[sample.stack_index].location_indices
                         for frame in locations[index]]
                yield Sample(labels, kind, attributes(sample), stack[::-1], value)


class Export(FleetCase):
    def serve(self, script=None):
        """`script` maps a request's number to the reply that it gets instead; None hangs up."""
        self.requests, self.taken, self.violations = [], [], []

        def answer(request):
            self.requests.append((time.monotonic(), request.headers, request.body))
            if len(self.requests) - 1 in (script or {}):
                return script[len(self.requests) - 1]
            try:
                assert request.path == "/base/v1development/profiles", request.path
                assert request.headers["Content-Type"] == PROTOBUF["Content-Type"]
                assert request.headers["Content-Encoding"] == "gzip"
                self.taken += read_samples(ExportProfilesServiceRequest.FromString(gzip.decompress(request.body)))
            except Exception as error:
                self.violations.append(repr(error))
            return 200, b"", PROTOBUF

        self.addCleanup(lambda: self.assertEqual(self.violations, []))
        return self.own(Mock(answer)).url + "/base"

    def total(self, kind="samples:count:cpu:nanoseconds"):
        return sum(sample.value for sample in self.taken if sample.type == kind)

    def test_exports_what_the_store_has(self):
        agent = self.agent("--otlp", self.serve(), "--host", "h", "--label", "zone=a", "-e", "page-faults", "--inline",
                           "--otlp-tenant", "shop", env={"KTALLY_OTLP_AUTH": "Header Api-Key: s3cret"})
        for name in (*ODD_NAMES, "web.service"):
            self.cgroup.work(name)
        self.cgroup.start("web.service", "/usr/bin/python3", "-c",
                          "import time\nwhile time.process_time() < 0.5: sum(range(999))").wait()
        agent.stop()
        for kind, value in (("samples:count:cpu:nanoseconds", "samples"), ("cpu:nanoseconds:cpu:nanoseconds", "cpu-clock"),
                            ("page_faults:count:page_faults:count", "page-faults")):
            stacks, expected = collections.Counter(), collections.Counter()
            for sample in self.taken:
                names = [frame.name + "_[k]" * (frame.type == "kernel") for frame in sample.frames]
                if sample.type == kind:
                    stacks[";".join([sample.attributes["thread.name"], *names])] += sample.value
            for stack, count in folded(self.store, "--value", value).items():
                expected[re.sub(r" \([^;]*:\d+\)(?=;|$)", "", stack)] += count
            self.assertEqual(stacks, expected)
        frames = {frame for sample in self.taken for frame in sample.frames}
        self.assertLessEqual({"native", "kernel", "cpython"}, {frame.type for frame in frames})
        note = re.search(r"Build ID: (\w+)", subprocess.check_output(["readelf", "-n", STEPS], text=True))[1]
        self.assertIn(Frame("main", "native", str(STEPS), note), frames)
        self.assertIn({"host.name": "h", "zone": "a", "cgroup": f"{self.cgroup.name}/web.service", "unit": "web.service",
                       "service.name": "web.service"}, [sample.resource for sample in self.taken])
        self.assertLess({f"{self.cgroup.name}/{name}" for name in ODD_NAMES.values()},
                        {sample.resource["cgroup"] for sample in self.taken})
        self.assertEqual({(headers["Api-Key"], headers["X-Scope-OrgID"]) for _, headers, _ in self.requests}, {("s3cret", "shop")})

    def test_pods_follow_the_conventions(self):
        add_interval(self.store, [({"cgroup": "p", "comm": "a", "wait": "queued", "behind": "q", **POD}, "main", 3),
                                  ({"cgroup": "d", "container": "d" * 64, "container_name": "db", "workload": "db"}, "main", 4)])
        self.agent("--otlp", self.serve(), "--interval", "1h").until("ktally_sink_sent_intervals_total")
        docker, pod = (sample for sample in self.taken if sample.type.startswith("cpu"))
        self.assertEqual(docker.resource, {"host.name": "h", "cgroup": "d", "container.id": "d" * 64,
                                           "container.name": "db", "workload": "db", "service.name": "db"})
        self.assertEqual(pod.resource, {"host.name": "h", "cgroup": "p", "service.name": "shop/web", "workload": "web",
                                        "k8s.namespace.name": "shop", "k8s.pod.name": POD["pod_name"], "k8s.pod.uid": POD["pod"],
                                        "k8s.container.name": "nginx", "container.id": POD["container"], "unit": POD["unit"]})
        self.assertEqual((pod.attributes, pod.value), ({"thread.name": "a", "wait": "queued", "behind": "q"}, 3 * PERIOD))

    def test_resident_memory_is_memory_in_use(self):
        add_interval(self.store, [({"cgroup": "a", "memory": "anon"}, "main", 2)], level=True)
        self.agent("--otlp", self.serve(), "--interval", "1h").until("ktally_sink_sent_intervals_total")
        self.assertEqual([(sample.type, sample.attributes, sample.value) for sample in self.taken],
                         [("inuse_space:bytes:inuse_space:bytes", {"memory": "anon"}, 2000)])

    def test_splits_a_large_interval_and_resumes_after_a_restart(self):
        rows = [({"cgroup": "a"}, f"main;f{i % 200};g{i // 200}", 1) for i in range(17000)]
        add_interval(self.store, rows + [({"cgroup": "b"}, f"main;{'wide' * 200}{i}", 1) for i in range(3000)])
        url = self.serve({1: (429, b"", {"Retry-After": 1}), 2: (503, b"", {"Retry-After": 3600})})
        agent = self.agent("--otlp", url, "--interval", "1h")
        agent.until("ktally_sink_failures_total", 2)
        agent.kill()
        self.agent("--otlp", url, "--interval", "1h").until("ktally_sink_sent_intervals_total")
        self.assertEqual(self.total(), 20000)
        self.assertGreaterEqual(self.requests[2][0] - self.requests[1][0], 1)
        self.assertEqual(self.requests[1][2], self.requests[3][2])

    def test_each_kind_of_reply(self):
        for count in (1, 2, 4, 8, 16):
            add_interval(self.store, [({"cgroup": "a"}, "main", count)])
        url = self.serve({0: partial(1, "too old"), 1: (400, message((1, 3), (2, b"bad t0ken\x1b[2J")), PROTOBUF),
                          2: (500, b"", {}), 3: (401, b"", {}), 4: partial(0, "deprecated"),
                          5: (200, b"<html>Welcome</html>", {})})
        agent = self.agent("--otlp", url, "--interval", "1h", env={"KTALLY_OTLP_AUTH": "Bearer t0ken"})
        agent.until("ktally_sink_sent_intervals_total", 2)
        self.assertEqual([agent.total(f"ktally_sink_{name}_total") for name in ("refused_intervals", "unknown", "failures")],
                         [3, 1, 2])
        self.assertEqual((self.total(), len(self.requests), self.requests[0][1]["Authorization"]), (16, 7, "Bearer t0ken"))
        self.assertEqual(len(list(self.store.glob("refused-otlp/*.pb.gz"))), 3)
        for text in ("rejected 1 of its profiles: too old", "HTTP 400: bad ***** [2J", "warns: deprecated",
                     "check the credentials in KTALLY_OTLP_AUTH", "does not answer as OTLP/HTTP does"):
            self.assertIn(text, agent.log)
