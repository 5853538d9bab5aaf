"""Judges the samples of the churn scene, whose functions say in their names where they belong.

Run on a folded profile, it prints how many samples have a wrong frame, and how many were judged.
"""

import re
import sys
from typing import Mapping

MADE = re.compile(r";([^;]*) \(made_(\d+)\.js:(\d+)\)|;((?:inner|outer)_\d+) ")


def is_right(stack: str) -> bool:
    frames = MADE.findall(stack + " ")
    if any(stray for *_, stray in frames) or len({number for _, number, _, _ in frames}) > 1:
        return False
    names = [name for name, *_ in frames]
    number = int(frames[0][1])
    lines = {f"inner_{number}": number % 50 + 2, f"outer_{number}": number % 50 + 3}
    if names == ["<anonymous>"]:
        return True
    return (names in ([f"outer_{number}"], [f"outer_{number}", f"inner_{number}"])
            and all(int(line) == lines[name] for name, _, line, _ in frames))


def judge(stacks: Mapping[str, int]) -> tuple[int, int]:
    made = {stack: count for stack, count in stacks.items() if MADE.search(stack + " ")}
    return sum(count for stack, count in made.items() if not is_right(stack)), sum(made.values())


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as folded:
        print(*judge({stack: int(count) for stack, _, count in (line.rpartition(" ") for line in folded)}))
