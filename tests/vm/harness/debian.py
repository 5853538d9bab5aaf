"""Kernels, a cross sysroot and programs for guests, unpacked from Debian's packages into a cache.

Nothing is installed: apt runs with a state and a list of sources of its own.
"""

import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Callable

from .guest import Architecture, Kernel

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("KT_VM_CACHE") or USER_CACHE / "ktally/vm").resolve()
MIRROR = os.environ.get("MIRROR") or "http://deb.debian.org/debian"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# Programs and libraries come from this machine's own release, so that they mix with its files.
THIS_RELEASE = platform.freedesktop_os_release().get("VERSION_CODENAME", "sid")


@dataclass(frozen=True)
class Archive:
    """One suite of Debian, for one architecture."""

    arch: Architecture
    suite: str

    @property
    def folder(self) -> Path:
        return CACHE / self.arch.debian / self.suite

    def apt(self, tool: str, *words: str, cwd: Path | None = None) -> str:
        """Runs apt as on an empty machine of that architecture."""
        state = self.folder / "apt"
        settings = {
            "APT::Architecture": self.arch.debian,
            "APT::Architectures::": self.arch.debian,
            "APT::Sandbox::User": "root",
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
            "Debug::NoLocking": "true",
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": "/dev/null",
            "Dir::State::Lists": state / "lists",
            "Dir::State::status": "/dev/null",
            "Dir::Cache": state,
        }
        (state / "lists/partial").mkdir(parents=True, exist_ok=True)
        sources = [f"{MIRROR} {self.suite}"]
        if self.suite in ("bookworm", "trixie"):
            sources.append(f"{MIRROR}-security {self.suite}-security")
        (state / "sources.list").write_text(
            "".join(f"deb [signed-by={KEYRING}] {source} main\n" for source in sources)
        )
        options = [f"-o{name}={value}" for name, value in settings.items()]
        return subprocess.check_output([tool, "-qq", *options, *words], cwd=cwd, text=True)

    @cache
    def update_lists(self) -> None:
        try:
            self.apt("apt-get", "update")
        except subprocess.CalledProcessError:
            print("some of apt's sources failed; going on with the rest", file=sys.stderr)

    def cached(self, name: str, make: Callable[[Path], Path]) -> Path:
        """An entry of the cache. If it is missing, `make` builds it inside a scratch folder."""
        entry = self.folder / name
        if entry.exists():
            return entry
        self.folder.mkdir(parents=True, exist_ok=True)
        with open(self.folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not entry.exists():
                print(f"downloading {entry}", file=sys.stderr)
                self.update_lists()
                with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                    make(Path(scratch)).rename(entry)
        return entry

    def unpack_with_dependencies(self, packages: list[str], scratch: Path) -> Path:
        (scratch / "partial").mkdir()
        options = ["-y", "--download-only", "--no-install-recommends"]
        self.apt("apt-get", f"-oDir::Cache::archives={scratch}", "install", *options, *packages)
        return unpack(scratch)


def unpack(folder: Path) -> Path:
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, folder / "root"], check=True)
    return folder / "root"


def digest(packages: list[str]) -> str:
    return hashlib.sha256(" ".join(sorted(packages)).encode()).hexdigest()[:8]


def kernel(arch: Architecture, kind: Kernel) -> Path:
    """The image that a meta-package points at; versioned names leave the archive."""
    archive = Archive(arch, kind.suite)
    meta_package = f"{kind.meta_package}-{arch.debian}"

    def dependencies(package: str, prefix: str) -> list[str]:
        listed = archive.apt("apt-cache", "depends", "-q=0", package)
        return re.findall(rf"Depends: ({prefix}\S+)", listed)

    def download(scratch: Path) -> Path:
        # Newer kernels keep the image in a package of its own, apart from the modules.
        image = dependencies(meta_package, "linux-image-")[0]
        package = next(iter(dependencies(image, "linux-binary-")), image)
        archive.apt("apt-get", "download", package, cwd=scratch)
        return next(path for path in unpack(scratch).rglob("vmlinuz*") if not path.is_symlink())

    return archive.cached(meta_package, download)


def sysroot(arch: Architecture, packages: list[str]) -> Path:
    """A root that holds these packages and what they depend on."""
    archive = Archive(arch, THIS_RELEASE)

    def download(scratch: Path) -> Path:
        root = archive.unpack_with_dependencies(packages, scratch)
        shutil.rmtree(root / "usr/share")
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")
        for link in list(filter(Path.is_symlink, root.rglob("*"))):
            target = link.readlink()
            if target.is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))
        return root

    return archive.cached(f"sysroot-{digest(packages)}", download)


def initramfs(arch: Architecture, packages: list[str]) -> Path:
    """An archive of these packages and what they depend on. Their scripts are not run."""
    archive = Archive(arch, THIS_RELEASE)

    def download(scratch: Path) -> Path:
        root = archive.unpack_with_dependencies(packages, scratch)
        for unread in ("doc", "info", "locale", "man"):
            shutil.rmtree(root / "usr/share" / unread, ignore_errors=True)
        # An emulated Python would take seconds to compile the modules that it imports.
        for modules in root.glob("usr/lib/python3.*"):
            options = ["-qq", "--invalidation-mode=unchecked-hash", "-s", root, "-p", "/"]
            subprocess.run([sys.executable, "-m", "compileall", *options, modules], check=False)
        subprocess.run(
            "find . | cpio --quiet -o -H newc -R 0:0 -O ../archive", shell=True, cwd=root, check=True
        )
        return scratch / "archive"

    return archive.cached(f"packages-{digest(packages)}.cpio", download)
