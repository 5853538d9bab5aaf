"""The kinds of guest, and the QEMU command line of each."""

import os
import platform
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Architecture:
    name: str
    debian: str
    machine: str
    console: str
    cpus: int
    qemu_options: str

    @property
    def triple(self) -> str:
        return f"{self.machine}-linux-gnu"

    @property
    def foreign(self) -> bool:
        return self.machine != platform.machine()


@dataclass(frozen=True)
class Kernel:
    suite: str
    meta_package: str  # without the architecture
    boot_options: str = ""


# Multi-threaded emulation hangs now and then while the kernel patches its own code. With -icount
# the arm64 PMU counts instructions, at two cycles each.
ARCHITECTURES = {
    "x86": Architecture("x86", "amd64", "x86_64", "ttyS0", 2, "-cpu max"),
    "arm64": Architecture(
        "arm64", "arm64", "aarch64", "ttyAMA0", 1,
        "-M virt -cpu max,pauth-impdef=on -icount shift=1,sleep=off",
    ),
}
KERNELS = {
    "6.1": Kernel("bookworm", "linux-image-cloud"),
    "6.12": Kernel("bookworm", "linux-image-6.12-cloud"),
    "7": Kernel("trixie-backports", "linux-image-cloud", "preempt=full"),
}
OPTIONS = {"v1", "hybrid", "tracefs", "cpus", "possible", "coarse", "memory", "nodes", "intel", "clang", "disk"}


@dataclass
class Guest:
    name: str
    architecture: Architecture
    kernel: Kernel | None  # None on this machine
    options: dict[str, str] = field(default_factory=dict)

    @property
    def cgroups(self) -> str:
        return next((kind for kind in ("v1", "hybrid") if kind in self.options), "v2")

    @property
    def memory_options(self) -> list[str]:
        """The nodes share the memory equally, and the first has all the CPUs."""
        mebibytes, nodes = int(self.options.get("memory", "1024")), int(self.options.get("nodes", "0"))
        words = ["-m", str(mebibytes)]
        for node in range(nodes):
            cpus = "" if node else f",cpus=0-{self.cpus - 1}"
            words += ["-object", f"memory-backend-ram,id=node{node},size={mebibytes // nodes}M"]
            words += ["-numa", f"node,nodeid={node},memdev=node{node}{cpus}"]
        return words

    @property
    def cpus(self) -> int:
        return int(self.options.get("cpus", self.architecture.cpus))

    def qemu(self, kernel: Path, initramfs: Path) -> list[str]:
        arch = self.architecture
        # Words of the form NAME=VALUE that the kernel does not know become init's environment.
        boot = (
            f"console={arch.console} quiet loglevel=3 panic=-1 oops=panic mitigations=off "
            f"cryptomgr.notests no_timer_check GUEST={self.name} CGROUPS={self.cgroups} "
            f"{self.kernel.boot_options}"
        )
        if os.environ.get("CI"):
            boot += " CI=true"
        if "tracefs" in self.options:
            boot += " TRACEFS=1"
        # Told that the TSC is slow, the scheduler's clock races to its clamp after each tick.
        if "coarse" in self.options:
            boot += " tsc=unstable tsc_early_khz=200000"
        if possible := self.options.get("possible"):
            boot += f" possible_cpus={possible}"
        # Of all disks, only NVMe needs no module. What is written goes to a temporary file.
        disk = []
        if mib := self.options.get("disk"):
            disk = ["-device", "nvme,serial=0,drive=disk",
                    "-drive", f"if=none,id=disk,driver=null-co,size={mib}M,read-zeroes=on,snapshot=on"]
        return [
            f"qemu-system-{arch.machine}",
            *arch.qemu_options.split(),
            *"-accel tcg,thread=single -nic none -nodefaults -display none".split(),
            *("-serial", "stdio", "-no-reboot", "-smp", str(self.cpus)),
            *self.memory_options,
            *(["-global", "max-x86_64-cpu.vendor=GenuineIntel"] if "intel" in self.options else []),
            *disk,
            *("-kernel", str(kernel), "-initrd", str(initramfs), "-append", boot),
        ]


def parse_guest(name: str) -> Guest:
    base, *words = name.split("+")
    arch, _, kernel = base.partition("-")
    options = {key: value for key, _, value in (word.partition("=") for word in words)}
    if base == "native" and set(options) <= {"clang"}:
        return Guest(name, next(a for a in ARCHITECTURES.values() if not a.foreign), None, options)
    if arch not in ARCHITECTURES or kernel not in KERNELS or not OPTIONS.issuperset(options):
        raise ValueError(f"no guest is called '{name}'; see --help")
    return Guest(name, ARCHITECTURES[arch], KERNELS[kernel], options)


def parse_guests(names: list[str]) -> list[Guest]:
    guests = []
    for name in names:
        base, plus, options = name.partition("+")
        bases = [f"{a}-{k}" for a in ARCHITECTURES for k in KERNELS] if base == "all" else [base]
        guests += [parse_guest(each + plus + options) for each in bases]
    return guests
