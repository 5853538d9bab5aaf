"""Flame graphs of folded files."""

import random
from xml.etree import ElementTree

from selenium.webdriver import Keys

from flame_page import PageTest, ktally

STACKS = """\
main;compute;hash 40
main;compute 10
main;parse;hash 10
main;parse;read;vfs_read_[k] 20
main;walk;walk;walk 20
"""
HOSTILE = [
    "</script><img src=x onerror=document.title='taken'>",
    "<!--<script>",
    "]]>&amp\u2028\\u003c\"'",
    "__proto__",
]


class FoldedTest(PageTest):
    def setUp(self):
        super().setUp()
        self.stacks = self.write("stacks.folded", STACKS)

    def test_frames_are_as_wide_as_their_weight(self):
        self.open(self.stacks)
        self.assertEqual(self.hover(2, 0.49), "50.00% compute")
        self.assertEqual(self.facts()["self"], "10 samples (10.00%)")
        self.assertEqual(self.hover(2, 0.51), "30.00% parse")
        self.assertEqual(self.hover(3, 0.45), "")
        self.assertEqual([self.hue(2, 0.3), self.hue(4, 0.79)], ["orange", "blue"])
        self.assertEqual(self.text("legend").split(), ["program", "kernel"])
        self.assertEqual(self.browser.execute_script("return performance.getEntriesByType('resource')"), [])

    def test_zoom_is_kept_in_the_address(self):
        self.browser.emulate("light", motion="no-preference")
        self.open(self.stacks)
        self.hover(2, 0.6, click=True)
        self.wait(lambda: self.hue(4, 0.98) == "blue")
        self.assertEqual(self.hover(3, 0.05), "10.00% hash")
        self.browser.refresh()
        self.assertEqual(self.hover(3, 0.95), "20.00% read")
        self.find("reset").click()
        self.assertEqual(self.hover(2, 0.05), "50.00% compute")
        self.browser.back()
        self.wait(lambda: self.hover(2, 0.06) == "30.00% parse")

    def test_search_counts_each_stack_once(self):
        self.open(self.stacks)
        shares = {"walk": 20, "ha|compute": 60, "_[k]": 20, "Hash": 0, "(": 0, "^read$": 20, "walk|": 0}
        shares |= {"[truncated]": 0, "[lost]|walk": 20, "s_[k]|r_[k]": 0, "^[w-z]alk": 20, "hash": 50}
        for query, share in shares.items():
            self.press(Keys.ESCAPE, "/", query)
            self.assertEqual(self.text("matched"), f"{share}.00% matched", query)
        self.assertEqual(self.pixel(3, 0.3)[3], 255)
        self.assertLess(self.pixel(3, 0.95)[3], 128)
        self.assertEqual(self.press(Keys.ENTER), "40.00% hash")
        self.assertEqual(self.press("n"), "10.00% hash")
        self.hover(2, 0.6, click=True)
        self.assertEqual(self.text("matched"), "50.00% matched, 33.33% of this zoom")

    def test_inverted_view_merges_the_leaves(self):
        self.open(self.stacks)
        self.find("invert").click()
        self.assertEqual(self.hover(1, 0.3), "50.00% hash")
        self.assertEqual(self.hover(2, 0.55), "10.00% parse")

    def test_keys_reach_every_frame(self):
        self.open(self.stacks)
        self.assertEqual(self.press(Keys.UP, Keys.UP, Keys.UP), "50.00% compute")
        self.assertEqual(self.press(Keys.RIGHT, Keys.ENTER, Keys.UP), "20.00% read")
        self.assertEqual(self.press(Keys.LEFT, Keys.LEFT), "10.00% hash")
        self.assertEqual(self.press(Keys.BACKSPACE, Keys.LEFT), "40.00% hash")
        self.assertEqual(self.press(Keys.DOWN, "s"), "50.00% compute")
        self.assertEqual(self.text("matched"), "50.00% matched, 50.00% of this zoom")

    def test_function_list_counts_recursion_once(self):
        self.open(self.stacks)
        self.assertEqual(list(self.listed())[0], "hash")
        self.assertEqual(self.listed()["walk"], {"Self": "20.00%", "Total": "20.00%", "Function": "walk"})
        self.click_in_list("Total")
        self.assertEqual(list(self.listed())[0], "main")

    def test_slivers_are_marked_counted_and_visited(self):
        lines = [f"main;caller{i:02};busy 10000\nmain;caller{i:02};rare {i + 1}\n" for i in range(4)]
        self.open(self.write("slivers.folded", "".join(lines)))
        self.assertEqual(self.hue(3, 0.2499), "orange")
        self.click_in_list("rare")
        self.assertEqual([self.text("visited"), self.hue(3, 0.2499)], ["4 boxes", "blue"])
        self.find("next").click()
        self.assertEqual([self.text("visited"), self.facts()["self"]], ["1 of 4", "4 samples (<0.01%)"])
        self.hover(2, 0.5)
        self.press("n")
        self.hover(2, 0.4)
        self.press("n")
        self.assertEqual([self.text("visited"), self.facts()["self"]], ["3 of 4", "2 samples (<0.01%)"])
        self.find("previous").click()
        self.assertEqual(self.text("visited"), "2 of 4")

    def test_back_undoes_only_the_zoom(self):
        self.open(self.stacks)
        self.hover(2, 0.6, click=True)
        self.press("/", "hash")
        self.assertTrue(self.browser.current_url.endswith("#search=hash&zoom=main;parse"))
        self.browser.back()
        self.wait(lambda: self.text("matched") == "50.00% matched")
        self.assertTrue(self.browser.current_url.endswith("#search=hash"))
        self.browser.execute_script("location.hash = 'search=walk&zoom=main;walk'")
        self.wait(lambda: self.text("matched") == "20.00% matched, 100.00% of this zoom")

    def test_the_focus_stays_in_a_search_that_finds_nothing(self):
        def focused():
            return self.browser.execute_script(
                "const node = document.activeElement; return [node.id, getComputedStyle(node).outlineStyle]"
            )

        self.open(self.stacks)
        self.press("/", "zip", Keys.ENTER, "it")
        self.assertEqual([focused()[0], self.find("search").get_property("value")], ["search", "zipit"])
        self.press(Keys.ESCAPE)
        self.assertEqual(focused(), ["graph", "solid"])

    def test_a_deep_zoom_shows_its_callees(self):
        names = [f"f{i}" for i in range(200)]
        self.open(self.write("tall.folded", ";".join(names) + " 1\n"), view="zoom=" + ";".join(names[:100]))
        self.assertEqual([self.hover(2, 0.5), self.hover(20, 0.5)], ["100.00% f99", "100.00% f117"])
        self.hover(20, 0.5, click=True)
        self.assertEqual(self.hover(20, 0.5), "100.00% f135")

    def test_a_phone_shows_counts_beside_the_graph_and_zooms_at_the_second_tap(self):
        self.resize(360, 640)
        self.open(self.stacks, "--diff", self.stacks, view="search=" + "a|" * 40 + "b&zoom=main")
        self.tap(2, 0.6)
        self.wait(lambda: self.facts().get("samples") == "30 samples (30.00%)")
        self.assertTrue(self.browser.current_url.endswith("zoom=main"))
        graph, counts, widest = self.browser.execute_script(
            """const box = id => document.getElementById(id).getBoundingClientRect();
               return [box("graph"), box("tooltip"), Math.max(
                   ...[...document.querySelectorAll("body *")].map(e => e.getBoundingClientRect().right))]"""
        )
        self.assertTrue(200 < graph["height"] and graph["bottom"] <= counts["top"] + 1 and counts["bottom"] < 640)
        self.assertLessEqual(widest, 360)
        self.tap(2, 0.61)
        self.wait(lambda: self.browser.current_url.endswith("zoom=main;parse"))

    def test_theme_follows_the_system_and_the_switch(self):
        def paper():
            return self.browser.execute_script("return getComputedStyle(document.body).backgroundColor")

        self.browser.emulate("dark")
        self.open(self.stacks)
        dark, frame = paper(), self.pixel(1, 0.5)
        self.press("t")
        self.assertEqual([dark, paper()], ["rgb(22, 24, 29)", "rgb(255, 255, 255)"])
        self.assertGreater(self.pixel(1, 0.5), frame)

    def test_diff_is_normalised_and_shows_what_is_gone(self):
        base = self.write("base.folded", "main;compute 50\nmain;parse 120\nmain;walk 40\nmain;zip 40\n")
        self.open(self.stacks, "--diff", base)
        self.assertEqual([self.hue(1, 0.5), self.hue(2, 0.3), self.hue(2, 0.7)], ["plain", "orange", "blue"])
        self.hover(2, 0.3)
        self.assertEqual(self.facts()["share"], "20.00% → 50.00% (+30.00 points)")
        self.choose("width", "the base")
        self.assertEqual(self.hover(2, 0.95), "16.00% zip")
        self.assertEqual(self.facts()["difference"], "-40 samples (gone)")
        self.choose("colour", "kind of code")
        self.assertEqual(self.hue(2, 0.95), "orange")

    def test_diff_gives_amounts_and_ignores_moved_lines(self):
        base = self.write("base.folded", "main (a.py:9);work (a.py:2) 30\nmain (a.py:9);work (a.py:3) 20\n")
        slower = self.write("slower.folded", "main (a.py:10);work (a.py:3) 60\nmain (a.py:10);work (a.py:4) 40\n")
        self.open(slower, "--diff", base)
        self.assertEqual(self.hover(2, 0.9), "100.00% work (a.py)")
        self.assertEqual(self.facts()["difference"], "+50 samples (×2)")
        self.assertEqual(self.hue(2, 0.9), "plain")
        self.choose("colour", "change in amount")
        self.assertEqual(self.hue(2, 0.9), "orange")

    def test_boxes_keep_their_lines_and_the_list_goes_by_function(self):
        self.open(self.write("lines.folded", "work (a.py:2) 3\nwork (a.py:3) 2\nwork (b.py:3) 5\n"))
        self.assertEqual(self.hover(1, 0.1), "30.00% work (a.py:2)")
        self.assertEqual(self.text("hottest").split()[:4], ["50.00%", "50.00%", "work", "(a.py)"])
        self.browser.execute_script("document.querySelector('#hottest button').click()")
        self.assertEqual(self.text("matched"), "50.00% matched")

    def test_names_stay_text(self):
        source = self.write("<img src=x>.folded", ";".join([*HOSTILE, "not XML: \uffff\x01"]) + " 1\n")
        self.open(source)
        for depth, name in enumerate(HOSTILE, 1):
            self.hover(depth, 0.5)
            self.assertEqual(self.browser.execute_script("return document.querySelector('#tooltip b').textContent"), name)
        self.assertNotEqual(self.browser.title, "taken")
        self.assertEqual(self.browser.execute_script("return document.images.length"), 0)

        self.open(source, ending="svg")
        texts = self.browser.execute_script("return [...document.querySelectorAll('text')].map(e => e.textContent)")
        self.assertLessEqual(set(HOSTILE), set(texts))
        self.assertEqual(self.browser.execute_script("return document.querySelector('script, img, parsererror')"), None)

    def test_deep_stacks_scroll(self):
        self.open(self.write("deep.folded", ";".join(f"f{i}" for i in range(20_000)) + " 0.5\n"))
        self.assertEqual(self.hover(1, 0.5), "100.00% f0")
        self.assertEqual(self.press("/", "f19999", Keys.ENTER), "100.00% f19999")
        self.assertEqual(self.facts()["samples"], "0.5 samples (100.00%)")
        self.assertLess(self.browser.execute_script("return document.getElementById('scroller').scrollTop"), 40)

    def test_the_root_stays_in_sight_when_the_window_changes(self):
        self.open(self.write("tall.folded", ";".join(f"f{i}" for i in range(200)) + " 1\n"))
        for height in 300, 500, 400:
            self.browser.execute_script("document.querySelector('main').style.flex = arguments[0]", f"0 0 {height}px")
            self.wait(lambda height=height: self.place(0, 0)[0]["height"] == height)
            self.assertEqual(self.hover(1, 0.5), "100.00% f0")

    def test_no_samples_is_said(self):
        source = self.write("none.folded", "main 0\n")
        self.open(source)
        self.press(Keys.UP, "i", "w", "c", "/", "main", Keys.ENTER)
        self.assertTrue(self.find("empty").is_displayed())
        self.open(source, ending="svg")
        self.assertIn("No samples", self.browser.page_source)

    def test_random_stacks_sum_alike_in_page_and_picture(self):
        chance, expected, lines = random.Random(7), {}, []
        for _ in range(300):
            stack, count = chance.choices("abc", k=chance.randint(1, 5)), chance.randint(3, 9)
            lines.append(f"{';'.join(stack)} {count}\n")
            for depth in range(len(stack) + 1):
                path = "".join(stack[:depth])
                expected[path] = expected.get(path, 0) + count
        source = self.write("random.folded", "".join(lines))
        self.open(source)
        drawn = self.evaluate("graph.rows.flat().map(({ frame }) => [frame.path.join(''), frame.weight])")
        self.assertEqual(dict(drawn), expected)

        ktally("report", source, "-o", self.folder / "random.svg")
        titles = ElementTree.parse(self.folder / "random.svg").findall(".//{*}g/{*}title")
        self.assertEqual(
            sorted(title.text.split(" samples")[0] for title in titles),
            sorted(f"{path[-1:] or 'all'} ({count}" for path, count in expected.items()),
        )
