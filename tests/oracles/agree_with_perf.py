"""Compares `ktally list --encode` with what `perf stat -vv` asks the kernel for.

Usage: agree_with_perf.py MACHINE [KTALLY_OPTION...] < SPECS
MACHINE is a tree of tests/inputs/events/pmus.txt, or "this". Prints how many specs agreed.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

FIELDS = """type config config1 config2 pinned exclusive exclude_user exclude_kernel exclude_hv
exclude_idle exclude_host exclude_guest precise_ip bp_type""".split()


def make_tree(machine):
    for line in (Path(__file__).parents[1] / "inputs/events/pmus.txt").read_text().splitlines():
        if line.startswith(machine + " "):
            _, pmus, file, content = line.split()
            for pmu in pmus.split(","):
                path = Path(machine, "bus/event_source/devices", pmu, file)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(content + "\n")
    Path(machine, "devices").mkdir(exist_ok=True)
    if not Path(machine, "devices/system").exists():
        Path(machine, "devices/system").symlink_to("/sys/devices/system")
    os.environ["SYSFS_PATH"] = os.path.abspath(machine)


def perf_encodings(spec):
    """Each event's first attempt: after a refusal perf tries again with fewer features."""
    # Beside a software event, perf keeps to its own command even for uncore events.
    command = ["perf", "stat", "-vv", "-e", spec, "-e", "dummy", "true"]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    found = {}
    for block in log.split("perf_event_attr:")[1:]:
        values = dict(re.findall(r"^  (?:\{ \w+, )?(\w+)(?: \})? +(\w+)", block, re.M))
        attr = {field: int(values.get(field, "0"), 0) for field in FIELDS}
        found.setdefault((attr["type"], attr["config"]), attr)
    found.pop((1, 9), None)
    return found


def main():
    machine, *options = sys.argv[1:]
    if machine != "this":
        make_tree(machine)
    specs = sys.stdin.read().split()
    failures = 0
    for spec in specs:
        text = subprocess.check_output(["ktally", "list", "--encode", *options, "-e", spec])
        attrs = [{key: json.loads(line)[key] for key in FIELDS} for line in text.splitlines()]
        ours, theirs = {(a["type"], a["config"]): a for a in attrs}, perf_encodings(spec)
        # Before 6.13 perf left guests out unless it was told otherwise.
        for key, attr in theirs.items():
            if not re.search(r"[:/][a-zA-Z]*[GH]", spec) or not ours.get(key, attr)["exclude_guest"]:
                attr["exclude_guest"] = 0
        if ours != theirs:
            failures += 1
            print(f"{spec}\n  ktally {ours}\n  perf   {theirs}", file=sys.stderr)
    print(len(specs) - failures)
    return bool(failures)


sys.exit(main())
