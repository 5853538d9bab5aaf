"""Judges folded stacks of known_chain.c. Prints, as JSON, how many samples are whole, cut or wrong."""

import json
import re
import sys


def verdict(stack: str) -> str | None:
    frames = stack.split(";")
    own = [frame for frame in frames if re.fullmatch(r"main|[ab]\d", frame)]
    cut = "[truncated]" in frames
    # Start-up and exit are in neither chain. A stack that is cut there may have been anywhere.
    if not own:
        return "cut" if cut else None
    chain = ["main", *(f"{own[-1][0]}{level}" for level in range(9))]
    end = chain.index(own[-1]) + 1
    # The C library comes between two of its functions only in qsort.
    between = frames[frames.index(own[0]):frames.index(own[-1])]
    strays = [after for before, after in zip(between, between[1:])
              if before in own and after not in own and before not in ("a5", "b2")]
    if strays or own != chain[max(end - len(own), 0) if cut else 0:end]:
        return "wrong"
    return "cut" if cut else "whole"


def judge(stacks: dict[str, int]) -> dict[str, int]:
    counts = {"whole": 0, "cut": 0, "wrong": 0}
    for stack, count in stacks.items():
        if found := verdict(stack):
            counts[found] += count
            if found == "wrong":
                print("wrong:", stack, count, file=sys.stderr)
    return counts


if __name__ == "__main__":
    print(json.dumps(judge({stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in sys.stdin)})))
