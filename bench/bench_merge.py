"""Merges 100 profiles with `ktally report` and with `go tool pprof -proto`."""

import gzip
import random
import subprocess
import tempfile
from pathlib import Path

from harness import KTALLY, alternate, heading, report, usage_of

PROFILES = 100
SAMPLES = 2000
FUNCTIONS = 3000
STACKS = 30000
CGROUPS = 8


def varint(number: int) -> bytes:
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    out.append(number)
    return bytes(out)


def field(tag: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    return varint(tag << 3 | 2) + varint(len(value)) + value


def message(*values: int | bytes) -> bytes:
    """Fields numbered from 1."""
    return b"".join(field(tag, value) for tag, value in enumerate(values, 1))


def tables() -> bytes:
    """What every profile holds but its samples: three locations a function."""
    strings = ["", "samples", "count", "cpu", "nanoseconds", "cgroup", "/usr/bin/server"]
    strings += [f"system.slice/service-{i}.service" for i in range(CGROUPS)]
    first_name = len(strings)
    strings += [f"server::module{i % 40}::handle_request_{i}(int)" for i in range(FUNCTIONS)]
    parts = [field(1, message(1, 2)), field(1, message(3, 4)), field(11, message(3, 4))]
    parts.append(field(3, message(1, 0, 1 << 30, 0, 6, 0, 1)))
    parts += [field(4, message(i + 1, 1, 64 * i, message(i // 3 + 1, i))) for i in range(3 * FUNCTIONS)]
    parts += [field(5, message(i + 1, first_name + i)) for i in range(FUNCTIONS)]
    return b"".join(parts + [field(6, text.encode()) for text in strings])


def write_profiles(folder: Path) -> list[Path]:
    """Each draws from one program's stacks, 10 to 40 deep, of which a few are hot."""
    chance = random.Random(1)
    ids = [varint(i + 1) for i in range(3 * FUNCTIONS)]
    roots = [b"".join(chance.choices(ids, k=chance.randint(8, 30))) for _ in range(STACKS // 20)]
    stacks = [
        field(1, b"".join(chance.choices(ids, k=chance.randint(2, 10))) + chance.choice(roots))
        + field(3, message(5, 7 + i % CGROUPS))
        for i in range(STACKS)
    ]
    values = [field(2, varint(count) + varint(count * 10_000_000)) for count in range(1, 9)]
    weights = [1 / (rank + 50) for rank in range(STACKS)]
    common = tables()
    paths = [folder / f"{i}.pb.gz" for i in range(PROFILES)]
    for path in paths:
        drawn = chance.choices(stacks, weights, k=SAMPLES)
        samples = b"".join(field(2, stack + chance.choice(values)) for stack in drawn)
        path.write_bytes(gzip.compress(common + samples, 1))
    return paths


def folded(path: Path) -> bytes:
    return subprocess.check_output([KTALLY, "report", path, "--by", "cgroup", "-o", "-"])


def main() -> None:
    heading(f"Merging {PROFILES} profiles of {SAMPLES} stacks")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = write_profiles(folder)
        ours, theirs = folder / "ours.pb.gz", folder / "theirs.pb.gz"
        pprof = ["go", "tool", "pprof", "-proto", "-symbolize=none", "-output", theirs, *paths]
        seconds = alternate(
            {
                "ktally report": lambda: usage_of([KTALLY, "report", *paths, "-o", ours]).wall,
                "go tool pprof -proto": lambda: usage_of(pprof, stderr=subprocess.DEVNULL).wall,
            }
        )
        if folded(ours) != folded(theirs):
            raise SystemExit("the two merged profiles differ")
    for tool, figure in seconds.items():
        report(f"{tool}, seconds", f"{figure:.2f}")
    ratio = seconds["go tool pprof -proto"].median / seconds["ktally report"].median
    report("ktally's speed over pprof's", f"{ratio:.1f}x", "2x or more")


if __name__ == "__main__":
    main()
