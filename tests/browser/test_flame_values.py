"""Flame graphs of profiles with several values: diffs, ratios, prices, states and times."""

import json
import random
from xml.etree import ElementTree

from selenium.webdriver import Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder

from flame_page import PADDING, PageTest, ktally
from made_profiles import row, write_profile


class ValuesTest(PageTest):
    def profile(self, name, work):
        rows = [row("main;work", work), row("main;idle;sleep", asleep=500), row("main;log", 48, cgroup="side")]
        return write_profile(self.folder / name, [*rows, row("main;log;flush", 12, runnable=4, cgroup="side")])

    def test_a_diff_follows_the_width_and_gives_both_times(self):
        self.open(self.profile("after.pb", 1152), "--diff", self.profile("before.pb", 452), "--cpu-hour", 3600)
        self.assertIn("work", self.hover(2, 0.5))
        facts = self.facts()
        self.assertEqual([facts["before"], facts["after"], facts["difference"]], ["4.52 s", "11.5 s", "+7 s (×2.55)"])
        self.assertEqual(facts["cost"], "4.52 → 11.52 (+7.00)")
        name, cells = next(iter(self.listed().items()))
        self.assertEqual([name, cells["Δ self"], cells["Cost"], cells["Δ cost"]], ["work", "+7 s", "11.52", "+7.00"])

        self.choose("width", "off-cpu")
        self.assertEqual([self.hover(3, 0.5), self.hue(3, 0.5)], ["100.00% sleep", "plain"])
        self.assertEqual([self.facts()["before"], self.facts()["difference"]], ["5 s", "0 (no change)"])
        self.assertIn("5 s before and 5 s after", self.text("summary"))

    def test_held_memory_has_its_error_and_price_and_is_never_a_rate(self):
        before = write_profile(self.folder / "less.pb", [row("main;hoard", 9, mib=300)], seconds=36)
        after = write_profile(self.folder / "more.pb", [row("main;hoard", 9, mib=400)], seconds=36)
        self.open(after, "--diff", before, "--per-second", view="width=resident")
        self.hover(2, 0.5)
        self.assertEqual(self.facts()["resident"], "400 MiB (100.00%) ± 39.2 MiB in 400 samples")
        self.assertEqual(self.facts()["difference"], "+100 MiB (×1.33)")
        self.open(after, "--value", "resident", "--gib-hour", 1024)
        self.assertEqual(self.listed()["hoard"]["Cost"], "4.00")

    def test_equal_profiles_have_equal_shares_in_a_cgroup(self):
        same = self.profile("same.pb", 540)
        self.open(same, "--diff", same, view="cgroup=side&colour=share")
        self.hover(3, 0.1)
        self.assertEqual([self.facts()["share"], self.hue(3, 0.1)], ["20.00% → 20.00% (0.00 points)", "plain"])

    def test_a_zoom_outlasts_a_width_that_lacks_it(self):
        self.open(self.profile("one.pb", 100), view="zoom=main;log")
        self.choose("width", "runnable")
        self.assertTrue(self.browser.current_url.endswith("#width=runnable&zoom=main;log"))
        self.choose("width", "off-cpu")
        self.assertEqual(self.text("note"), "log has no off-cpu here, so this is main.")
        self.choose("width", "cpu-clock")
        self.assertEqual([self.hover(2, 0.9), self.find("note").is_displayed()], ["37.50% log", False])

    def test_wall_time_is_coloured_by_state_in_page_and_picture(self):
        source = self.profile("wall.pb", 436)
        self.open(source, "--value", "wall")
        self.assertEqual([self.hover(2, 0.2), self.hover(2, 0.9)], ["50.00% idle", "43.60% work"])
        self.assertEqual([self.hue(*place) for place in ((2, 0.2), (2, 0.9), (1, 0.45), (1, 0.55))], ["blue", "orange", "orange", "blue"])
        ktally("report", source, "--value", "wall", "-o", self.folder / "wall.svg")
        root = ElementTree.parse(self.folder / "wall.svg").findall("{*}g[{*}title]")[-1]
        self.assertEqual([round(float(part.get("width")) / 1175.3, 3) for part in root.findall("{*}rect")], [0.496, 0.5, 0.004])

    def test_a_function_spread_over_many_boxes_is_ranked_by_its_ratio(self):
        rows = [row("main;work", 900, faults=900)]
        for i in range(20):
            rows += [row(f"main;caller{i:02};touch", 1, faults=100), row(f"main;caller{i:02};touch;handler", 4)]
        self.open(write_profile(self.folder / "spread.pb", rows), "--ratio", "faults/samples")
        name, cells = next(iter(self.listed().items()))
        self.assertEqual([name, cells["Ratio"], self.listed()["caller00"]["Ratio"]], ["touch", "20", "~20"])
        self.hover(3, 0.002)
        self.assertIn("too few samples", self.facts()["faults/samples"])
        self.assertRegex(self.facts()["in all its boxes"], r"^20 \(")
        self.press("i")
        self.assertEqual(self.hover(1, 0.09), "2.00% touch")
        self.assertRegex(self.facts()["faults/samples"], r"^20 \(")
        self.hover(2, 0.0905)
        self.assertRegex(self.facts()["faults/samples"], r"^20 \(.*too few samples")

    def test_a_ratio_of_waits_is_as_sure_as_their_samples(self):
        rows = [row("main;work", 900, asleep=900)]
        for weight, ratio in ((0, "1"), (10**7, "1"), (9 * 10**9, "~1"), (None, "~1")):
            profile = write_profile(self.folder / f"waits{weight}.pb", rows, wait_weight=weight)
            self.open(profile, "--ratio", "off-cpu/cpu")
            self.assertEqual(self.listed()["work"]["Ratio"], ratio, weight)


class TimesTest(PageTest):
    """30 s at 100 Hz of 60 functions. One stall computes, from 12 s, and one sleeps, from 20 s."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        chance, rows = random.Random(3), [row("main;serve;lock", asleep=30, at=2000)]
        for at in (*range(2000), *range(2030, 3000)):
            usual = f"main;serve;part{chance.randrange(6)};step{chance.randrange(10)}"
            rows.append(row("main;serve;rehash;copy" if 1200 <= at < 1230 else usual, 1, at=at))
        cls.source = write_profile(cls.folder / "stalls.pb", rows)

    def drag(self, *seconds):
        box = self.find("strip").rect
        start, end = (round(PADDING + at / 30 * (box["width"] - 2 * PADDING)) for at in seconds)
        actions = ActionBuilder(self.browser, duration=0)
        actions.pointer_action.move_to_location(start, box["y"] + 40).pointer_down()
        actions.pointer_action.move_to_location(end, box["y"] + 40).pointer_up()
        actions.perform()
        return self.find("range").get_property("value")

    def hue_at(self, seconds):
        red, _, blue, _ = self.browser.execute_script(
            """const strip = document.getElementById("strip");
               return [...strip.getContext("2d").getImageData(8 + arguments[0] / 30 * (strip.width - 16), 45, 1, 1).data]""",
            seconds,
        )
        return "blue" if blue > red + 20 else "orange" if red > blue + 20 else "plain"

    def test_both_stalls_stand_out_and_nothing_else_does(self):
        self.open(self.source)
        self.assertEqual([self.hue_at(at) for at in (5.05, 12.15, 20.15)], ["plain", "orange", "blue"])
        self.assertEqual(self.evaluate("strip.activity.stretches.map(({ text }) => text)"), ["rehash", "lull"])
        self.assertEqual(self.drag(12.15, 12.15), "12s..12.3s")
        self.assertEqual(self.hover(3, 0.5), "100.00% rehash")
        self.press("u")
        self.choose("width", "wall")
        self.assertEqual([self.hover(3, 0.5), self.facts()["wall"]], ["100.00% lock", "300 ms (100.00%)"])
        self.assertEqual(self.drag(5, 5), "")
        self.press("/", "rehash")
        self.assertEqual([self.hue_at(5.05), self.hue_at(12.15)], ["orange", "blue"])

    def test_a_dragged_range_has_the_figures_of_report_and_an_address(self):
        self.open(self.source, "--value", "wall")
        chosen = self.drag(20.1, 11.9)
        self.assertEqual(chosen, "11.9s..20.1s")
        self.browser.refresh()
        table = ktally("report", self.source, "--value", "wall", "--range", chosen, "--format", "json")
        self.assertEqual(
            {name: cells["Total"] for name, cells in self.listed().items()},
            {line["function"]: f"{line['total_pct']:.2f}%" for line in map(json.loads, table.splitlines())},
        )
        self.find("range").clear()
        self.find("range").send_keys("29500ms..", Keys.ENTER)
        self.assertIn("500 ms wall", self.text("summary"))
        self.find("graph").send_keys(Keys.ESCAPE)
        self.assertIn("30 s wall", self.text("summary"))
        self.find("range").send_keys("40s..41s", Keys.ENTER)
        self.assertEqual(self.text("note"), "40s..41s is no part of the run, so this is all.")
