"""The share of samples whose stack reaches the entry point, beside perf's two modes."""

import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from harness import heading, report
from sampling import QUIET, record, stock_programs

COMPILE_JOB = {"gcc", "cc1", "as"}
# perf often stops in libc's start-up code, two frames short. That counts as whole for it.
ROOT_SYMBOL = re.compile(r"_start$|_dl_start|__libc_start|start_thread|(__GI_)?_*clone3?$")


def counts_for(program: str, comm: str) -> bool:
    return comm in COMPILE_JOB if program == "cc1" else comm == program


def ktally_share(program: str, command: str, folder: Path) -> str:
    whole = total = 0
    for stack, count in record("-F", 999, "--", "sh", "-c", command, cwd=folder).stacks.items():
        comm, root = stack.split(";")[:2]
        if counts_for(program, comm) and not root.endswith("_[k]"):
            total += count
            whole += count * (root != "[truncated]")
    return f"{whole / total:6.1%} of {total:5}"


def entry_offsets(path: str, cache: dict[str, range]) -> range:
    """The addresses of a file's entry code, which may have no symbol."""
    if path not in cache:
        with open(path, "rb") as file:
            header = file.read(32)
        entry = int.from_bytes(header[24:32], "little")
        start = entry - 0x400000 * (header[16] == 2)  # perf prints offsets, also in a non-PIE file
        cache[path] = range(start, start + 64)
    return cache[path]


def perf_share(program: str, command: str, folder: Path, mode: str) -> str:
    subprocess.run(["perf", "record", "-N", "-F", "999", "-e", "cpu-clock", "--call-graph", mode,
                    "--", "sh", "-c", command], cwd=folder, check=True, **QUIET)
    script = subprocess.run(["perf", "script", "--no-inline", "-F", "comm,ip,sym,dso"], cwd=folder,
                            capture_output=True, text=True, errors="replace", check=True).stdout
    entries: dict[str, range] = {}
    ends: Counter[bool] = Counter()
    for sample in script.strip().split("\n\n"):
        comm, *frames = sample.splitlines()
        user = [frame.split() for frame in frames if "kernel" not in frame and "ffffffffffffffff" not in frame]
        if not counts_for(program, comm.strip()) or not user:
            continue
        address, symbol, path = user[-1][0], user[-1][1], user[-1][-1].strip("()")
        ends[bool(ROOT_SYMBOL.match(symbol))
             or (Path(path).is_file() and int(address, 16) in entry_offsets(path, entries))] += 1
    return f"{ends[True] / ends.total():6.1%}"


if __name__ == "__main__":
    heading("User stacks that reach the entry point, from a cold start: ktally | perf fp | perf dwarf")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        for stock, shell in stock_programs(work).items():
            shares = [ktally_share(stock, shell, work),
                      *(perf_share(stock, shell, work, mode) for mode in ("fp", "dwarf"))]
            report("gcc -O2 -c on small files" if stock == "cc1" else stock, " | ".join(shares),
                   "97%" if stock == "cc1" else "99%")
