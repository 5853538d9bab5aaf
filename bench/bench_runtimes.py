"""The agent at its defaults, beside one busy program in each of the six runtimes."""

import subprocess
import tempfile
import time
from contextlib import ExitStack, closing

from harness import ROOT, heading, report
from agents import Agent, Cgroup, folded
from kernel import MIB, heap_mib
from runtimes import functions_of

SECONDS = 45
INPUTS = ROOT / "tests/inputs"
SERVICES = {
    "java": ["java", "-Xmx200m", "-Djava.library.path=.", "-cp", ".", "Scenes", "deep", 1000],
    "node": ["node", INPUTS / "node/scenes.js", "chain", 1000],
    "python": ["/usr/bin/python3", INPUTS / "python/scenes.py", "forever"],
    "ruby": ["/usr/bin/ruby", INPUTS / "ruby/scenes.rb", "varied"],
    "php": ["/usr/bin/php", INPUTS / "php/scenes.php", "varied"],
    "perl": ["/usr/bin/perl", INPUTS / "perl/scenes.pl", "varied"],
}

heading("The agent beside six runtimes")
with ExitStack() as stack:
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    subprocess.run(["javac", "-d", folder, *(INPUTS / "java").glob("*.java")], check=True)
    jdk = subprocess.check_output('dirname "$(dirname "$(realpath "$(command -v javac)")")"', shell=True, text=True).strip()
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", f"-I{jdk}/include", f"-I{jdk}/include/linux",
                    "-o", f"{folder}/libscenes.so", INPUTS / "java/scenes.c"], check=True)
    cgroup = stack.enter_context(closing(Cgroup()))
    for name, command in SERVICES.items():
        cgroup.start(name, *command, cwd=folder, stdout=subprocess.DEVNULL)
    agent = stack.enter_context(closing(Agent("-G", cgroup.name, "--store", f"{folder}/store"))).ready()
    heaps, end = [], time.monotonic() + SECONDS
    while time.monotonic() < end:
        heaps.append(heap_mib(agent.process.pid))
        time.sleep(0.05)
    maps = agent.metrics()["ktally_agent_map_bytes"] / MIB
    agent.stop()
    report("Heap of all its processes plus maps, MiB: at the end", f"{heaps[-1] + maps:.1f} ({heaps[-1]:.1f} + {maps:.1f})", "100")
    report("  at the peak, while tables are compiled", f"{max(heaps) + maps:.1f}")
    for name in SERVICES:
        stacks = folded(f"{folder}/store", "--where", f"cgroup={cgroup.name}/{name}")
        named = sum(count for frames, count in stacks.items() if functions_of(frames))
        report(f"  {name}: samples with the runtime's frames", f"{named} of {sum(stacks.values())}")
