"""Perl's frames on each version: whole chains, wrong names, shares beside caller()'s, and cost.

Arguments choose among the parts (chains, cost, shares) and versions (system, perl-5.44).
"""

import re
import tempfile
from collections import Counter
from pathlib import Path

from harness import ROOT, heading
from runtimes import PARTS, chosen, functions_of, report_sample_cost, report_share, report_top_ten, self_shares, versions
from sampling import record

SCENES = ROOT / "tests/inputs/perl/scenes.pl"
CHAIN = ["(main)", "main::chain", "Shop::new", "Shop::café", "main::spin"]

# Perl has no sampling profiler of its own, so the same run asks caller() at each SIGPROF.
FORMAT = r"""
use Pod::Text; use Config; use Time::HiRes qw(setitimer ITIMER_PROF time);
my %seen;
$SIG{PROF} = sub { my $depth = 1; $depth++ while (caller $depth)[3] eq '(eval)'; $seen{(caller $depth)[3]}++ };
setitimer(ITIMER_PROF, 0.004, 0.004);
for (my $end = time + 8; time < $end;) {
    for my $file (glob "$Config{privlibexp}/Pod/*.pm $Config{privlibexp}/Pod/*.pod") {
        my $parser = Pod::Text->new; $parser->output_string(\my $text); $parser->parse_file($file);
    }
}
setitimer(ITIMER_PROF, 0);
open my $out, '>', 'seen'; print $out "$seen{$_} $_\n" for grep length, keys %seen;
"""


def measure_chains(perl: Path, folder: Path) -> None:
    stacks = record("-F", 1999, "--", perl, SCENES, "chain,reuse", 1, cwd=folder).stacks
    mine = [(stack, count) for stack, count in stacks.items() if "main::chain" in functions_of(stack)]
    report_share("samples whose whole chain is right",
                 sum(count for stack, count in mine if functions_of(stack) == CHAIN and "[truncated]" not in stack),
                 sum(count for _, count in mine), "99%")
    made = [(match, count) for stack, count in stacks.items() if (match := re.search(r"made_(\d+) \((\d+)\.pl", stack))]
    report_share("wrong names in reused memory", sum(count for match, count in made if match[1] != match[2]),
                 sum(count for _, count in made), "under 0.1%")


def compare_with_caller(perl: Path, folder: Path) -> None:
    ours = self_shares(record("-F", 999, "--", perl, "-e", FORMAT, cwd=folder))
    theirs = Counter({name: int(count) for count, name in map(str.split, (folder / "seen").read_text().splitlines())})
    report_top_ten("Pod::Text's top ten: ktally, caller()", ours,
                   {name: 100 * count / theirs.total() for name, count in theirs.items()})


with tempfile.TemporaryDirectory() as scratch:
    for version, program in versions("perl", "perl").items():
        heading(f"Perl: {version}")
        if "chains" in chosen(PARTS):
            measure_chains(program, Path(scratch))
        if "cost" in chosen(PARTS):
            report_sample_cost("kernel time a sample", [program, SCENES, "varied"])
        if "shares" in chosen(PARTS):
            compare_with_caller(program, Path(scratch))
