"""The chargeback report: an agent beside pods, and its bills from the store and from ClickHouse."""

import functools
import http.server
import json
import threading

from agents import FleetCase, folded, ktally
from servers import ClickHouse, eventually

PODS = {"shop": ("web-7c5ddbdf54-x2k9p", "300m"), "data": ("db-0", "50m")}


def bill(*words):
    rows = [json.loads(line) for line in ktally("cost", "--format", "json", *words).splitlines()]
    return sorted(({key: float(f"{value:.7g}") if isinstance(value, float) else value for key, value in row.items()}
                   for row in rows), key=repr)


class Chargeback(FleetCase):
    def lay_out_pods(self):
        """Returns the containers' cgroups, and the URL of a stand-in for the kubelet."""
        items, cgroups = [], []
        (self.folder / "log/containers").mkdir(parents=True)
        for number, (namespace, (name, cpu)) in enumerate(PODS.items()):
            uid, container = f"0b8e2f1c-5d3a-4c7e-9f10-{number:012}", str(number) * 64
            logs = self.folder / f"log/pods/{namespace}_{name}_{uid}/app"
            logs.mkdir(parents=True)
            (self.folder / f"log/containers/{name}_{namespace}_app-{container}.log").symlink_to(logs / "0.log")
            cgroups.append(f"kubepods/pod{uid}/{container}")
            self.cgroup.child(cgroups[-1])
            items.append({"metadata": {"uid": uid},
                          "spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}})
        (self.folder / "pods").write_text(json.dumps({"items": items}))
        kubelet = http.server.HTTPServer(
            ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=self.folder))
        threading.Thread(target=kubelet.serve_forever, daemon=True).start()
        return cgroups, f"http://127.0.0.1:{kubelet.server_port}"

    def test_both_sources_agree(self):
        server = self.own(ClickHouse(self.folder / "server"))
        server.launch()
        cgroups, kubelet = self.lay_out_pods()
        options = ("--pod-logs", self.folder / "log/pods", "--kubelet", kubelet, "--host-hour", 3600)
        for charge in ("usage", "reserved"):
            agent = self.agent(*options, "--charge", charge, "--interval", "250ms")
            for cgroup in [*cgroups, "plain.service"]:
                self.cgroup.work(cgroup)
            eventually(lambda: any('namespace="shop"' in key and 'container_name="app"' in key
                                   for key in agent.metrics()), "/metrics has the names")
            agent.settle()
            agent.stop()
        server.wait()
        agent = self.agent("--clickhouse", server.url, "--batch", 1, "--interval", "1h")
        eventually(lambda: not agent.total("ktally_sink_waiting_intervals"), "the queue drains")
        agent.kill()

        for words in ("", "--depth 3", "--by namespace", "--by host,namespace,workload --charge usage",
                      "--by cgroup,container_name --charge reserved", "--by namespace -I 1s",
                      "--where namespace=shop --charge reserved --cpu-hour 1"):
            with self.subTest(words):
                self.assertEqual(bill("--clickhouse", server.url, *words.split()),
                                 bill("--store", self.store, *words.split()))
        rows = {row["namespace"]: row
                for row in bill("--clickhouse", server.url, "--by", "namespace", "--charge", "reserved")}
        self.assertEqual(set(rows), {*PODS, "[none]", "[idle]", "[other]"})
        self.assertGreater(rows["shop"]["unused_cost"], rows["data"]["unused_cost"])
        stacks = folded("--clickhouse", server.url, "--by", "namespace,workload")
        self.assertLessEqual({("shop", "web"), ("data", "db")}, {tuple(stack.split(";")[:2]) for stack in stacks})
