"""Java frames on each HotSpot: whole chains, wrong names, shares beside JFR's, and a sample's cost."""

import json
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

from runtimes import RUNTIME_FRAME, chosen, functions_of, installed, report_sample_cost, report_share, report_top_ten
from sampling import record

SOURCES = Path(__file__).resolve().parents[1] / "tests/inputs/java"
SYSTEM = Path(shutil.which("java")).resolve().parents[1]
COLLECTORS = ("G1", "Parallel", "Z")

# Who may call each method of Scenes.java. Digits are left out of a lambda's name.
SHAPES = {"Dot.sides", "Line.sides", "Square.sides"}
CALLERS = {
    "play": {"main"}, "settle": {"play"}, "virtual": {"play"}, "repeat": {"play", "settle"},
    **{scene: {"repeat"} for scene in "chain lambda jni copy calls garbage deep deoptimise churn".split()},
    "lambda$settle$": {"repeat"}, "Shop.<init>": {"chain"}, "Shop.serve": {"Shop.<init>"},
    "Shop.wrap": {"Shop.serve"}, "lambda$lambda$": {"lambda"}, "down": {"jni"}, "up": {"down"},
    **{shape: {"calls", *SHAPES} for shape in SHAPES},
    "link": {"garbage"}, "Node.<init>": {"link"}, "descend": {"deep", "descend"}, "trust": {"deoptimise"},
    "lambda$deoptimise$": {"trust"}, "betray": {"lambda$deoptimise$"}, "errand": {""},
    "parked": {"errand", "parked"}, "Loader.copy": {"churn"}, "Loader.<init>": {"churn"},
    "spin": {"Shop.wrap", "lambda$lambda$", "lambda$settle$", "up", "descend", "betray", "parked"},
    "main": {""}, "<clinit>": {""}, **{f"{shape}.<init>": {"<clinit>"} for shape in ("Dot", "Line", "Square")},
}
for lane in "123":
    CALLERS |= {f"from{lane}": {"churn"}, f"Lane{lane}.<init>": {"Loader.copy"}, f"Lane{lane}.run": {f"from{lane}"},
                f"Lane{lane}.outerLane{lane}": {f"Lane{lane}.run"},
                f"Lane{lane}.innerLane{lane}": {f"Lane{lane}.outerLane{lane}"}}


def own_methods(stack: str) -> list[str]:
    return [re.sub(r"^Scenes.|(?<=\$)\d+$", "", name) for name in functions_of(stack)
            if name.startswith(("Scenes", "Lane"))]


def is_possible(methods: list[str]) -> bool:
    return all(caller in CALLERS.get(callee, ()) for caller, callee in zip(methods, methods[1:]))


def is_whole(stack: str) -> bool:
    return is_possible(["", *own_methods(stack)]) and not re.search(r"\[(truncated|unknown|anon|frames on)", stack)


def in_java(stacks: dict[str, int]) -> dict[str, int]:
    """The samples with a Java frame, and all of Java's threads that may have lost theirs."""
    return {stack: count for stack, count in stacks.items()
            if functions_of(stack) or re.match(r"(java|ForkJoin)[^;]*;.*\[(truncated|unknown|anon)", stack)}


def measure_chains(name: str, run: list[object], has_virtual_threads: bool) -> None:
    scenes = "settle,chain,lambda,jni,copy,calls,garbage,deep,deoptimise" + ",virtual" * has_virtual_threads
    for collector in COLLECTORS:
        command = [run[0], f"-XX:+Use{collector}GC", *run[1:], scenes, 0.4]
        stacks = in_java(record("-F", 999, "--", *command).stacks)
        report_share(f"{name}, {collector}: whole chains",
                     sum(count for stack, count in stacks.items() if is_whole(stack)), sum(stacks.values()), "99%")


def measure_wrong_names(name: str, run: list[object]) -> None:
    for collector in (*COLLECTORS, "Shenandoah"):
        command = [run[0], f"-XX:+Use{collector}GC", "-XX:ReservedCodeCacheSize=4m", *run[1:], "churn,deoptimise", 0.6]
        stacks = in_java(record("-F", 2999, "--", *command).stacks)
        wrong = {stack: count for stack, count in stacks.items() if not is_possible(own_methods(stack))}
        report_share(f"{name}, {collector}: wrong names under churn", sum(wrong.values()), sum(stacks.values()),
                     "under 0.1%")
        for stack in list(wrong)[:3]:
            print("   ", *stack.split(";")[-8:])


def percentages(counts: Counter[str]) -> dict[str, float]:
    return {name: 100 * count / counts.total() for name, count in counts.items()}


def measure_javac(name: str, home: Path, folder: Path) -> None:
    """Both profilers watch one run. JFR samples only threads that are in Java's own code."""
    flight = f"-J-XX:StartFlightRecording=filename={folder}/javac.jfr,settings=none,+jdk.ExecutionSample#enabled=true," \
        "+jdk.ExecutionSample#period=2ms"
    recording = record("-F", 999, "--", home / "bin/javac", flight, "-nowarn", "-d", folder / "out",
                       "--patch-module", f"java.xml={folder}/java.xml", f"@{folder}/sources")
    ours: Counter[str] = Counter()
    for stack, count in recording.stacks.items():
        leaf = RUNTIME_FRAME.fullmatch(stack.rsplit(";", 1)[-1])
        if leaf and "javac.Main.main " in stack:
            ours[leaf[1]] += count

    printed = subprocess.check_output([home / "bin/jfr", "print", "--json", "--stack-depth", "1", folder / "javac.jfr"])
    samples = [event["values"] for event in json.loads(printed)["recording"]["events"]]
    methods = [frame["method"] for sample in samples if sample["sampledThread"]["javaName"] == "main"
               for frame in sample["stackTrace"]["frames"][:1]]
    theirs = Counter(f"{method['type']['name'].replace('/', '.')}.{method['name']}" for method in methods)
    report_top_ten(f"{name}: javac, {ours.total()} samples beside JFR's {theirs.total()}",
                   percentages(ours), percentages(theirs))

    stacks = in_java(recording.stacks)
    report_share(f"{name}: javac, stacks that reach the thread's start",
                 sum(count for stack, count in stacks.items() if is_whole(stack)), sum(stacks.values()), "99%")


def prepare(folder: Path, homes: dict[str, Path]) -> None:
    subprocess.run([SYSTEM / "bin/javac", "--release", "17", "-d", folder, *SOURCES.glob("*.java")], check=True)
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", f"-I{SYSTEM}/include", f"-I{SYSTEM}/include/linux",
                    "-o", folder / "libscenes.so", SOURCES / "scenes.c"], check=True)
    # Apache's BCEL, as the JDK bundles it, compiles on every version.
    with zipfile.ZipFile(homes["openjdk-21"] / "lib/src.zip") as archive:
        names = [name for name in archive.namelist() if "/apache/bcel/" in name and name.endswith(".java")]
        archive.extractall(folder, names)
    (folder / "sources").write_text("\n".join(str(folder / name) for name in names))


def main() -> None:
    """Arguments choose among chains, names, javac and cost, and versions such as system or openjdk-25."""
    parts = chosen(["chains", "names", "javac", "cost"])
    homes = {"system": SYSTEM, **installed("openjdk", "lib/jvm")}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        prepare(folder, homes)
        for home in map(homes.get, chosen(homes)):
            version = int(re.search(r'JAVA_VERSION="(\d+)', (home / "release").read_text())[1])
            name = f"Java {version}"
            run = [home / "bin/java", "-Xmx200m", "--enable-native-access=ALL-UNNAMED",
                   f"-Djava.library.path={folder}", "-cp", folder, "Scenes"]
            if "chains" in parts:
                measure_chains(name, run, version >= 21)
            if "names" in parts:
                measure_wrong_names(name, run)
            if "javac" in parts:
                measure_javac(name, home, folder)
            if "cost" in parts:
                report_sample_cost(f"{name}: a sample, compiled", [*run, "deep", 1000], warm_up=4)
                report_sample_cost(f"{name}: a sample, interpreted", [run[0], "-Xint", *run[1:], "deep", 1000])


if __name__ == "__main__":
    main()
