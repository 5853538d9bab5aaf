"""/metrics, as a real Prometheus and promtool see it."""

import json
import os
import socket
import subprocess
import urllib.error
import urllib.parse

from agents import ODD_NAMES, STEPS, FleetCase, ktally, usages
from servers import ROOT, eventually, fetch, free_port

CPU = "ktally_cgroup_cpu_seconds_total"


class Scrape(FleetCase):
    def start_prometheus(self, agent):
        config = {"global": {"scrape_interval": "100ms", "evaluation_interval": "100ms"},
                  "rule_files": [str(ROOT / "packaging/prometheus/ktally.rules.yml")],
                  "scrape_configs": [{"job_name": "ktally", "static_configs": [{"targets": [agent.url[7:]]}],
                                      "scrape_interval": "200ms"}]}
        (self.folder / "prometheus.yml").write_text(json.dumps(config))
        self.address = f"127.0.0.1:{free_port()}"
        process = subprocess.Popen(["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb",
                                    f"--web.listen-address={self.address}"], cwd=self.folder, stderr=subprocess.DEVNULL)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)

    def query(self, text):
        reply = fetch(f"http://{self.address}/api/v1/query?" + urllib.parse.urlencode({"query": text}))
        return {row["metric"].get("cgroup"): float(row["value"][1]) for row in json.loads(reply)["data"]["result"]}

    def test_rules_give_the_ratios_of_stat(self):
        agent = self.agent("--count", "page-faults,task-clock,context-switches", "--cpu-hour", 1, "--label", 'team=a"b')
        self.start_prometheus(agent)
        for name in (*ODD_NAMES, b"bad\xfe\tcaf\xc3\xa9", "web.service"):
            self.cgroup.work(name, 100)
        agent.settle()
        subprocess.run(["promtool", "check", "metrics"], input=fetch(agent.url + "/metrics"), check=True)
        web = f"{self.cgroup.name}/web.service"
        before = agent.metrics()[f'{CPU}{{cgroup="{web}",unit="web.service"}}']
        first = eventually(lambda: self.query(CPU), "a scrape")
        self.assertEqual(first[web], before)
        self.assertLess({f"{self.cgroup.name}/{name}" for name in ODD_NAMES.values()}, set(first))

        # A young series counts from zero, so stat must see all that this cgroup ever uses.
        output, job = self.folder / "stat.json", self.cgroup.child("job")
        name = f"{self.cgroup.name}/job"
        ktally("stat", "-j", "-o", output, "-G", name, "-e", "page-faults,task-clock", "--",
               STEPS, "join", job, "touch", 5000, "spin", 300)
        rows = [json.loads(line) for line in output.read_text().splitlines() if line.startswith("{")]
        faults = next(row for row in rows if row.get("event") == "page-faults")
        expected = float(faults["metric-value"]) * {"/sec": 1, "K/sec": 1e3, "M/sec": 1e6}[faults["metric-unit"]]
        rates = "cgroup_event:ktally_events:rate5m"
        agent.settle()
        # stat divides by task-clock, and the rule by the scheduler's time, which leaves out steal.
        steal = f'{rates}{{event="task-clock"}} / 1e9 / ignoring(event) cgroup:ktally_cpus:rate5m'
        rule = f'cgroup_event:ktally_events_per_cpu_second:rate5m{{event="page-faults"}} / ignoring(event) ({steal})'
        eventually(lambda: abs(self.query(rule).get(name, 0) / expected - 1) < 0.01, "the rule gives stat's ratio")
        self.cgroup.work("web.service")
        share = 'cgroup_event:ktally_running_share:rate5m{event="page-faults"}'
        self.assertAlmostEqual(eventually(lambda: self.query(share).get(web), "a running share"), 1, 2)

        for panel in json.loads((ROOT / "packaging/grafana/ktally.json").read_text())["panels"]:
            text = panel["targets"][0]["expr"].replace("$instance", ".*").replace("$cgroup", ".*")
            needs_more = any(word in text for word in ("cycles", "memory_bytes", "sink", "namespace"))
            self.assertTrue(self.query(text) or needs_more, panel["title"])

    def test_a_job_that_ends_before_its_first_scrape_reaches_the_dashboard(self):
        agent = self.agent("--cpu-hour", 1)
        self.cgroup.work("job", 100)
        self.cgroup.child("job").rmdir()
        agent.settle()
        self.start_prometheus(agent)
        job = f"{self.cgroup.name}/job"
        used = agent.metrics()[f'{CPU}{{cgroup="{job}"}}']
        self.assertGreater(used, 0.05)
        for panel in json.loads((ROOT / "packaging/grafana/ktally.json").read_text())["panels"][:2]:
            text = panel["targets"][0]["expr"].replace("$instance", ".*").replace("$cgroup", ".*")
            self.assertAlmostEqual(eventually(lambda text=text: self.query(text).get(job), panel["title"]) * 300, used)

    def test_series_are_bounded_and_add_up(self):
        agent = self.agent("--max-cgroups", 5, "--linger", "1s")

        def names():
            return {key.split('"')[1].removeprefix(self.cgroup.name) for key in agent.metrics() if key.startswith(CPU)}

        self.cgroup.work("a/kept", 5)
        self.cgroup.work("a/gone", 5)
        self.cgroup.child("a/gone").rmdir()
        eventually(lambda: {"/a/kept", "/a/gone"} <= names(), "a removed cgroup is shown")
        for name in ("a/x", "a/y/z", "b"):
            self.cgroup.work(name, 5)
        agent.settle()
        self.assertLessEqual(len(names()), 5)
        eventually(lambda: "/a/gone" not in names(), "the removed cgroup goes")
        self.assertIn("/a/kept", names())
        self.cgroup.work("c", 5)
        agent.settle()
        shown = agent.total(CPU)
        agent.stop()
        rows = [row for usage in usages(self.store) for row in usage["rows"]]
        self.assertIn(f"{self.cgroup.name}/a/y/z", {row["cgroup"] for row in rows})
        self.assertAlmostEqual(shown, sum(row["cpu_ns"] for row in rows if "gone" not in row["cgroup"]) / 1e9)

    def test_slow_clients_shut_no_one_out(self):
        agent, askers = self.agent(), []
        descriptors = len(os.listdir(f"/proc/{agent.process.pid}/fd"))
        for number in range(300):
            self.cgroup.work(f"{number}{'x' * 200}", 0)
        agent.settle()
        # Silent clients, slow askers, and those that never read a page that their buffers cannot hold.
        for start in (b"", b"GET /metrics HTTP/1.1\r\nHost: x\r\nX: ", b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n") * 200:
            client = self.enterContext(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            client.connect(("127.0.0.1", int(agent.url.rsplit(":", 1)[1])))
            client.sendall(start)
            if b"X: " in start:
                askers.append(client)
        agent.settle()
        self.assertEqual(fetch(agent.url + "/healthz"), b"ok\n")
        # The newest asker was never idle for long, so the answers above did not wait for a timeout.
        askers[-1].sendall(b"a\r\n\r\n")
        self.assertIn(b"200 OK", askers[-1].recv(100))
        self.assertLess(len(os.listdir(f"/proc/{agent.process.pid}/fd")), descriptors + 100)
        for status, path, body in ((404, "/other", None), (405, "/metrics", b"")):
            with self.assertRaises(urllib.error.HTTPError) as caught:
                fetch(agent.url + path, body)
            self.assertEqual(caught.exception.code, status)
