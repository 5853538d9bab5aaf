"""Checks that the source folders depend one way, and that the library stays off the network."""

import re
import sys
from pathlib import Path
from typing import Iterator

ROOT = Path(__file__).resolve().parents[2]
ORDER = "base host event metric profile symbol unwind collect format fleet api cli".split()
COMMAND_FOLDERS = {"fleet", "cli"}
# The folders inside src/fleet, in their own order. The agent's loop lies above them all.
FLEET_ORDER = "store sinks history server explorer agent.h".split()
COMMAND_HEADERS = re.compile(r"curl/|microhttpd\.h|n?curses")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def fault_of(folder: str, part: str, header: str) -> str | None:
    """Judges one include of a file that lies in src/FOLDER/PART, or is src/FOLDER/PART."""
    used, used_part, *_ = *header.split("/"), ""
    if ".." in header:
        return "name headers from src/, without '..'"
    if used in ORDER and ORDER.index(used) > ORDER.index(folder):
        return f"{folder} comes before {used}, so it may not include it"
    if folder == used == "fleet" and part in FLEET_ORDER:
        if used_part in FLEET_ORDER[FLEET_ORDER.index(part) + 1 :]:
            return f"fleet/{part} comes before fleet/{used_part}, so it may not include it"
    if folder not in COMMAND_FOLDERS and (used in COMMAND_FOLDERS or COMMAND_HEADERS.match(header)):
        return "only the command may use this, never the library"
    return None


def faults(root: Path) -> Iterator[str]:
    for path in sorted((root / "src").rglob("*.[ch]")):
        name = path.relative_to(root)
        folder = name.parts[1]
        if folder not in ORDER:
            yield f"{name}: give src/{folder} a place in ORDER, in tests/lint/layers.py"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if match and (fault := fault_of(folder, name.parts[2], match[1])):
                yield f"{name}:{number}: {match[1]}: {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]) if sys.argv[1:] else ROOT)) or 0)
