"""hostile_files.py KIND PROGRAM OUTPUT: a copy of a program that is hard on whoever reads it."""

import struct
import subprocess
import sys
import zlib
from pathlib import Path

SHF_COMPRESSED = 0x800


def endless_name(program: str, output: str) -> None:
    """Renames hot() to a pack expansion of a type that doubles 40 times, and prints nothing."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    doubled = "IiiE"
    for level in range(1, 41):
        doubled = f"IS0_{doubled}S{digits[level // 36] * (level >= 36)}{digits[level % 36]}_E"
    subprocess.run(["objcopy", "--redefine-sym", f"hot=_Z1fIDp1P{doubled}Evv", program, output], check=True)


def huge_section(program: str, output: str) -> None:
    """Adds a .debug_frame that inflates to 600 MiB of zeros."""
    packer, zeros, count = zlib.compressobj(), bytes(1 << 20), 600
    first, later = (packer.compress(zeros) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    checksum = (count << 20) % 65521 << 16 | 1
    section = (struct.pack("<IIQQ", 1, 0, count << 20, 1) + first + later * (count - 1)
               + packer.flush()[:-4] + struct.pack(">I", checksum))
    Path("section").write_bytes(section)
    subprocess.run(["objcopy", "--add-section", ".debug_frame=section", program, output], check=True)
    image = bytearray(Path(output).read_bytes())
    (table,), (sections,) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<H", image, 60)
    for header in range(table, table + 64 * sections, 64):
        if struct.unpack_from("<Q", image, header + 32) == (len(section),):
            struct.pack_into("<Q", image, header + 8, SHF_COMPRESSED)
    Path(output).write_bytes(image)


if __name__ == "__main__":
    {"endless_name": endless_name, "huge_section": huge_section}[sys.argv[1]](*sys.argv[2:])
