"""Flame graphs of a recording with two events and two cgroups. flame.bats makes it."""

import gzip
import json
import os
import re
from pathlib import Path
from subprocess import check_output
from xml.etree import ElementTree

from flame_page import PageTest, ktally

PROFILE, CGROUP = os.environ["PROFILE"], os.environ["CGROUP"]
RATIO = "page-faults/cpu-clock"
METRICS = [
    "mixed=max(page\\-faults, 5) / (cpu\\-clock + 1e6) * 1e6 - min(2, page\\-faults % 7)",
    "chosen=d_ratio(page\\-faults, cpu\\-clock) if page\\-faults > 3 | cpu\\-clock < 1 else -1",
]


class RecordedTest(PageTest):
    """The program `busy` only computes, and the program `faulting` only faults."""

    def multiplexed(self):
        """The profile, with a comment that says its clock had half of the time on a counter."""
        event = {"name": "cpu-clock", "total": "cpu_clock", "samples": "samples", "period": 1001001}
        event["multiplexing"] = {"enabled_ns": 2, "running_ns": 1, "samples_per_turn": 4}
        text = f"ktally.event {json.dumps(event)}"
        proto = ["protoc-c", f"--proto_path={Path(__file__).parents[2]}/src/format", "pprof.proto"]
        fields = check_output([*proto, "--decode=kt.pb.Profile"], input=gzip.open(PROFILE).read()).decode()
        fields += f"comments: {len(re.findall('^strings:', fields, re.M))} strings: {json.dumps(text)}"
        path = self.folder / "multiplexed.pb"
        path.write_bytes(check_output([*proto, "--encode=kt.pb.Profile"], input=fields.encode()))
        self.assertIn("scaled: counted 50.0%", ktally("report", path))
        return path

    def test_width_by_each_event(self):
        self.open(PROFILE)
        self.assertIn("busy", self.hover(1, 0.1))
        self.choose("width", "page-faults/period=50/")
        self.assertIn("faulting", self.hover(1, 0.1))

    def test_colour_by_ratio_in_page_and_picture(self):
        self.open(PROFILE)
        self.assertEqual([self.hue(1, 0.1), self.hue(1, 0.9)], ["plain", "plain"])
        self.press("c")
        self.assertEqual([self.hue(1, 0.1), self.hue(1, 0.9)], ["blue", "orange"])
        self.assertIn("too few samples", self.text("legend"))
        in_page = ["#%02x%02x%02x" % tuple(self.pixel(1, share)[:3]) for share in (0.1, 0.9)]

        ktally("report", PROFILE, "--ratio", RATIO, "-o", self.folder / "ratio.svg")
        fills = {
            box.findtext("{*}title").split()[0]: box.find("{*}rect").get("fill")
            for box in ElementTree.parse(self.folder / "ratio.svg").findall("{*}g[{*}title]")
        }
        self.assertEqual([fills["busy"], fills["faulting"]], in_page)

    def test_cgroup_filter_covers_descendants(self):
        self.open(PROFILE)
        self.choose("cgroup", f"{CGROUP}/b")
        self.assertIn("faulting", self.hover(1, 0.1))
        self.choose("cgroup", f"{CGROUP}/a")
        self.assertIn("busy", self.hover(1, 0.9))
        self.choose("cgroup", CGROUP)
        self.assertIn("faulting", self.hover(1, 0.9))

    def test_a_diff_of_recordings_is_coloured_by_amount(self):
        ktally("report", PROFILE, PROFILE, "-o", self.folder / "twice.pb.gz")
        self.open(self.folder / "twice.pb.gz", "--diff", PROFILE)
        self.assertEqual(self.hue(1, 0.1), "orange")
        self.assertIn("(+100.0%)", self.text("summary"))

    def test_ratios_and_intervals_are_those_of_report(self):
        """In the inverted view the first row is each function, whose ratio includes its callees."""
        options = [[PROFILE, "--ratio", RATIO], *([PROFILE, "--metric", metric] for metric in METRICS)]
        for option in (*options, [self.multiplexed(), "--ratio", RATIO]):
            table = ktally("report", *option, "--by", "none", "--format", "json")
            rows = {}
            for row in map(json.loads, table.splitlines()):
                rows[row["function"]] = rows[f"{row['function']} [{os.path.basename(row['file'] or '')}]"] = row
            self.open(*option)
            self.press("i")
            estimates = self.evaluate(
                "graph.tree.root.children.map(frame => [frame.text, formulas[0].estimate(frame.sumsWithCallees)])"
            )
            self.assertGreater(len(estimates), 3)
            for name, estimate in estimates:
                self.assertEqual(estimate["reliable"], rows[name]["ratio_reliable"], name)
                self.assertEqual(estimate["scaled"], rows[name].get("ratio_scaled", 0), name)
                for key, field in (("value", "ratio"), ("low", "ratio_low"), ("high", "ratio_high")):
                    expected = rows[name][field]
                    self.assertAlmostEqual(estimate[key], expected, delta=abs(expected) * 1e-5, msg=name)
