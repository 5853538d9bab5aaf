"""Flame graphs of large profiles: the time and memory to write one, and the time to open it."""

import random
import sys
import tempfile
import time
from pathlib import Path

from harness import KTALLY, ROOT, Figure, alternate, heading, report, usage_of

sys.path.append(str(ROOT / "tests/browser"))
from browsers import start_browser

SMALL, LARGE = 100_000, 1_000_000


def write_stacks(path: Path, count: int) -> None:
    """Distinct stacks of 12 to 28 frames, from a call graph in which some calls are common."""
    chance = random.Random(1)
    names = [f"module{i % 97}::function_{i}" for i in range(20_000)]
    callees = [chance.choices(range(len(names)), k=6) for _ in names]
    seen = set()
    with open(path, "w") as out:
        while len(seen) < count:
            at, stack = 0, ["server"]
            for turn in chance.choices(range(6), (60, 20, 10, 5, 3, 2), k=chance.randint(11, 27)):
                at = callees[at][turn]
                stack.append(names[at])
            line = ";".join(stack)
            if hash(line) not in seen:
                seen.add(hash(line))
                print(line, chance.randint(1, 20), file=out)


def measure_writing(folder: Path, ending: str) -> None:
    peaks = []

    def microseconds_a_line(count: int) -> float:
        source = folder / f"{count}.folded"
        usage = usage_of([KTALLY, "report", source, "-o", source.with_suffix(ending)])
        peaks.append(usage.peak_mib)
        return usage.cpu / count * 1e6

    times = alternate({n: lambda n=n: microseconds_a_line(n) for n in (SMALL, LARGE)}, rounds=3)
    for count, figure in times.items():
        report(f"{ending}, CPU a line at {count:,} lines", f"{figure:.2f} us")
    growth = times[LARGE].median / times[SMALL].median
    report(f"{ending}, a line's cost at ten times the size", f"{growth:.2f}x", "about 1x")
    report(f"{ending}, peak memory at {LARGE:,} lines", f"{max(peaks):.0f} MiB", "1024 MiB")


def seconds_to_open(browser, page: Path) -> float:
    browser.get("about:blank")
    start = time.monotonic()
    browser.get(page.as_uri())
    browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
    seconds = time.monotonic() - start
    assert browser.execute_script("return graph.rows.length") > 10
    return seconds


def main() -> None:
    heading("Flame graphs")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in (SMALL, LARGE):
            write_stacks(folder / f"{count}.folded", count)
        for ending in (".html", ".svg"):
            measure_writing(folder, ending)
        with start_browser() as browser:
            for count, rounds, target in ((SMALL, 5, "2 s"), (LARGE, 1, "")):
                page = folder / f"{count}.html"
                figure = Figure([seconds_to_open(browser, page) for _ in range(rounds)])
                size = page.stat().st_size / 1e6
                report(f"Chromium opens {count:,} stacks ({size:.1f} MB)", f"{figure:.2f} s", target)


main()
