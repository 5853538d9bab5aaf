"""GPU import: speed, and memory that does not grow with the number of samples."""

import random
import struct
import subprocess
import tempfile
from pathlib import Path

from harness import KTALLY, Figure, heading, report

BLOCK_RECORDS = 100_000
DISPATCHES, PCS = 100, 50
REASON = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT"
CSV_HEADER = (
    b"Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id,"
    b"Wave_Issued_Instruction,Instruction_Type,Stall_Reason,Wave_Count\n"
)


def packet_block(draw: random.Random) -> bytes:
    block = bytearray()
    for n in range(DISPATCHES):
        block += struct.pack("<IIIIQQQQ16x", 6, 0, 8, 0, 128, n, 0, n)
    count = BLOCK_RECORDS - DISPATCHES - 1
    block += struct.pack("<III4xQ40x", 5, 0, 2, count)
    for _ in range(count):
        pc, slot = 4 * draw.randrange(PCS), 1 << 32 | draw.randrange(DISPATCHES)
        block += struct.pack("<QQ20xI16xQ", pc, draw.getrandbits(64), draw.choice((1, 3)), slot)
    return bytes(block)


def csv_block(draw: random.Random) -> bytes:
    rows = []
    for _ in range(BLOCK_RECORDS):
        n, pc = draw.randrange(DISPATCHES), draw.randrange(PCS)
        code = f'"v_add_f32 v{pc}, v2, v0","/src/kernel.hip:{pc}"'
        state = f'{draw.randrange(2)},"VALU","{REASON}"'
        rows.append(f"390705261841337,{draw.getrandbits(64)},{n},{code},{n},{state},4\n")
    return "".join(rows).encode()


def run(folder, arguments, header, block, repeats):
    """Pipes the block in again and again. Returns ktally's CPU seconds and peak MiB."""
    usage, folded = folder / "usage", folder / "out.folded"
    # time(1) is a small parent: a child of Python would inherit Python's peak memory.
    timer = ["/usr/bin/time", "-f", "%U %S %M", "-o", usage]
    command = [*timer, KTALLY, "import", *arguments, "-", "-o", folded]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdin.write(header)
        for _ in range(repeats):
            process.stdin.write(block)
    total = sum(int(line.rsplit(" ", 1)[1]) for line in folded.read_text().splitlines())
    assert process.returncode == 0 and total >= 0.99 * repeats * BLOCK_RECORDS
    user, system, kib = map(float, usage.read_text().split())
    return user + system, kib / 1024


def measure(name, rounds, target, *source):
    _, small = run(*source, 10)
    runs = [run(*source, 100) for _ in range(rounds)]
    rate = Figure([10 / seconds for seconds, _ in runs])
    report(f"{name}: millions a CPU second, 10 million by pipe", f"{rate:.2f}", target)
    peaks = f"{small:.1f} and {max(peak for _, peak in runs):.1f}"
    report(f"{name}: peak MiB for 1 and 10 million", peaks, "the same")


def main():
    heading(f"GPU import, {2 * DISPATCHES * PCS:,} distinct stacks")
    draw = random.Random(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trace = folder / "trace.csv"
        rows = "".join(f"1,{n},kernel_{n}\n" for n in range(DISPATCHES))
        trace.write_text("Agent_Id,Dispatch_Id,Kernel_Name\n" + rows)
        measure("packets", 3, "5 or more", folder, ["rocr"], b"", packet_block(draw))
        arguments = ["rocprof", "--kernel-trace", trace]
        measure("CSV rows", 1, "", folder, arguments, CSV_HEADER, csv_block(draw))


main()
