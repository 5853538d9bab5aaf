"""A flame graph's page as a user meets it: through the mouse, the keys and what is on show."""

import atexit
import subprocess
import tempfile
import unittest
from pathlib import Path

from selenium.webdriver import ActionChains
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from browsers import USUAL_VIEWPORT, start_browser

ROW, PADDING = 19, 8


def ktally(*words):
    return subprocess.check_output(["ktally", *map(str, words)], text=True)


class PageTest(unittest.TestCase):
    """A place in the graph is a depth, and a share of the width counted from the left."""

    browser, nudge = None, 0

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        if not PageTest.browser:
            PageTest.browser = start_browser()
            atexit.register(PageTest.browser.quit)

    def setUp(self):
        self.browser.emulate("light")

    def tearDown(self):
        self.assertEqual(self.browser.take_errors(), [])

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def open(self, *words, ending="html", view=""):
        page = self.folder / f"{self.id()}.{ending}"
        ktally("report", *words, "-o", page)
        self.browser.get("about:blank")
        self.browser.get(page.as_uri() + (f"#{view}" if view else ""))

    def find(self, name):
        return self.browser.find_element(By.ID, name)

    def text(self, name):
        return self.browser.execute_script(
            "return document.getElementById(arguments[0]).innerText", name
        )

    def wait(self, condition):
        WebDriverWait(self.browser, 30, poll_frequency=0.02).until(lambda _: condition())

    def place(self, depth, share):
        box, inverted = self.browser.execute_script(
            """return [document.getElementById("graph").getBoundingClientRect(),
                       document.getElementById("invert").ariaPressed === "true"]"""
        )
        distance = PADDING + depth * ROW + (2 if inverted else ROW - 2)
        x = PADDING + share * (box["width"] - 2 * PADDING)
        return box, round(x), round(distance if inverted else box["height"] - distance)

    def tap(self, depth, share):
        box, x, y = self.place(depth, share)
        actions = ActionBuilder(self.browser, mouse=PointerInput("touch", "finger"), duration=0)
        actions.pointer_action.move_to_location(box["left"] + x, box["top"] + y + 1).pointer_down().pointer_up()
        actions.perform()

    def hover(self, depth, share, click=False):
        """Returns the share and the name of the frame there."""
        box, x, y = self.place(depth, share)
        actions = ActionBuilder(self.browser, duration=0)
        # Firefox sends no event for a move to where the pointer already is.
        PageTest.nudge = 1 - PageTest.nudge
        actions.pointer_action.move_to_location(box["left"] + x, box["top"] + y + 3 + PageTest.nudge)
        if click:
            actions.pointer_action.click()
        actions.perform()
        return self.text("status")

    def pixel(self, depth, share):
        """Red, green, blue and opacity."""
        return self.browser.execute_script(
            """return [...document.getElementById("graph").getContext("2d")
                   .getImageData(arguments[0], arguments[1], 1, 1).data]""",
            *self.place(depth, share)[1:],
        )

    def hue(self, depth, share):
        red, _, blue, _ = self.pixel(depth, share)
        return "blue" if blue > red + 20 else "orange" if red > blue + 20 else "plain"

    def facts(self):
        """The tooltip's table; a term that comes twice keeps its last value."""
        cells = self.browser.execute_script(
            "return [...document.querySelectorAll('#tooltip dl > *')].map(e => e.textContent)"
        )
        return dict(zip(cells[::2], cells[1::2]))

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()
        return self.text("status")

    def listed(self):
        """The list of functions, in order: each one's cells by their headings."""
        headings, *rows = self.browser.execute_script(
            "return [...document.querySelectorAll('#table tr')].map(row => [...row.cells].map(e => e.textContent))"
        )
        return {row[-1]: dict(zip(headings, row)) for row in rows}

    def click_in_list(self, text):
        self.browser.find_element(By.XPATH, f"//table//button[text()='{text}']").click()

    def evaluate(self, expression):
        """Firefox keeps the page's own variables from a driver's scripts, so a script element runs it."""
        return self.browser.execute_script(
            """const script = document.createElement("script");
               script.textContent = `document.currentScript.dataset.result = JSON.stringify(${arguments[0]})`;
               document.body.append(script);
               return JSON.parse(script.dataset.result)""",
            expression,
        )

    def resize(self, width, height):
        self.browser.set_viewport(width, height)
        self.addCleanup(self.browser.set_viewport, *USUAL_VIEWPORT)

    def choose(self, name, text):
        Select(self.find(name)).select_by_visible_text(text)
