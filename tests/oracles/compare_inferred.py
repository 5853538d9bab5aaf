"""Measures inference against the compiler: a file's rules, beside those inferred once they are gone.

Usage: compare_inferred.py [-v] DUMP_TABLE FILE. Prints, as JSON, the bytes of code (without padding)
for which the inferred rule is right, wrong, missing, or finds the frame through another register.
"""

import bisect
import collections
import json
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

PT_GNU_EH_FRAME = 0x6474E550
PADDING = re.compile(rb"(\x66*\x2e?\x0f\x1f[\x00\x40\x44\x80\x84]\x00*|\x66?\x90|\xcc|\x1f\x20\x03\xd5"
                     rb"|\x8d[\x74\x76\xb4\xb6]\x26?\x00+)+")


def without_rules(data: bytes) -> bytes:
    """The same file, in which nothing leads to .eh_frame."""
    hidden = bytearray(data.replace(b".eh_frame", b".no_frame"))
    wide = data[4] == 2
    (first,) = struct.unpack_from("<Q" if wide else "<I", data, 32 if wide else 28)
    size, count = struct.unpack_from("<HH", data, 54 if wide else 42)
    for at in range(first, first + size * count, size):
        if struct.unpack_from("<I", data, at)[0] == PT_GNU_EH_FRAME:
            hidden[at:at + 4] = bytes(4)
    return bytes(hidden)


def rows_of(tool: str, path: str) -> list[tuple[int, list[str]]]:
    lines = subprocess.check_output([tool, path], text=True).splitlines()
    return [(int(line[:8], 16), line.split()[1:]) for line in lines]


def agree(true: str, inferred: str) -> bool:
    """While a saved register is still untouched, or again, its copy on the stack is as good."""
    return true == inferred or "same+0" in (true, inferred)


def verdict(true: list[str], inferred: list[str]) -> str:
    if inferred[0] in ("none", "unsupported"):
        return "missing"
    if inferred[0] != "register":
        return "other_register" if inferred[0] == "deref" else "wrong"
    if re.split("[-+]", true[1])[0] != re.split("[-+]", inferred[1])[0]:
        return "other_register"
    return "right" if true[1] == inferred[1] and all(map(agree, true[3:5], inferred[3:5])) else "wrong"


def main() -> None:
    tool, path = sys.argv[-2:]
    data = Path(path).read_bytes()
    with tempfile.NamedTemporaryFile() as bare:
        bare.write(without_rules(data))
        bare.flush()
        inferred = rows_of(tool, bare.name)
    starts = [start for start, _ in inferred] + [1 << 32]
    true = rows_of(tool, path)
    counts = collections.Counter(right=0, wrong=0, missing=0, other_register=0)
    for (start, rule), (end, _) in zip(true, true[1:]):
        if rule[0] != "register" or rule[-1] == "inferred":
            continue
        while start < end:
            at = bisect.bisect_right(starts, start) - 1
            stop = min(end, starts[at + 1])
            found = verdict(rule, inferred[at][1] if at >= 0 else ["none"])
            if found == "right" or not PADDING.fullmatch(data, start, stop):
                counts[found] += stop - start
                if "-v" in sys.argv and found != "right":
                    print(found, f"{start:x}", stop - start, *rule, "|", *inferred[at][1])
            start = stop
    print(json.dumps(counts))


main()
