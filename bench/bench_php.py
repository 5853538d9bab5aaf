"""PHP's frames on each version: whole chains, wrong names, shares beside Excimer's, and cost.

Arguments choose among the parts (chains, cost, shares) and versions (system, php-8.5).
"""

import re
import tempfile
from collections import Counter
from pathlib import Path

from harness import ROOT, heading
from runtimes import PARTS, chosen, functions_of, report_sample_cost, report_share, report_top_ten, self_shares, versions
from sampling import record

SCENES = ROOT / "tests/inputs/php/scenes.php"
JIT = ["-d", "opcache.enable_cli=1", "-d", "opcache.jit=tracing", "-d", "opcache.jit_buffer_size=16M"]
CHAIN = ["{main}", "App\\chain", "App\\Shop::__construct", "App\\Shop::serve", "App\\Shop::count", "App\\spin"]

# Excimer samples the same run as ktally.
EXCIMER = """
$profiler = new ExcimerProfiler;
$profiler->setEventType(EXCIMER_CPU);
$profiler->setPeriod(0.004);
$profiler->start();
register_shutdown_function(function () use ($profiler) {
    $profiler->stop();
    file_put_contents('excimer.folded', $profiler->getLog()->formatCollapsed());
});
"""

# PHP-Parser reads its own sources.
PARSE = """
require 'PhpParser/autoload.php';
$parser = (new PhpParser\\ParserFactory)->{method_exists('PhpParser\\ParserFactory', 'create') ? 'create' : 'createForHostVersion'}(1);
for ($end = microtime(true) + 8; microtime(true) < $end;)
    foreach (glob('/usr/share/php/PhpParser/*.php') as $file)
        (new PhpParser\\PrettyPrinter\\Standard)->prettyPrint($parser->parse(file_get_contents($file)));
"""

# Excimer waits for PHP's next check for interrupts, at a call or a jump. Here all the work is in a
# function that has neither, as with most of PHP-Parser's closures, and the next function does nothing.
STRAIGHT = """
eval('function works($x) {' . str_repeat('$x = $x * 31 % 4099;', 500) . '} function idles() {}');
for ($end = microtime(true) + 2; microtime(true) < $end;) { works(1); idles(); }
"""


def measure_chains(php: list[object], folder: Path) -> None:
    stacks = record("-F", 1999, "--", *php, SCENES, "chain,reuse", 1, cwd=folder).stacks
    chains = [(functions_of(stack), stack, count) for stack, count in stacks.items()]
    mine = [(names, stack, count) for names, stack, count in chains if "App\\chain" in names]
    report_share("samples whose whole chain is right",
                 sum(count for names, stack, count in mine if names[:6] == CHAIN and "[truncated]" not in stack),
                 sum(count for _, _, count in mine), "99%")
    made = [(match, count) for stack, count in stacks.items()
            if (match := re.search(r"made_(\d+)\.php:1\);App.caller_(\d+)", stack))]
    report_share("wrong names in reused memory", sum(count for match, count in made if match[1] != match[2]),
                 sum(count for _, count in made), "under 0.1%")


def compare_with_excimer(title: str, source: str, folder: Path, target: str) -> None:
    heading(f"{title} on the system's PHP, beside Excimer")
    ours = self_shares(record("-F", 999, "--", "/usr/bin/php", "-r", EXCIMER + source, cwd=folder))
    theirs: Counter[str] = Counter()
    for line in (folder / "excimer.folded").read_text().splitlines():  # a stack may have several
        stack, count = line.rsplit(" ", 1)
        theirs[stack.rsplit(";", 1)[-1].replace("Command_line_code", "{main}")] += int(count)
    # The two write closures differently, so those are one row.
    shares = [Counter(), Counter()]
    for merged, counts in zip(shares, (ours, theirs)):
        for name, count in counts.items():
            merged["{closure}" if "{closure" in name else name] += 100 * count / sum(counts.values())
    report_top_ten("self time of the top ten: ktally, Excimer", *shares, target)


with tempfile.TemporaryDirectory() as scratch:
    for version, program in versions("php", "php").items():
        for title, php in {version: [program], f"{version}, with the JIT": [program, *JIT]}.items():
            heading(f"PHP: {title}")
            if "chains" in chosen(PARTS):
                measure_chains(php, Path(scratch))
            if "cost" in chosen(PARTS):
                report_sample_cost("kernel time a sample", [*php, SCENES, "varied"])
        if version == "system" and "shares" in chosen(PARTS):
            compare_with_excimer("PHP-Parser", PARSE, Path(scratch), "within 3 points, or explained")
            compare_with_excimer("A control, with all its work in `works`,", STRAIGHT, Path(scratch), "")
