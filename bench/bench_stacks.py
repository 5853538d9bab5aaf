"""Whole stacks of real programs, beside perf's two modes; and wrong frames, against the truth.

ONLY="NAME..." in the environment picks programs.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import BUILD, ROOT, heading, report
from sampling import QUIET, record, stock_programs

sys.path.append(str(ROOT / "tests/oracles"))
from judge_chain import judge

# perf often stops in libc's start-up code, two frames short. That counts as whole for it.
ROOT_SYMBOL = re.compile(r"_start$|_dl_start|_*libc_start|start_thread|(__GI_)?_*clone3?$"
                         r"|runtime\.(goexit|mcall|mstart|rt0_go)")
KNOWN_CHAIN = ROOT / "tests/inputs/stacks/known_chain.c"
NO_RULES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
VIDEO = "-f lavfi -i testsrc2=size=1280x720"
MATMUL = "import numpy\na = numpy.random.rand(1200, 1200)\nfor i in range({}): a @ a"
REPLAYED_STEPS = 40000


def shell(command: str, folder: Path) -> None:
    subprocess.run(command, shell=True, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def archive_of_libc() -> str:
    return subprocess.check_output(["gcc", "-print-file-name=libc.a"], text=True).strip()


def programs(folder: Path) -> dict[str, str]:
    """Shell commands of about a second each. Nothing here listens on a socket, but for Redis."""
    stock = stock_programs(folder)
    postgres = max(Path("/usr/lib/postgresql").glob("*/bin"))
    nobody = "setpriv --reuid=nobody --regid=nogroup --clear-groups"
    go_sources = Path(subprocess.check_output(["go", "env", "GOROOT"], text=True).strip(), "src").resolve()
    folder.chmod(0o755)
    shell(f"install -d -o nobody database; {nobody} {postgres}/initdb --no-sync --no-locale -A reject database; "
          f"GOCACHE={BUILD}/go-cache CGO_ENABLED=1 env -C {ROOT}/tests/inputs/stacks/switches "
          f"go build -buildvcs=false -o {folder}/switches . && "
          f"musl-gcc -O2 -static -s {KNOWN_CHAIN} -o musl && "
          f"gcc -m32 -O2 -nostdlib {KNOWN_CHAIN} /usr/lib32/libc.so.6 -o narrow && "
          f"ffmpeg -v error {VIDEO} -frames:v 30 video.y4m", folder)
    stock["gcc"] = stock.pop("cc1")
    stock = {name: f"ulimit -t 1; {command}; true" for name, command in stock.items()}
    return stock | {
        "NumPy": f"/usr/bin/python3 -c '{MATMUL.format(25)}'",
        "ffmpeg with x264": f"ffmpeg -v error {VIDEO} -frames:v 60 -c:v libx264 -f null -",
        "openssl speed": "for each in rsa2048 ecdsap256 '-bytes 8192 -evp aes-256-gcm' '-bytes 8192 sha512'; "
                         "do timeout 0.6 openssl speed $each; done; true",
        "PostgreSQL": "echo 'select count(distinct md5(i::text)) from generate_series(1, 600000) i' | "
                      f"{nobody} {postgres}/postgres --single -D database postgres",
        "Go with cgo": "./switches 150 inC shortCalls callbacks fromThread vdso systemStack growing",
        "gofmt": f"gofmt -l {go_sources}/net {go_sources}/runtime; true",
        "ripgrep (Rust)": "for i in 1 2 3; do rg -c '\\w+_\\w+\\s*\\(\\w+ \\*' /usr/include; done",
        "musl": "./musl 1000",
        "32-bit": "./narrow 1000",
        "zstd": "zstd -c -15 input",
        "lz4": "cat input input | lz4 -c -11",
        "lua": "lua5.4 -e 'for r = 1, 4 do t = {} for i = 1, 200000 do t[i] = tostring(i * 7919 % 10007) end "
               "table.sort(t) end'",
        "gawk": "gawk 'BEGIN { for (i = 0; i < 1500000; i++) n[sprintf(\"%x\", i % 50000)] += i ~ /7/ }'",
        "jq": "jq -n '[range(300000) | {a: tostring}] | sort_by(.a) | length'",
        "bash": "bash -c 'for ((i = 0; i < 200000; i++)); do s=${i//1/x}; done'",
        "clang": f"/usr/bin/clang -O2 -D_GNU_SOURCE -I{ROOT}/src -c {ROOT}/src/base/*.c",
        "mold": f"for i in $(seq 10); do mold --no-fork -r -o all.o --whole-archive {archive_of_libc()}; done",
    }


def ktally_ends(command: str, folder: Path) -> Counter[bool]:
    """How many user stacks are whole, and how many are not."""
    ends: Counter[bool] = Counter()
    for stack, count in record("-F", 999, "--", "sh", "-c", command, cwd=folder).stacks.items():
        root = [*stack.split(";"), "_[k]"][1]
        if not root.endswith("_[k]"):
            ends[root not in ("[truncated]", "[lost]")] += count
    return ends


def entry_offsets(path: str, cache: dict[str, range]) -> range:
    """The addresses of a file's entry code, which may have no symbol."""
    if path not in cache:
        with open(path, "rb") as file:
            header = file.read(32)
        entry = int.from_bytes(header[24:32], "little")
        start = entry - 0x400000 * (header[16] == 2)  # perf prints offsets, also in a non-PIE file
        cache[path] = range(start, start + 64)
    return cache[path]


def perf_ends(command: str, folder: Path, mode: str) -> Counter[bool]:
    subprocess.run(["perf", "record", "-N", "-F", "999", "-e", "cpu-clock", "--call-graph", mode,
                    "--", "sh", "-c", command], cwd=folder, check=True, **QUIET)
    script = subprocess.run(["perf", "script", "--no-inline", "-F", "comm,ip,sym,dso"], cwd=folder,
                            capture_output=True, text=True, errors="replace", check=True).stdout
    entries: dict[str, range] = {}
    ends: Counter[bool] = Counter()
    for sample in script.strip().split("\n\n"):
        _, *frames = sample.splitlines()
        user = [frame.split() for frame in frames if "kernel" not in frame and "ffffffffffffffff" not in frame]
        if not user:
            continue
        address, symbol, path = user[-1][0], user[-1][1], user[-1][-1].strip("()")
        ends[bool(ROOT_SYMBOL.match(symbol))
             or (Path(path).is_file() and int(address, 16) in entry_offsets(path, entries))] += 1
    return ends


def shares(tools: list[Counter[bool]]) -> str:
    return " | ".join(f"{ends[True] / ends.total():6.1%}" for ends in tools) + f" of {tools[0].total()}"


def whole_stacks(folder: Path) -> None:
    heading("User stacks that reach their root, from a cold start: ktally | perf fp | perf dwarf")
    totals: list[Counter[bool]] = [Counter(), Counter(), Counter()]
    for name, command in programs(folder).items():
        if name.split()[0] in os.environ.get("ONLY", name).split():
            tools = [ktally_ends(command, folder), *(perf_ends(command, folder, mode) for mode in ("fp", "dwarf"))]
            totals = [total + ends for total, ends in zip(totals, tools)]
            report(name, shares(tools))
    report("all samples", shares(totals), "99%")


def wrong_frames(folder: Path) -> None:
    heading("Stacks with a wrong frame: wrong | cut short | whole")
    total: Counter[str] = Counter()

    def add(name: str, counts: dict[str, int]) -> None:
        total.update(counts)
        report(name, f"{counts['wrong']} | {counts['cut']} | {counts['whole']}")

    for compiler in ("gcc -O2", "clang -O2", "musl-gcc -Os -static", "gcc -O2 -m32 -nostdlib"):
        library = "/usr/lib32/libc.so.6" * ("m32" in compiler)
        shell(f"{compiler} {NO_RULES} {KNOWN_CHAIN} {library} -o chain", folder)
        add(f"sampled, without rules: {compiler}", judge(record("-F", 4999, "--", "./chain", 2000, cwd=folder).stacks))
    for name, (milliseconds, command) in {
        "NumPy": (1500, f"env OPENBLAS_NUM_THREADS=1 /usr/bin/python3 -c '{MATMUL.format(9999)}'"),
        "x264": (300, "x264 --quiet --no-progress --threads 1 --preset slow -o /dev/null video.y4m"),
        "openssl speed": (200, "openssl speed ecdsap256"),
        "musl, stripped": (0, "./musl 9000"),
        "32-bit": (20, "./narrow 9000"),
        "mold": (20, "mold --no-fork --no-threads -r -o all.o --whole-archive " + archive_of_libc()),
    }.items():
        done = subprocess.run([BUILD / "tools/replay", str(milliseconds), str(REPLAYED_STEPS), *shlex.split(command)],
                              cwd=folder, check=True, capture_output=True)
        add(f"at every instruction: {name}", json.loads(done.stdout))
    report("all stacks", f"{total['wrong'] / total.total():.3%} of {total.total()}", "under 0.1%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        whole_stacks(Path(work))
        wrong_frames(Path(work))
