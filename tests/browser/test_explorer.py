"""The explorer's page in a real browser, on the made-up store."""

import contextlib
import csv
import os
import shutil
import tempfile
import urllib.parse
from pathlib import Path

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.by import By

from agents import folded
from browsers import start_browser
from explorer_store import END, HALF, ODD, START, Explorer, write_long_store, write_store
from flame_page import PageTest
from servers import eventually

WEB = {"by": "unit", "row": "web.service"}


class Page(PageTest):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.downloads = cls.folder / "downloads"
        cls.downloads.mkdir()
        cls.store = write_store(cls.folder / "store")
        cls.explorer = Explorer(cls.store)
        cls.addClassCleanup(cls.explorer.close)
        cls.browser = cls.enterClassContext(start_browser(cls.downloads))

    def setUp(self):
        super().setUp()
        self.resize(1400, 900)

    def visit(self, explorer=None, **view):
        """Opens the printed address, with a view. In a name, '_' stands for '-'."""
        view = {name.replace("_", "-"): value for name, value in {"since": START, "until": END, **view}.items()}
        self.load(f"{(explorer or self.explorer).printed}#{urllib.parse.urlencode(view, True)}")

    def load(self, address):
        self.browser.get("about:blank")
        self.browser.get(address)

    def script(self, text, *arguments):
        return self.browser.execute_script(text, *arguments)

    def settle(self):
        self.wait(lambda: self.script("""return document.querySelector("#bill tr") &&
            !document.querySelector("[aria-busy=true], .stale")"""))

    def bill(self):
        """Each row's cells, by their headings."""
        self.settle()
        headings, *rows = self.script(
            "return [...document.querySelectorAll('#rows tr')].map(row => [...row.cells].map(e => e.textContent))")
        return {row[0]: dict(zip(headings[1:-1], row[1:])) for row in rows}

    def column(self, heading):
        return {name: cells[heading] for name, cells in self.bill().items()}

    def click(self, title):
        self.settle()
        self.script("return [...document.querySelectorAll('button')].find(e => e.title === arguments[0])",
                    title).click()

    def view(self):
        return dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.browser.current_url).fragment))

    def period(self):
        return int(self.view()["since"]), int(self.view()["until"])

    def await_graph(self):
        self.wait(lambda: self.script("""const inside = document.querySelector("iframe")?.contentDocument;
            return inside?.URL.startsWith("blob:") && inside.readyState === "complete" """))

    @contextlib.contextmanager
    def graph(self):
        """Within this, the helpers of PageTest act on the flame graph."""
        self.settle()
        self.await_graph()
        self.browser.switch_to.frame(self.browser.find_element(By.TAG_NAME, "iframe"))
        try:
            yield
        finally:
            self.browser.switch_to.default_content()

    def hover(self, depth, share, click=False):
        """Browsers disagree on where the viewport of a frame begins, so this counts from the graph's centre."""
        box, x, y = self.place(depth, share)
        actions = ActionChains(self.browser, duration=0).move_to_element_with_offset(
            self.find("graph"), round(x - box["width"] / 2), round(y + 3 - box["height"] / 2))
        (actions.click() if click else actions).perform()
        return self.text("status")

    def figures(self, heading):
        with self.graph():
            return {name: cells[heading] for name, cells in self.listed().items()}

    def serve(self, store, *words):
        explorer = Explorer(store, *words)
        self.addCleanup(explorer.close)
        return explorer

    def downloaded(self, button, ending):
        self.find(button).click()
        return eventually(lambda: not list(self.downloads.glob("*.part")) and next(
            (path for path in self.downloads.glob(f"ktally-*{ending}") if path.stat().st_size), None), "a download")

    def test_it_opens_on_cost_by_namespace_and_names_stay_text(self):
        self.load(self.explorer.printed)
        self.assertEqual(self.bill()["shop"],
                         {"Cost EUR": "1.872", "CPU seconds": "180.0", "GiB hours": "0.2000", "Share": "78.2%"})
        self.assertEqual(list(self.bill()), ["Everything", "shop", ODD, "[none]", "[idle]"])
        self.assertEqual(self.period(), (START, END + 1))
        self.assertNotIn(self.explorer.token, self.browser.current_url)
        self.click(ODD)
        self.assertEqual(self.figures("Self")[ODD.replace(";", ",")], "100.00%")
        self.assertEqual((self.text("subject"), self.browser.title), (ODD, f"{ODD} · ktally"))
        self.assertEqual(self.browser.find_elements(By.TAG_NAME, "img"), [])
        fetched = self.script("return performance.getEntriesByType('resource').map(entry => entry.name)")
        self.assertEqual([name for name in fetched if self.explorer.url not in name], [])

    def test_a_row_and_a_dragged_period_give_a_priced_graph(self):
        self.visit(by="unit")
        self.click("web.service")
        self.assertEqual(self.figures("Cost EUR"), {"main": "1.44", "render": "0.72", "parse": "0.72"})
        bars = self.script("return document.querySelector('#chart path').getBoundingClientRect()")
        actions = ActionBuilder(self.browser, duration=0)
        y = round(bars["top"] + 20)
        actions.pointer_action.move_to_location(round(bars["left"] + bars["width"] * 18.5 / 36), y).pointer_down() \
            .move_to_location(round(bars["right"] - 3), y).pointer_up()
        actions.perform()
        self.assertEqual(self.period(), (HALF, END))
        self.assertEqual(self.figures("Cost EUR"), {"main": "0.9", "render": "0.54", "parse": "0.36"})
        self.browser.back()
        self.wait(lambda: self.column("CPU seconds")["web.service"] == "144.0")

    def test_keys_alone_read_the_chart_and_pick_a_period_and_a_row(self):
        self.visit(by="unit", show="cpu")
        self.settle()
        self.script("document.getElementById('usageCsv').focus()")
        ActionChains(self.browser).send_keys(Keys.TAB, Keys.HOME).perform()
        self.assertRegex(self.text("readout"), r": 0\.575 CPUs · web.service 0\.300 · ")
        ActionChains(self.browser).key_down(Keys.SHIFT).send_keys(Keys.RIGHT, Keys.RIGHT).key_up(Keys.SHIFT) \
            .send_keys(Keys.ENTER).perform()
        self.assertEqual((self.period(), self.column("CPU seconds")["web.service"]), ((START, START + 30), "9.00"))
        self.script("document.querySelector('#bill button').focus()")
        ActionChains(self.browser).send_keys(Keys.TAB, Keys.ENTER).perform()
        self.assertEqual(self.figures("Self")["parse"], "66.67%")
        self.assertEqual(self.script("return document.activeElement.title"), "web.service")

    def test_filters_narrow_the_bill_and_a_row_without_the_label_has_a_graph(self):
        self.visit(show="memory")
        self.click("[none]")
        self.assertEqual(self.figures("Self")["crunch"], "100.00%")
        self.assertIn("GiB", self.text("caption"))
        self.click("Look inside shop")
        self.assertEqual(set(self.bill()), {"Everything", "shop/web", "shop/db"})
        self.find("filter").send_keys(" version = v2", Keys.ENTER)
        self.assertEqual(self.column("CPU seconds")["shop/web"], "90.0")
        self.click("Remove the filter namespace=shop")
        self.assertEqual(self.column("CPU seconds")["batch"], "4.5")

    def test_any_value_and_label_of_the_profiles_can_be_shown(self):
        self.visit(**WEB)
        self.settle()
        self.choose("split", "wait")
        with self.graph():
            self.choose("width", "off-cpu")
            self.assertEqual(self.listed()["accept"]["Self"], "100.00%")
            self.assertEqual(self.hover(1, 0.5), "100.00% poll")
            self.choose("width", "wall")
            self.choose("width", "unheard-of")
            self.assertEqual(self.listed()["render"]["Self"], "50.00%")
            self.choose("colour", "page-faults/cpu-second")
            self.assertEqual(self.listed()["render"]["Ratio"], "25")

    def test_periods_and_versions_are_compared(self):
        self.visit(since=HALF, **WEB)
        self.settle()
        self.choose("compare", "the period before")
        self.assertEqual(self.bill()["web.service"],
                         {"Cost EUR": "0.918", "Before": "0.558", "Change": "+64.5%", "Share": "66.7%"})
        self.assertEqual(self.figures("Δ cost")["render"], "+0.36")
        self.assertFalse(self.find("partial").is_displayed())
        self.choose("compare", "a day earlier")
        self.assertTrue(self.find("partial").is_displayed())
        self.wait(lambda: "no samples to compare" in self.text("flameTask"))
        self.browser.take_errors()  # Chromium logs the refusal
        self.visit(by="version", row="v2")
        self.settle()
        self.choose("against", "v1")
        self.assertEqual({name: self.figures("Δ self")[name] for name in ("render", "parse")},
                         {"render": "+36 s", "parse": "0"})

    def test_an_address_holds_the_whole_view_and_a_colleague_is_asked_for_the_token(self):
        self.visit(since=HALF, **WEB)
        with self.graph():
            self.hover(3, 0.9, click=True)
            self.find("search").send_keys("pars")
        address = self.browser.current_url
        self.browser.back()
        self.wait(lambda: self.view().get("graph") == "search=pars")
        with self.graph():
            self.wait(lambda: len(self.listed()) == 3)
        self.script("localStorage.clear()")
        self.load(address)
        self.wait(lambda: self.find("login").is_displayed())
        self.find("token").send_keys(self.explorer.printed, Keys.ENTER)
        with self.graph():
            self.assertEqual(self.find("search").get_property("value"), "pars")
            self.assertEqual(self.listed()["render"]["Cost EUR"], "0.54")
            self.assertNotIn("parse", self.listed())

    def test_downloads_hold_what_is_shown(self):
        self.visit(until=HALF, **WEB)
        self.settle()
        self.assertEqual(folded(self.downloaded("pprof", ".pb.gz")), {"web;main;parse": 3600, "web;main;render": 1800})
        rows = csv.DictReader(self.downloaded("functionsCsv", "functions.csv").read_text().splitlines())
        self.assertEqual({row["function"]: row["self_cost"] for row in rows}["parse"], "0.36")
        rows = csv.DictReader(self.downloaded("usageCsv", "usage.csv").read_text().splitlines())
        self.assertEqual(sum(float(row["cpu_seconds"]) for row in rows if row["unit"] == "web.service"), 54)

    def test_a_long_query_shows_its_progress_and_can_be_cancelled(self):
        store = shutil.copytree(self.store, self.folder / "hanging")
        os.mkfifo(store / "0000000037-20260101T000610Z.pb.gz")
        explorer = self.serve(store)
        self.visit(explorer, until=END + 10, **WEB)
        self.wait(lambda: "Read 36 of 37 profiles" in self.text("flameTask"))
        self.browser.find_element(By.CSS_SELECTOR, "#flameTask button").click()
        self.assertIn("Cancelled", self.text("flameTask"))
        eventually(lambda: not explorer.children(), "the query ends")
        (store / "0000000037-20260101T000610Z.pb.gz").unlink()
        self.browser.find_element(By.CSS_SELECTOR, "#flameTask button").click()
        self.assertEqual(self.figures("Self")["parse"], "50.00%")

    def test_an_estimate_is_marked_until_the_exact_graph_replaces_it(self):
        store = write_long_store(self.folder / "long")
        self.visit(self.serve(store), until=START + 10000, by="unit")
        self.settle()
        self.script("""const mark = document.getElementById("estimate");
            new MutationObserver(() => mark.hidden || (mark.dataset.seen = mark.textContent))
                .observe(mark, {childList: true})""")
        self.click("web.service")
        self.assertEqual(self.figures("Cost EUR")["render"], "20.00")
        self.assertEqual(self.find("estimate").get_dom_attribute("data-seen"), "An estimate, from 1 profile in 8")
        self.assertFalse(self.find("estimate").is_displayed())

    def test_both_themes_reach_the_graph_and_a_narrow_window_holds_it_all(self):
        paper = "return getComputedStyle(document.body).backgroundColor"
        self.resize(360, 700)
        self.visit(compare="other", base_since=START, base_until=HALF, where=f"namespace={ODD}", row=ODD)
        self.settle()
        self.assertLessEqual(*self.script(
            "return [document.documentElement.scrollWidth, document.documentElement.clientWidth]"))
        self.assertLessEqual(*self.script("return [arguments[0].scrollWidth, arguments[0].clientWidth]",
                                          self.find("rows")))
        # A scheme that Chromium emulates would overrule the one that the frame inherits.
        self.browser.emulate("")
        colours = set()
        for _ in range(2):
            self.find("theme").click()
            colours.add(colour := self.script(paper))
            with self.graph():
                self.wait(lambda: self.script(paper) == colour)
        self.assertEqual(colours, {"rgb(22, 24, 29)", "rgb(255, 255, 255)"})
