"""Writes pprof files whose samples and times a test chooses."""

import json
from pathlib import Path
from subprocess import check_output

PERIOD = 10_000_000
START = 1_700_000_000 * 10**9
TYPES = {"samples": "count", "cpu": "nanoseconds", "off-cpu": "nanoseconds", "runnable": "nanoseconds", "faults": "count"}
TYPES |= {"pages": "count", "resident": "bytes"}
EVENTS = [
    {"name": "cpu-clock", "total": "cpu", "samples": "samples", "period": PERIOD},
    {"name": "off-cpu", "total": "off-cpu"},
    {"name": "runnable", "total": "runnable"},
    {"name": "faults", "total": "faults", "read_at": "samples"},
    {"name": "resident", "total": "resident", "samples": "pages"},
]


def row(stack, samples=0, asleep=0, runnable=0, faults=0, mib=0, cgroup="app", at=None):
    """Waits and `at` count slices of 10 ms. A row's amounts all fall in one group of slices."""
    values = [samples, samples * PERIOD, asleep * PERIOD, runnable * PERIOD, faults, mib, mib << 20]
    return {"stack": stack.split(";"), "values": values, "cgroup": cgroup, "at": at, "length": asleep + runnable or 1}


def write_profile(path, rows, seconds=30, wait_weight=0):
    strings, functions, fields = {"": 0}, {}, []

    def string(text):
        return strings.setdefault(text, len(strings))

    fields += [f"types {{name: {string(name)} unit: {string(unit)}}}" for name, unit in TYPES.items()]
    fields += [f"comments: {string('ktally.event ' + json.dumps(event))}" for event in EVENTS]
    for name in ("off-cpu", "runnable") if wait_weight is not None else ():
        weight = json.dumps({"name": name, "ns": wait_weight}, separators=(",", ":"))
        fields.append(f"comments: {string('ktally.wait_weight ' + weight)}")
    for one in rows:
        ids = [functions.setdefault(name, len(functions) + 1) for name in reversed(one["stack"])]
        label = f"labels {{key: {string('cgroup')} text: {string(one['cgroup'])}}}"
        fields.append(f"samples {{location_ids: {ids} values: {one['values']} {label}}}")
    for name, number in functions.items():
        fields.append(f"functions {{id: {number} name: {string(name)}}}")
        fields.append(f"locations {{id: {number} lines {{function_id: {number}}}}}")
    if rows[0]["at"] is not None:
        # A sample's only group takes all of its values, which is just what the reader guesses.
        fields.append(
            f"""times {{origin_ns: {START} slice_ns: {PERIOD} types: {list(range(len(TYPES)))}
                counts: {[1] * len(rows)} starts: {[one["at"] for one in rows]}
                lengths: {[one["length"] for one in rows]}
                amounts: {[0 for one in rows for value in one["values"] if value]}}}"""
        )
    fields.append(f"time_ns: {START} duration_ns: {seconds * 10**9} strings: {json.dumps(list(strings))}")
    command = ["protoc-c", f"--proto_path={Path(__file__).parents[2]}/src/format", "--encode=kt.pb.Profile"]
    path.write_bytes(check_output([*command, "pprof.proto"], input="\n".join(fields).encode()))
    return path
