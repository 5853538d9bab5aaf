"""Makes seeded GPU inputs, and says in a simple way what each must import as.

Usage: gpu_model.py packets SEED SHIFT | rocprof SEED | real SAMPLES [TRACE]
Writes the inputs, and VALUE.expected with the sorted folded stacks of each value.
"""

import csv
import json
import random
import struct
import sys
from collections import Counter, defaultdict
from pathlib import Path

REASONS = """NO_INSTRUCTION_AVAILABLE ALU_DEPENDENCY WAITCNT INTERNAL_INSTRUCTION BARRIER_WAIT
ARBITER_NOT_WIN ARBITER_WIN_EX_STALL OTHER_WAIT""".split()
PREFIX = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_"
values = defaultdict(Counter)


def expect(frames, mask, issued=None, reason=None, place=()):
    frames = [frame for frame in frames if frame]
    if issued is False:
        frames.append(f"stall {reason}")
    stack = ";".join(frames)
    values["gpu-samples"][stack] += 1
    values["active-lanes"][stack] += bin(mask).count("1")
    values["issued"][stack] += issued is True
    values["stalled"][stack] += issued is False
    values["place"][";".join([*map(str, place), stack])] += 1


def packets(seed, shift):
    draw = random.Random(int(seed))
    queues = [[device, 8 * bell, size, 0] for device in (0, 1, 7) for bell, size in ((3, 4), (9, 6))]
    latest, out, invalid = {}, bytearray(), 0
    for correlation in range(2**40, 2**40 + 400):
        queue = draw.choice(queues)
        device, doorbell, size, index = queue
        queue[3] += 1
        out += struct.pack("<IIIIQQQQ16x", 6, device, doorbell, 0xBAD, size, index, 0, correlation)
        latest[device, doorbell, index % size] = f"dispatch {correlation}"
        device, kind, count = draw.choice((0, 1, 7)), draw.choice((1, 2)), draw.randrange(12)
        out += struct.pack("<III4xQ40x", 5, device, kind, count)
        for _ in range(count):
            doorbell, slot = draw.choice((24, 72)), draw.randrange(6)
            # A PC of 5 or 6 looks like a packet's type.
            pc, mask = draw.choice((5, 6, 0x7F0012345678)), draw.getrandbits(64)
            chiplet, hardware, data = draw.randrange(8), draw.getrandbits(32), draw.getrandbits(32)
            data = data & ~(1 << 26) | 1 if draw.random() < 0.8 else data
            key = doorbell >> int(shift) << 32 | slot
            words = (chiplet << 8 | draw.randrange(64), hardware, data, 1 << 31)
            out += struct.pack("<QQ12x4I12xQ", pc, mask, *words, key)
            if kind == 2 and (not data & 1 or data >> 26 & 1):
                invalid += 1
                continue
            owner = latest.get((device, doorbell, slot), "[unmatched]")
            issued = bool(data & 2) if kind == 2 else None
            place = (chiplet, hardware >> 13 & 7, hardware >> 8 & 15)
            expect([f"device {device}", owner, hex(pc)], mask, issued, REASONS[data >> 7 & 7], place)
    Path("packets.bin").write_bytes(out)
    Path("invalid").write_text(str(invalid))


def write_csv(path, rows, leave_out=()):
    with open(path, "w", newline="") as file:
        columns = [column for column in rows[0] if column not in leave_out]
        writer = csv.DictWriter(file, columns, extrasaction="ignore", quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows(rows)


def rocprof(seed):
    draw = random.Random(int(seed))
    kernels = ["copy(float*, int)", 'void say<"hi">(int, int)', "größe()"]
    code = [("s_waitcnt vmcnt(0)", "/a b/k.hip:7"), ("v_add_f32 v1, v2, v0", ""), ("s_endpgm", "k:9")]
    trace, dispatches, rows, records = [], [], [], []
    for number in range(1, 9):
        agent, kernel = 2 + number % 2, number % 3
        ids = {"Correlation_Id": 100 - number, "Dispatch_Id": number}
        trace.append({"Kernel_Name": kernels[kernel], **ids, "Agent_Id": f"Agent {agent}"})
        info = {"dispatch_id": number, "kernel_id": kernel, "agent_id": {"handle": 900 + agent}}
        dispatches.append({"dispatch_info": info})
    for _ in range(1000):
        number, index, issued = draw.randint(1, 9), draw.randrange(3), draw.random() < 0.4
        mask, reason = draw.choice((2**64 - 1, draw.getrandbits(64), 65535)), draw.choice(REASONS)
        row = {"Exec_Mask": mask, "Dispatch_Id": number, "Correlation_Id": 100 - number}
        row["Instruction"], row["Instruction_Comment"] = code[index]
        rows.append({**row, "Wave_Issued_Instruction": int(issued), "Stall_Reason": PREFIX + reason})
        record = {"exec_mask": mask, "dispatch_id": number, "wave_issued": int(issued)}
        record["hw_id"] = {"workgroup_id ": draw.randrange(16)}
        record["snapshot"] = {"stall_reason": PREFIX + reason}
        records.append({"record": record, "inst_index": index})
        owner = [f"Agent {2 + number % 2}", kernels[number % 3]] if number < 9 else ["[unmatched]"]
        expect(owner + list(code[index][::-1]), mask, issued, reason, record["hw_id"].values())
    write_csv("samples.csv", rows)
    write_csv("trace.csv", trace)
    write_csv("oldest.csv", trace, ["Dispatch_Id"])
    process = {
        "other": [{"text": 'brackets ]} and \\" inside'}, 1.5e300, None],
        "buffer_records": {"pc_sample_stochastic": records, "kernel_dispatch": dispatches},
        "agents": [{"id": {"handle": 900 + n}, "logical_node_id": n} for n in (2, 3)],
        "kernel_symbols": [dict(kernel_id=n, formatted_kernel_name=k) for n, k in enumerate(kernels)],
        "strings": dict(zip(("pc_sample_instructions", "pc_sample_comments"), zip(*code))),
    }
    Path("results.json").write_text(json.dumps({"rocprofiler-sdk-tool": [process]}, indent=1))


def real(samples, trace=None):
    def read(path):
        return csv.DictReader(Path(path).read_text().splitlines())

    owners = {row["Dispatch_Id"]: row for row in read(trace)} if trace else {}
    for row in read(samples):
        owner = owners.get(row["Dispatch_Id"], {})
        frames = [owner.get("Agent_Id"), owner.get("Kernel_Name")]
        frames += [row["Instruction_Comment"], row["Instruction"]]
        issued = {"0": False, "1": True}.get(row.get("Wave_Issued_Instruction"))
        expect(frames, int(row["Exec_Mask"]), issued, row.get("Stall_Reason", "")[len(PREFIX) :])


{"packets": packets, "rocprof": rocprof, "real": real}[sys.argv[1]](*sys.argv[2:])
for name, stacks in values.items():
    lines = sorted(f"{stack} {count}\n".encode() for stack, count in stacks.items() if count)
    Path(f"{name}.expected").write_bytes(b"".join(lines))
