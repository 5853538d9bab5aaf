"""The ratios that an agent counted, in the flame graph of its store."""

from flame_page import PageTest
from test_ratios import write_store


class CountedTest(PageTest):
    def test_cgroups_have_ratios_and_functions_have_none(self):
        store = write_store(self.folder / "store")
        self.open(store, "--by", "cgroup")
        self.assertIn("ipc 0.462 from 40.10% of the CPU time", self.text("summary"))
        self.assertIn("shop/web", self.hover(1, 0.9))
        self.assertEqual(self.facts()["ipc"], "0.75 from 33.67% of the CPU time")
        self.assertIn("main", self.hover(2, 0.9))
        self.assertNotIn("ipc", self.facts())

        self.choose("cgroup", "shop")
        self.assertIn("ipc 0.417 from 50.17% of the CPU time", self.text("summary"))
        self.open(store, "--by", "cgroup", view="range=0s..10s")
        self.assertNotIn("ipc", self.text("summary"))
