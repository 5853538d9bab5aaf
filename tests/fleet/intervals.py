"""Stores with made-up intervals, for what a real agent cannot record in a test's time."""

import gzip
import json
import time

PERIOD = 1000
POD = {"pod": "0a1b2c3d-0000-4000-8000-000000000001", "namespace": "shop", "pod_name": "web-5d8f7c9b6d-x2k4q",
       "workload": "web", "unit": f"cri-containerd-{'c' * 64}.scope", "container": "c" * 64, "container_name": "nginx"}


def varint(number):
    return bytes([number & 0x7F | 0x80]) + varint(number >> 7) if number > 0x7F else bytes([number])


def message(*fields):
    """Encodes pairs of a field's number and its value, which is a number or bytes."""
    return b"".join(varint(number << 3) + varint(value) if isinstance(value, int) else
                    varint(number << 3 | 2) + varint(len(value)) + value for number, value in fields)


def encode_profile(rows, start_ns, duration_ns, lost, level):
    strings, functions = {"": 0}, {}

    def string(text):
        return strings.setdefault(text, len(strings))

    event = {"name": "cpu-clock", "total": "cpu_clock", "samples": "samples", "period": PERIOD}
    if level:
        event.update(name="resident", total="resident", period=0)
    comments = ["ktally.format 1", f"ktally.event {json.dumps(event)}"]
    comments += [f'ktally.loss {json.dumps({"kind": "truncated", "reason": "depth", "count": lost})}'] * bool(lost)
    fields = [(1, message((1, string(name)), (2, string(unit))))
              for name, unit in (("samples", "count"), (event["total"], "bytes" if level else "nanoseconds"))]
    fields += [(9, start_ns), (10, duration_ns), *((13, string(comment)) for comment in comments)]
    for labels, stack, count in rows:
        places = [(1, functions.setdefault(name, len(functions) + 1)) for name in stack.split(";")[::-1]]
        pairs = [(3, message((1, string(key)), (2, string(value)))) for key, value in labels.items()]
        fields.append((2, message(*places, (2, count), (2, count * PERIOD), *pairs)))
    for name, number in functions.items():
        fields += [(4, message((1, number), (4, message((1, number))))), (5, message((1, number), (2, string(name))))]
    return message(*fields, *((6, text.encode()) for text in strings))


def add_interval(store, rows, end_ns=None, host="h", labels=None, lost=0, level=False, seconds=10):
    """Each row is its labels, a folded stack and a count of samples, of CPU time or of resident memory."""
    store.mkdir(exist_ok=True)
    end_ns, duration_ns, labels = end_ns or time.time_ns(), seconds * 10**9, labels or {}
    sequence = max((int(path.name[:10]) for path in store.glob("*.usage.json.gz")), default=0) + 1
    name = time.strftime(f"{sequence:010}-%Y%m%dT%H%M%SZ", time.gmtime(end_ns // 10**9))
    usage = {"version": 2, "host": host, "labels": labels, "start_ns": end_ns - duration_ns, "duration_ns": duration_ns,
             "currency": "USD", "has_memory": False, "memory_priced": False, "events": [],
             "rows": [{"cgroup": "a", "is_cgroup": True, "labels": {}, "cpu_ns": 10**9, "gib_hours": 0, "cost": 1, "counts": {}}]}
    rows = [({"host": host, **labels, **own}, stack, count) for own, stack, count in rows]
    (store / f"{name}.usage.json.gz").write_bytes(gzip.compress(json.dumps(usage).encode()))
    (store / f"{name}.pb.gz").write_bytes(gzip.compress(encode_profile(rows, end_ns - duration_ns, duration_ns, lost, level)))
