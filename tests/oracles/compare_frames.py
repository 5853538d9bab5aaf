"""Compares a file's compiled unwind table with readelf's reading of it, row by row.

Usage: compare_frames.py DUMP_TABLE FILE. Prints how many rows agree, and lists by kind those that
readelf shows only as an expression, or that inference replaced because the FDE is false.
Exits with 1 at the first row that differs.
"""

import bisect
import collections
import functools
import re
import subprocess
import sys


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


dump_table, path = sys.argv[1:]
ARM64 = "AArch64" in output_of("readelf", "-h", path)
if ARM64:
    NUMBERS = {f"x{n}": n for n in range(31)} | {"sp": 31}
    FOLLOWED = ("ra", "x29")
    KEPT = ["x19", "x20", "x21", "x22", "x23", "x24", "x28"]
else:
    names = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15"
    NUMBERS = {name: n for n, name in enumerate(names.split())}
    FOLLOWED = ("ra", "rbp")
    KEPT = ["rbx", "rsi", "rdi", "r12", "r13", "r14", "r15"]


def saved_pattern(cell):
    if cell in ("u", "s"):  # readelf has one letter for "not mentioned" and "undefined"
        return r"(same|unknown)\+0" if cell == "u" else r"same\+0"
    if cell[0] == "c":
        return re.escape(f"cfa{cell[1:]}")
    if cell[0] == "r":
        return rf"register\+{cell[1:]}"
    return r"(fp|sp|unknown)[-+]\d+"


def kept_pattern(cells):
    """A hexadecimal digit for each register, the first on the right, and one for all the rest."""
    digits = ""
    for cell in (cells.get(name, "s") for name in reversed(KEPT)):
        words = -int(cell[1:]) / 8 if cell[0] == "c" else 0
        digits += "[0f]" if cell == "u" else "0" if cell == "s" else f"{int(words):x}" if words in range(1, 15) else "f"
    return f"[0f]{digits}"


@functools.cache
def expectation(heading, row, return_column):
    """A pattern for our rule, and what kind of row it is."""
    cells = dict(zip(heading.split()[1:], re.sub(r" \(\w+\)", "", row).split()))
    saved = [saved_pattern(cells.get(name, "s")) for name in FOLLOWED] + [kept_pattern(cells)]
    if cells.get("ra", "u") == "u" and ARM64 and return_column != 30:
        saved[0] = rf"register\+{return_column}"
    if cells.get("ra") == "u" and not ARM64:
        return re.compile("root"), "plain"
    if cells.get("sp" if ARM64 else "rsp", "u") not in ("u", "s", "v+0"):
        return re.compile("unsupported"), "stack switch"
    if cells["CFA"] == "exp":
        return re.compile(rf"unsupported|(plt|deref|indexed|register) \S+ \d+ {' '.join(saved)}"), "expression"
    register, offset = re.fullmatch(r"(\w+)([-+]\d+)", cells["CFA"]).groups()
    rule = re.escape(f"register r{NUMBERS[register]}{offset} 0 ") + " ".join(saved)
    if ARM64 and cells.get("ra") == "u":
        rule += "|root"
    return re.compile(rule), "expression" if "exp" in map(cells.get, FOLLOWED) else "plain"


def readelf_rows():
    """Yields start, end, pattern and kind for every row of every FDE."""
    cies = {}
    text = output_of("readelf", "--debug-dump=frames-interp,no-follow-links", path)
    for entry in text.split("\n\n"):
        title, *lines = entry.strip("\n").split("\n")
        if " CIE " in title:
            cies[title[:8]] = "S" in title.split('"')[1], int(title.split("ra=")[1]), lines
        elif fde := re.search(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)", title):
            is_signal, return_column, cie_lines = cies[fde[1]]
            start, end = int(fde[2], 16), int(fde[3], 16)
            if is_signal:
                yield start, end, re.compile("signal"), "signal"
            elif start:
                heading, *rows = lines or cie_lines
                starts = [start] + [min(int(row[:16], 16), end) for row in rows[1:]]
                for row, low, high in zip(rows, starts, starts[1:] + [end]):
                    if low < high:
                        yield low, high, *expectation(heading, row[17:], return_column)


def main():
    code = re.search(r"LOAD +(\w+) (\w+) .* R E", output_of("readelf", "-lW", path))
    shift = int(code[2], 16) - int(code[1], 16)
    ours = [line.split(" ", 1) for line in output_of(dump_table, path).splitlines()]
    starts = [int(offset, 16) + shift for offset, _ in ours]
    counts = collections.Counter()
    for start, end, pattern, kind in readelf_rows():
        at = bisect.bisect_right(starts, start) - 1
        rule = ours[at][1]
        if rule.endswith("inferred"):
            counts["replaced"] += 1
            continue
        if not pattern.fullmatch(rule) or starts[at + 1] < end:
            sys.exit(f"{start:x}..{end:x}: '{rule}' up to {starts[at + 1]:x}, not {pattern.pattern}")
        counts["agree" if kind == "plain" else f"{kind} as {rule.split()[0]}"] += 1
    for kind, count in sorted(counts.items()):
        print(count, kind)


main()
