"""Ruby's frames on each version: whole chains, wrong names, cost, and shares beside stackprof's.

Arguments choose among the parts (chains, cost, shares) and versions (system, ruby-4.0).
"""

import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from harness import ROOT, heading
from runtimes import PARTS, RUNTIME_FRAME, chosen, functions_of, report_sample_cost, report_share, report_top_ten, versions
from sampling import record

SCENES = ROOT / "tests/inputs/ruby/scenes.rb"
CHAIN = ["<main>", "Object#chain", "Store::Shop.open", "Store::Shop#serve", "Store::Till#café", "Object#spin"]
C_METHOD = re.compile(r"[A-Z][\w:]*[#.][^ ]+")

# Both profilers watch the same run. stackprof charges the collector to frames of its own.
RDOC = r"""
require 'rdoc/rdoc'; require 'stackprof'
files = Dir["#{RbConfig::CONFIG['rubylibdir']}/{net/http*,optparse,set,fileutils,uri/*}.rb"]
def documents(files) = RDoc::RDoc.new.document(['-q', '-O', '-o', 'doc', *files])
profile = StackProf.run(mode: :cpu, interval: 1000, ignore_gc: true) { documents(files) }
File.write('seen', profile[:frames].values.map { |frame| "#{frame[:samples]} #{frame[:name]}\n" }.join)
"""


def measure_chains(ruby: list[object], folder: Path) -> None:
    stacks = record("-F", 1999, "--", *ruby, SCENES, "chain,reuse", 1, cwd=folder).stacks
    mine = [(stack, count) for stack, count in stacks.items() if "Object#chain" in functions_of(stack)]
    report_share("samples whose whole chain is right",
                 sum(count for stack, count in mine if "[truncated]" not in stack and "[unknown" not in stack
                     and functions_of(stack) in (CHAIN, [*CHAIN, "Object#count"], [*CHAIN, "Object#now"])),
                 sum(count for _, count in mine), "99%")
    made = [(match, count) for stack, count in stacks.items() if (match := re.search(r";([^;]*) \((\d+)\.rb", stack))
            and "#run" in match[1]]
    report_share("wrong names in reused memory", sum(count for match, count in made if match[1] != f"Made{match[2]}#run"),
                 sum(count for _, count in made), "under 0.1%")


def innermost_method(stack: str) -> str:
    """As stackprof names it: a block counts as its method."""
    for frame in reversed(stack.split(";")):
        if match := RUNTIME_FRAME.fullmatch(frame):
            return match[1].rpartition(" in ")[2]
        if C_METHOD.fullmatch(frame):
            return frame
    return ""


def percentages(counts: Counter[str]) -> dict[str, float]:
    return {name: 100 * count / counts.total() for name, count in counts.items()}


def compare_with_stackprof(folder: Path) -> None:
    ours: Counter[str] = Counter()
    theirs: Counter[str] = Counter()
    for stack, count in record("-F", 999, "--", "/usr/bin/ruby", "-e", RDOC, cwd=folder).stacks.items():
        if "Object#documents" in stack:
            ours[innermost_method(stack)] += count
    for line in (folder / "seen").read_text().splitlines():
        samples, name = line.split(" ", 1)
        theirs[name.rpartition(" in ")[2]] += int(samples)
    report_top_ten("RDoc's top ten: ktally, stackprof", percentages(ours), percentages(theirs))


with tempfile.TemporaryDirectory() as scratch:
    for version, program in versions("ruby", "ruby").items():
        has_yjit = b"+YJIT" in subprocess.run([program, "--yjit", "-v"], capture_output=True, check=False).stdout
        for ruby in [[program], [program, "--yjit"]][:1 + has_yjit]:
            heading(" ".join(["Ruby:", version, *ruby[1:]]))
            if "chains" in chosen(PARTS):
                measure_chains(ruby, Path(scratch))
            if "cost" in chosen(PARTS):
                report_sample_cost("kernel time a sample", [*ruby, SCENES, "varied"])
        if version == "system" and "shares" in chosen(PARTS):
            compare_with_stackprof(Path(scratch))
