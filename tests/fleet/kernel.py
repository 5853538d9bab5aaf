"""What a process holds, in the kernel and outside it."""

import json
import re
import shutil
import subprocess
from pathlib import Path

BPFTOOL = shutil.which("bpftool") or "/usr/sbin/bpftool"
MIB = 1 << 20


def bpf_objects(pid):
    """The fields of each BPF descriptor, by (kind, id)."""
    found = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            fields = dict(re.findall(r"^(\w+):\s*(\S+)$", path.read_text(), re.M))
        except OSError:
            continue
        if kind := next((kind for kind in ("link", "prog", "map") if f"{kind}_id" in fields), None):
            found[kind, int(fields[f"{kind}_id"])] = fields
    return found


def describe(kind, number):
    """What bpftool says about one object; it has no "id" once the object is gone."""
    return json.loads(subprocess.run([BPFTOOL, "-j", kind, "show", "id", str(number)], capture_output=True).stdout)


def still_loaded(objects):
    return [item for item in objects if "id" in describe(*item)]


def heap_mib(pid):
    """Of the process and its children."""
    children = [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
    statuses = "".join(Path(f"/proc/{each}/status").read_text() for each in (pid, *children))
    return sum(map(int, re.findall(r"RssAnon:\s*(\d+)", statuses))) / 1024


def descriptors(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))
