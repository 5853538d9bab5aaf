"""The table compiler on the largest files at hand, beside readelf reading the same rows."""

import glob
import json
import subprocess

from harness import BUILD, alternate, heading, report, usage_of

DUMP_TABLE = BUILD / "tools" / "dump_table"


def gcc_file(option: str) -> str:
    return subprocess.check_output(["gcc", option], text=True).strip()


def measure(path: str, target: str = "") -> None:
    name = path.rsplit("/", 1)[-1]
    table = json.loads(subprocess.check_output([DUMP_TABLE, "-s", path]))
    ours = [DUMP_TABLE, "-s", path]
    theirs = ["readelf", "--debug-dump=frames-interp,no-follow-links", path]
    figures = alternate({
        "ktally": lambda: usage_of(ours, stdout=subprocess.DEVNULL).cpu,
        "readelf": lambda: usage_of(theirs, stdout=subprocess.DEVNULL).cpu,
    })
    report(f"{name}: bytes a row, over {table['rows']:,} rows",
           f"{table['bytes'] / table['rows']:.2f}", "at most 8")
    report(f"{name}: CPU seconds to compile", f"{figures['ktally']:.3f}", target)
    report(f"{name}: CPU seconds for readelf to print", f"{figures['readelf']:.3f}")


heading("Compiling unwind tables")
measure(gcc_file("-print-file-name=libc.so.6"))
measure(gcc_file("-print-prog-name=cc1"))
for library in sorted(glob.glob("/usr/lib/*/libLLVM-[0-9][0-9].so.1"))[:1]:
    measure(library, "under 1")
