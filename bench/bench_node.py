"""JavaScript frames on each Node: right chains, wrong names, shares against --cpu-prof, and cost.

Arguments choose among the measures (chains, churn, shares, cost, compiler-cost) and versions (system, nodejs-24).
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import KTALLY, ROOT
from runtimes import RUNTIME_FRAME, chosen, installed, report_sample_cost, report_share, report_top_ten, self_shares
from sampling import Recording, record

sys.path.insert(0, str(ROOT / "tests/oracles"))
from churn import judge

SCENES = ROOT / "tests/inputs/node/scenes.js"
TYPESCRIPT = Path(KTALLY).parent / "typescript"
LINES = {match[1]: number for number, line in enumerate(SCENES.read_text().splitlines(), 1)
         if (match := re.search(r"// in (\S+)$", line))}
CHAINS = [
    ["chain", "warehouse.shelves.restock", "Shop", "serve", "nested", "spin"],
    ["calls", "small", "tiny"],
    ["callback", "sort", "compare", "spin"],
    ["generator", "next", "produce", "spin"],
    ["cpuSeconds", "cpuUsage"],
]


def after_settling(node: Path, folder: Path, *arguments: object) -> Recording:
    """Records a Node that begins once ktally has had time to read its files."""
    (folder / "go").touch()
    return record("-F", 999, "--", "sh", "-c", f'"$0" {SCENES} settle && sleep 4 && exec "$0" "$@"',
                  node, *arguments, cwd=folder)


def is_right(stack: str) -> bool:
    """Whether it is whole, and all below `repeat` is the start of a known chain, callers at their lines."""
    frames = [match for frame in stack.split(";") if (match := RUNTIME_FRAME.fullmatch(frame))]
    names = [frame[1] for frame in frames]
    if ";_start;" not in stack or "[anon]" in stack or "[unknown" in stack or "repeat" not in names:
        return False
    first = names.index("repeat") + 1
    if names[first:first + 1] == ["cpuSeconds"]:
        return True
    return (any(names[first:] == chain[:len(names) - first] for chain in CHAINS)
            and all(int(frame[3]) == LINES.get(frame[1].split(".")[-1], 0) for frame in frames[first:-1]))


def measure_chains(name: str, node: Path, folder: Path) -> None:
    recording = after_settling(node, folder, SCENES, "titled,chain,calls,callback,generator,untitled", 0.7)
    stacks = {stack: count for stack, count in recording.stacks.items() if stack.startswith("measured;")}
    report_share(f"{name}: whole chain right", sum(count for stack, count in stacks.items() if is_right(stack)),
                 sum(stacks.values()), "99%")
    # A chain that stops short is a valid one too, so this scene spends all its time in its leaf.
    below = {stack: count for stack, count in stacks.items() if ";produce " in stack}
    report_share(f"{name}: reach a leaf that is inlined", sum(count for stack, count in below.items() if ";spin " in stack),
                 sum(below.values()), "99%")


def measure_churn(name: str, node: Path, folder: Path) -> None:
    recording = after_settling(node, folder, "--expose-gc", "--stress-compaction", SCENES, "churn", 5)
    report_share(f"{name}: wrong names under churn", *judge(recording.stacks), "under 0.1%")


def compiler_command(folder: Path) -> list[object]:
    """The TypeScript compiler, checking its own declarations of the language and the browser."""
    if not TYPESCRIPT.exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", TYPESCRIPT, "typescript@5.6.3"], check=True)
    (folder / "empty.ts").write_text("export {};\n")
    library = TYPESCRIPT / "node_modules/typescript/lib"
    return [library / "tsc.js", "--noEmit", "--lib", "esnext,dom", folder / "empty.ts", library / "typescript.d.ts"]


def measure_shares(name: str, node: Path, folder: Path) -> None:
    recording = after_settling(node, folder, "--cpu-prof", "--cpu-prof-name=own.json", *compiler_command(folder))
    profile = json.loads((folder / "own.json").read_text())
    frames = {entry["id"]: entry["callFrame"] for entry in profile["nodes"]}
    theirs = Counter(frames[sample]["functionName"] or "<anonymous>" for sample in profile["samples"]
                     if frames[sample]["url"].endswith("tsc.js"))
    # V8's profiler counts the collector apart, and a built-in function as its caller.
    ours: Counter[str] = Counter()
    for stack, count in recording.stacks.items():
        inside = [frame for frame in stack.split(";") if RUNTIME_FRAME.fullmatch(frame) and "<built-in>" not in frame]
        if inside and "tsc.js:" in inside[-1] and "CollectGarbage" not in stack:
            ours[inside[-1]] += count
    report_top_ten(f"{name}: tsc against --cpu-prof", self_shares(Recording(ours, "")),
                   {function: 100 * count / theirs.total() for function, count in theirs.items()})


def measure_cost(name: str, node: Path, folder: Path) -> None:
    report_sample_cost(f"{name}: cost, a hot chain", [node, SCENES, "chain", 1000])


def measure_compiler_cost(name: str, node: Path, folder: Path) -> None:
    tsc, *arguments = compiler_command(folder)
    again = "const ts = require(process.argv[1]), { fileNames, options } = ts.parseCommandLine(process.argv.slice(2));" \
            "for (;;) ts.getPreEmitDiagnostics(ts.createProgram(fileNames, options));"
    report_sample_cost(f"{name}: cost, tsc", [node, "-e", again, "--", Path(tsc).with_name("typescript.js"), *arguments], 5)


def main() -> None:
    measures = {"chains": measure_chains, "churn": measure_churn, "shares": measure_shares, "cost": measure_cost,
                "compiler-cost": measure_compiler_cost}
    nodes = {"system": Path(shutil.which("node")), **installed("nodejs", "bin/node")}
    for measure in chosen(measures):
        for name in chosen(nodes):
            with tempfile.TemporaryDirectory() as folder:
                measures[measure](name, nodes[name], Path(folder))


if __name__ == "__main__":
    main()
