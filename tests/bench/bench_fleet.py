"""An hour of 100 simulated hosts in a real ClickHouse, and the time for a fleet-wide flame graph.

Each host has 20 cgroups, and each of them 25 stacks in each 10 s: about three busy CPUs at 19 Hz.
The server makes the rows itself. A few stacks are hot and most are rare, as in real programs.
"""

import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import KTALLY, alternate, heading, report, usage_of
from servers import ClickHouse

HOSTS = int(os.environ.get("HOSTS", "100"))
INTERVALS, CGROUPS, STACKS_A_ROW = 360, 20, 25
STACKS_A_CGROUP, FRAMES_A_CGROUP = 5000, 1000


def load(server: ClickHouse) -> None:
    start = int(time.time()) - 3600
    end = f"({start} + 10 * intDiv(number, {HOSTS * CGROUPS}) + 10)"
    cgroup = f"(intDiv(number, {HOSTS}) % {CGROUPS})"
    unit = f"concat('app', toString({cgroup}), '.service')"
    place = (f"toDate(intDiv({end}, 86400)), toDateTime({end}), ({end} - 10) * 1000000000, 10000000000, "
             f"concat('host', toString(number % {HOSTS})), concat('system.slice/', {unit}), "
             f"['region', 'unit'], ['eu', {unit}]")
    columns = "day, time, start_ns, duration_ns, host, cgroup, label_keys, label_values"
    rows = f"FROM numbers({HOSTS * INTERVALS * CGROUPS})"
    each = f"range({STACKS_A_ROW})"
    rank = f"toUInt64(pow({STACKS_A_CGROUP}, intHash64(number * {STACKS_A_ROW} + i) % 1000000 / 1e6))"
    server.run_file("tables.sql")
    server.sql(f"""INSERT INTO ktally_samples_v1 ({columns}, comm, event, unit, period, sampled, stacks, samples, totals)
        SELECT {place}, concat('app', toString({cgroup})), 'cpu-clock', 'nanoseconds', 52631578, 1,
        arrayMap(i -> intHash64({cgroup} * {STACKS_A_CGROUP} + {rank}), {each}),
        arrayMap(i -> 1, {each}), arrayMap(i -> 52631578, {each}) {rows}""")
    server.sql(f"""INSERT INTO ktally_usage_v1 ({columns}, is_cgroup, cpu_ns, cost)
        SELECT {place}, 1, intHash64(number) % 3000000000, 0.001 {rows}""")
    # Stacks of 16 to 31 frames, which share a trunk and branch more toward their leaves.
    frame = (f"intDiv(number, {STACKS_A_CGROUP}) * {FRAMES_A_CGROUP} + "
             f"intHash64(bitShiftRight(number, toUInt8(greatest(0, 24 - depth))) * 32 + depth) % {FRAMES_A_CGROUP}")
    server.sql(f"""INSERT INTO ktally_stacks_v1 SELECT today() + 1, intHash64(number),
        arrayMap(depth -> intHash64({frame}), range(16 + number % 16)) FROM numbers({CGROUPS * STACKS_A_CGROUP})""")
    server.sql(f"""INSERT INTO ktally_frames_v1 SELECT today() + 1, intHash64(number),
        concat('app::module::function_', toString(number)), '/usr/bin/app', '', 0, 'native'
        FROM numbers({CGROUPS * FRAMES_A_CGROUP})""")


def measure(server: ClickHouse, folder: Path) -> None:
    cpu: dict[str, list[float]] = {}

    def server_cpu() -> float:
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def run(name: str, *words: object) -> float:
        before = server_cpu()
        usage = usage_of([KTALLY, *words, "--clickhouse", server.url, "--since", "2h"],
                         stdout=subprocess.DEVNULL, env={**os.environ, "no_proxy": "127.0.0.1"})
        cpu[name] = [server_cpu() - before, usage.cpu]
        return usage.wall

    commands = {
        "Fleet-wide flame graph, s": ("report", "-o", folder / "fleet.html"),
        "One host's flame graph, s": ("report", "--where", "host=host7", "-o", folder / "host.html"),
        "The fleet's bill, s": ("cost",),
    }
    figures = alternate({name: partial(run, name, *words) for name, words in commands.items()})
    run("check", "report", "-o", folder / "fleet.folded")
    with open(folder / "fleet.folded") as lines:
        counts = [int(line.rsplit(" ", 1)[1]) for line in lines if "[lost]" not in line]
    assert sum(counts) == HOSTS * INTERVALS * CGROUPS * STACKS_A_ROW, "samples are missing"
    report("Samples; distinct stacks", f"{sum(counts):,}; {len(counts):,}")
    for name, figure in figures.items():
        report(name, f"{figure:.2f}", "under 5" if name.startswith("Fleet") else "")
        report("  CPU seconds in the server; in ktally", "{:.2f}; {:.2f}".format(*cpu[name]))
    for line in server.sql("SELECT table, sum(rows), sum(bytes_on_disk) FROM system.parts WHERE active "
                           "GROUP BY table ORDER BY table").splitlines():
        table, rows, size = line.split("\t")
        report(table, f"{int(rows):,} rows, {int(size) / int(rows):.0f} bytes each")


def main() -> None:
    heading(f"ClickHouse: an hour of {HOSTS} simulated hosts")
    with tempfile.TemporaryDirectory() as name:
        server = ClickHouse(Path(name) / "server")
        try:
            server.launch()
            server.wait()
            load(server)
            measure(server, Path(name))
        finally:
            server.close()


if __name__ == "__main__":
    main()
