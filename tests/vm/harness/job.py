"""One test file in one guest: prepares it, runs it and counts its results."""

import re
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from . import debian, image
from .guest import Guest

HARNESS = Path(__file__).resolve().parent
DEFAULT_TIMEOUT = 300
TIMED_OUT = 124


@dataclass
class Script:
    name: str
    text: str

    def setting(self, key: str) -> list[str]:
        return " ".join(re.findall(rf"^# {key}:(.*)", self.text, re.MULTILINE)).split()

    @property
    def targets(self) -> list[str]:
        workloads = set(re.findall(r'\$\{?WORKLOADS\}?"?/([\w.-]+)', self.text))
        return ["ktally", *(f"workloads/{name}" for name in sorted(workloads))]


@dataclass
class Job:
    script: Script
    guest: Guest
    only: str
    timeout: int | None
    command: list[str] = field(default_factory=list)
    failures: list[list[str]] = field(default_factory=list)  # each with the output that follows it

    def prepare(self, scratch: Path, build_jobs: int) -> None:
        arch = self.guest.architecture
        targets = {name: name for name in self.script.targets}
        if clang := self.guest.options.get("clang"):
            targets["ktally"] = f"clang-{image.clang_version(clang)}/ktally"
        build = image.build(arch, tuple(targets.values()), build_jobs)
        test_file = scratch / "test.sh"
        test_file.write_text(f"{self.script.text}\nONLY={self.only!r}\n")
        if not self.guest.kernel:
            (scratch / "workloads").symlink_to(build / "workloads")
            (scratch / "ktally").symlink_to(build / targets["ktally"])
            settings = ["GUEST=native", f"KT_BUILD={scratch}", f"TMPDIR={scratch}"]
            self.command = ["env", *settings, "bash", str(HARNESS / "tests.bash"), str(test_file)]
            return
        shared = ["tests/cli/common.bash", "tests/vm/harness/tests.bash"]
        files = {f"ktally/{n}": image.ROOT / n for n in shared + self.script.setting("files")}
        for path in files.values():
            path.stat()
        files |= {"init": HARNESS / "init.bash", "test.sh": test_file}
        built = {f"ktally/build/{name}": build / target for name, target in targets.items()}
        programs = [] if arch.foreign else self.script.setting("programs")
        initramfs = image.pack(arch, built, programs, files, self.script.setting("packages"), scratch)
        self.command = self.guest.qemu(debian.kernel(arch, self.guest.kernel), initramfs)

    def say(self, text: str) -> None:
        line = f"[{self.script.name} {self.guest.name}] {text}"
        if text.startswith("== fail"):
            self.failures.append([line])
        elif text.startswith("    ") and self.failures:
            self.failures[-1].append(text)
        sys.stdout.write(f"{line}\n")
        sys.stdout.flush()

    def run(self) -> Counter:
        """QEMU's exit status says nothing about the tests, so only the closing line counts."""
        seconds = self.timeout or int(next(iter(self.script.setting("timeout")), DEFAULT_TIMEOUT))
        results, finished, start = Counter(), False, time.monotonic()
        with subprocess.Popen(
            ["timeout", "--foreground", "--kill-after=5", str(seconds), *self.command],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        ) as process:
            for raw in process.stdout:
                line = raw.decode(errors="replace").rstrip()
                if verdict := re.match(r"== (pass|fail|skip|end)\b", line):
                    finished = verdict[1] == "end"
                    if finished:
                        continue
                    results[verdict[1]] += 1
                self.say(line)
        if not finished:
            timed_out = process.returncode == TIMED_OUT
            self.say(f"== fail: {'timed out' if timed_out else 'stopped before its last test'}")
            results["fail"] += 1
        self.say(f"took {time.monotonic() - start:.0f} s")
        return results
