"""Checks ktally's metric values against Python's own parser and arithmetic, on seeded counts.

usage: metric_oracle.py perf FOLDER [STANDARD.json...] | likwid FOLDER...
Prints each metric that has no value, and then how many agreed.
"""

import json
import math
import os
import pathlib
import random
import re
import subprocess
import sys

SECONDS = 2.5
CPU_ID = "0x00000000410fd493"
LITERALS = {"smt_on": 0, "core_wide": 0, "target_cpu": 0, "num_cpus_online": 56, "num_cores": 28,
            "num_dies": 4, "num_packages": 2, "num_nodes": 8, "slots": 5, "has_pmem": 1,
            "system_tsc_freq": 2.4e9, "source_count": 14}
NAME = r"(?:[A-Za-z_]|\\.)(?:[\w.:@]|\\.)*"


class Counts(dict):
    def __init__(self, seed):
        self.seed = seed
        self["duration_time"] = SECONDS * 1e9

    def __missing__(self, event):
        self[event] = random.Random(f"{self.seed} {event}").randrange(10**6, 10**10)
        if event == "TOPDOWN.SLOTS":  # the largest count by far, or Intel's shares clamp to zero
            self[event] *= 1000
        return self[event]


def ktally(counts, literals, *options):
    saved = "".join(json.dumps({"counter-value": f"{value:f}", "unit": "", "event": event}) + "\n"
                    for event, value in counts.items())
    given = [word for name, value in literals.items() for word in ("--metric", f"#{name}={value}")]
    output = subprocess.run(["ktally", "stat", "--from", "-", "-j", *given, *options], input=saved,
                            text=True, check=True, stdout=subprocess.PIPE,
                            env={**os.environ, "PERF_CPUID": CPU_ID}).stdout
    return [line for line in map(json.loads, output.splitlines()) if "metric-name" in line]


def agrees(where, expected, line):
    got = line["metric-value"]
    if expected is None:
        assert got is None, f"{where}: {got} where Python has no value"
        print(f"{where}: {line['metric-error']}")
        return False
    assert got is not None and math.isclose(got, expected, rel_tol=1e-9, abs_tol=1e-12), \
        f"{where}: expected {expected}, got {line}"
    return True


class Perf:
    def __init__(self, folder, standards, seed):
        standard = {entry["MetricName"]: entry for path in standards
                    for entry in json.loads(pathlib.Path(path).read_text()) if "MetricName" in entry}
        entries = [{**standard.get(entry.get("ArchStdEvent"), {}), **entry}
                   for path in sorted(folder.glob("*.json")) for entry in json.loads(path.read_text())]
        self.metrics = {entry["MetricName"]: entry for entry in entries if "MetricName" in entry}
        self.counts = Counts(seed)
        self.literals = {**LITERALS, "smt_on": seed % 2, "has_pmem": seed % 2}
        self.values = {}

    def value(self, name):
        if name in self.metrics:
            if name not in self.values:
                self.values[name] = self.evaluate(self.metrics[name]["MetricExpr"])
            return self.values[name]
        if name == "duration_time":
            return SECONDS
        return self.counts["msr/tsc/" if name == "TSC" else name.replace("@", "/").replace("\\", "")]

    def translate(self, match):
        word = match[0]
        if match["call"] == "strcmp_cpuid_str":  # the same part, at this revision or a later one
            return str(int(match["argument"][:-1] == CPU_ID[:2] + CPU_ID[10:-1]))
        if match["call"]:
            self.value(match["argument"])
            return "1" if match["call"] == "has_event" else str(LITERALS["source_count"])
        if word[0] == "#":
            return str(self.literals[word[1:].lower()])
        if word[0].isdigit() or word in ("if", "else", "min", "max", "d_ratio"):
            return word
        return {"&": " and ", "|": " or ", "^": " != "}.get(word, f"value({word!r})")

    def evaluate(self, text):
        source = re.sub(r"(?P<call>strcmp_cpuid_str|has_event|source_count)\((?P<argument>[^)]*)\)"
                        rf"|#\w+|\d[\d.]*(?:e-?\d+)?|[&|^]|{NAME}", self.translate, text)
        return eval(source, {"value": self.value, "d_ratio": lambda a, b: a / b if b else 0})

    def attempt(self, text):
        try:
            return self.evaluate(text)
        except ZeroDivisionError:
            return None


def check_perf(folder, standards, seed):
    perf = Perf(folder, standards, seed)
    expected = {name: (perf.attempt(metric["MetricExpr"]),
                       perf.attempt(metric.get("MetricThreshold", "1 / 0")))
                for name, metric in perf.metrics.items()}
    lines = ktally(perf.counts, perf.literals, "--metrics", folder, "-M", ",".join(expected))
    assert sorted({line["metric-name"] for line in lines}) == sorted(expected)
    agreed = set()
    for line in lines:
        name = line["metric-name"]
        value, threshold = expected[name]
        scale = re.match(r"[\d.]+(e-?\d+)?", perf.metrics[name].get("ScaleUnit", "1"))[0]
        if agrees(name, None if value is None else value * float(scale), line):
            agreed.add(name)
            if threshold is not None:
                assert line["metric-threshold"] == ("bad" if threshold else "good"), line
    return agreed


def likwid_values(path, counts):
    # ivybridgeEP/CACHES has stray blanks inside three formulas.
    text = re.sub(r"\+ +CBOX", "+CBOX", path.read_text(errors="replace"))

    def section(keyword):
        found = re.search(rf"^{keyword}\n((?:(?!METRICS$).*\S.*\n)*)", text, re.M)
        return [line.split() for line in found[1].splitlines() if line[0] != "#"] if found else []

    variables = {"max": max, "min": min, "time": SECONDS, "inverseClock": 1 / LITERALS["system_tsc_freq"],
                 "num_sockets": LITERALS["num_packages"], "num_numadomains": LITERALS["num_nodes"]}
    for counter, event in section("EVENTSET"):
        variables[counter] = variables[counter.split(":")[0]] = counts[f"{event}:{counter}"]
    for *name, formula in section("METRICS"):
        source = re.sub(r"(?<![\w.])[A-Za-z][\w:=]*", lambda word: f"v[{word[0]!r}]", formula)
        try:
            yield " ".join(name), eval(source, {"v": variables})
        except (KeyError, SyntaxError):
            yield " ".join(name), None


def check_likwid(folder):
    counts = Counts(1)
    groups = sorted(folder.glob("*.txt"))
    expected = [(path, name, value) for path in groups for name, value in likwid_values(path, counts)]
    lines = ktally(counts, LITERALS, *(word for path in groups for word in ("--metrics", path)))
    assert len(lines) == len(expected), folder
    for (path, name, _), line in zip(expected, lines):
        assert (line["metric-groups"], line["metric-name"].split()) == (path.stem, name.split()), line
    return sum(agrees(f"{folder.name}/{path.stem}", value, line)
               for (path, _, value), line in zip(expected, lines))


if sys.argv[1] == "perf":
    runs = [check_perf(pathlib.Path(sys.argv[2]), sys.argv[3:], seed) for seed in (1, 2)]
    print(len(set.union(*runs)), "agree")
else:
    print(sum(check_likwid(pathlib.Path(folder)) for folder in sys.argv[2:]), "agree")
