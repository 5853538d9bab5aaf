"""Builds ktally for a guest's architecture, and packs the guest's files into an initramfs."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from . import debian
from .guest import Architecture

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("KT_BUILD", ROOT / "build"))
# What each guest has beside busybox's applets, and the packages that hold it.
TOOLS = {
    "busybox": "busybox-static",
    "bash": "bash",
    "find": "findutils",
    "findmnt": "util-linux",
    "setpriv": "util-linux",
    "jq": "jq",
    "mawk": "mawk",
}


def make(*words: str, **options) -> subprocess.CompletedProcess:
    # Open descriptors carry the job server of a calling make.
    command = ["make", "-s", "--no-print-directory", "-C", str(ROOT), *words]
    return subprocess.run(command, check=True, close_fds=False, text=True, **options)


@cache
def system_root(arch: Architecture) -> Path:
    if not arch.foreign:
        return Path("/")
    libraries = make("packages-libraries", stdout=subprocess.PIPE).stdout.split()
    gcc = subprocess.check_output(["gcc", "-dumpversion"], text=True).strip()
    return debian.sysroot(arch, [*libraries, f"libgcc-{gcc}-dev", *set(TOOLS.values())])


@cache
def clang_version(name: str) -> str:
    versions = re.findall(r"clang-(\d+)", make("packages-test-bpf", stdout=subprocess.PIPE).stdout)
    return {"oldest": versions[0], "newest": versions[-1]}.get(name, name)


@cache
def build(arch: Architecture, targets: tuple[str, ...], jobs: int) -> Path:
    """Makes the targets, which are named from the build folder, and returns that folder."""
    folder = BUILD / arch.name if arch.foreign else BUILD
    # Dependency files name their targets as make was given them.
    name = folder.relative_to(ROOT) if folder.is_relative_to(ROOT) else folder
    words = [f"BUILD={name}", *(f"{name}/{target}" for target in targets)]
    if "jobserver" not in os.environ.get("MAKEFLAGS", ""):
        words.append(f"-j{jobs}")
    if arch.foreign:
        root = system_root(arch)
        compiler = f"clang --target={arch.triple} --sysroot={root} --gcc-toolchain={root}/usr"
        words += [f"ARCH={arch.machine}", f"CC={compiler}", "LDFLAGS=-fuse-ld=lld", "WERROR="]
    make(*words)
    return folder


def locate(arch: Architecture, name: str, folders: list[str]) -> Path:
    for folder in folders:
        for prefix in ("usr", ""):
            if (path := system_root(arch) / prefix / folder / name).exists():
                return path
    raise FileNotFoundError(f"no {name} for {arch.name} guests; try `sudo make setup test-vm`")


@cache
def needs(arch: Architecture, program: Path) -> dict[str, Path]:
    """The loader and all the libraries of a program, by their paths in the guest."""
    with open(program, "rb") as file:
        if file.read(4) != b"\x7fELF":
            return {}
    headers = subprocess.check_output(["readelf", "-Wdl", program], text=True)
    folders = [f"lib/{arch.triple}", "lib"]
    found = {}
    for loader in re.findall(r"program interpreter: /(\S+)\]", headers):
        found[loader] = locate(arch, Path(loader).name, folders)
    for name in re.findall(r"\(NEEDED\).*\[(\S+)\]", headers):
        library = locate(arch, name, folders)
        found |= {f"lib/{arch.triple}/{name}": library} | needs(arch, library)
    return found


def pack(arch: Architecture, built: dict[str, Path], programs: list[str],
         files: dict[str, Path], packages: list[str], scratch: Path) -> Path:
    """Writes an initramfs. The keys of `built` and `files` are paths in the guest."""
    tools = {f"bin/{name}": locate(arch, name, ["bin", "sbin"]) for name in [*TOOLS, *programs]}
    contents = files | built | tools
    for program in (built | tools).values():
        contents |= needs(arch, program)
    stage = scratch / "root"
    for name, source in contents.items():
        (stage / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).symlink_to(source)
    # The kernel unpacks archives that follow one another, and a later file replaces an earlier.
    archive = scratch / "initramfs"
    if packages:
        shutil.copyfile(debian.initramfs(arch, packages), archive)
    subprocess.run(
        f"find -L . | cpio --quiet -o -L -H newc -R 0:0 >>../{archive.name}",
        shell=True, cwd=stage, check=True,
    )
    return archive
