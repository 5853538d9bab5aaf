"""Kernels and a cross sysroot, unpacked from Debian's packages into a cache. Installs nothing."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Callable

from .guest import Architecture

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("KT_VM_CACHE") or USER_CACHE / "ktally/vm").resolve()


def apt(tool: str, arch: Architecture, *words: str, cwd: Path | None = None) -> str:
    """Runs apt as on an empty machine of that architecture."""
    state = CACHE / arch.debian / "apt"
    settings = {
        "APT::Architecture": arch.debian,
        "APT::Architectures::": arch.debian,
        "APT::Sandbox::User": "root",
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
        "Debug::NoLocking": "true",
        "Dir::State::Lists": state / "lists",
        "Dir::State::status": "/dev/null",
        "Dir::Cache": state,
    }
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    options = [f"-o{name}={value}" for name, value in settings.items()]
    return subprocess.check_output([tool, "-qq", *options, *words], cwd=cwd, text=True)


@cache
def update_lists(arch: Architecture) -> None:
    try:
        apt("apt-get", arch, "update")
    except subprocess.CalledProcessError:
        print("some of apt's sources failed; going on with the rest", file=sys.stderr)


def cached(arch: Architecture, name: str, make: Callable[[Path], Path]) -> Path:
    """An entry of the cache. If it is missing, `make` builds it inside a scratch folder."""
    entry = CACHE / arch.debian / name
    if entry.exists():
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with open(entry.with_name("lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.exists():
            print(f"downloading {entry}", file=sys.stderr)
            update_lists(arch)
            with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
                make(Path(scratch)).rename(entry)
    return entry


def unpack(folder: Path) -> Path:
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, folder / "root"], check=True)
    return folder / "root"


def kernel(arch: Architecture, meta_package: str) -> Path:
    """The image that a meta-package points at; versioned names leave the archive."""

    def download(scratch: Path) -> Path:
        depends = apt("apt-cache", arch, "depends", "-q=0", meta_package)
        apt("apt-get", arch, "download", *re.findall(r"Depends: (linux-\S+)", depends), cwd=scratch)
        return next(unpack(scratch).glob("boot/vmlinuz-*"))

    return cached(arch, meta_package, download)


def sysroot(arch: Architecture, packages: list[str]) -> Path:
    """A root that holds these packages and what they depend on."""

    def download(scratch: Path) -> Path:
        (scratch / "partial").mkdir()
        options = ["-y", "--download-only", "--no-install-recommends"]
        apt("apt-get", arch, f"-oDir::Cache::archives={scratch}", "install", *options, *packages)
        root = unpack(scratch)
        shutil.rmtree(root / "usr/share")
        for link in list(filter(Path.is_symlink, root.rglob("*"))):
            target = link.readlink()
            if target.is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))
        return root

    digest = hashlib.sha256(" ".join(sorted(packages)).encode()).hexdigest()
    return cached(arch, f"sysroot-{digest[:8]}", download)
