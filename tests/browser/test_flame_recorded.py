"""Flame graphs of a recording with two events and two cgroups. flame.bats makes it."""

import json
import os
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

    def test_ratios_and_intervals_are_those_of_report(self):
        """In the inverted view the first row is each function's self, which `report` also sums."""
        for option in (["--ratio", RATIO], *(["--metric", metric] for metric in METRICS)):
            table = ktally("report", PROFILE, *option, "--self", "--by", "none", "--format", "json")
            rows = {row["function"]: row for row in map(json.loads, table.splitlines())}
            self.open(PROFILE, *option)
            self.press("i")
            estimates = self.browser.execute_script(
                """return graph.tree.root.children.map(frame =>
                       [frame.text, formulas[0].estimate(frame.sums)])"""
            )
            self.assertGreater(len(estimates), 3)
            for name, estimate in estimates:
                self.assertEqual(estimate["reliable"], rows[name]["ratio_reliable"], name)
                for key, field in (("value", "ratio"), ("low", "ratio_low"), ("high", "ratio_high")):
                    expected = rows[name][field]
                    self.assertAlmostEqual(estimate[key], expected, delta=abs(expected) * 1e-5, msg=name)
