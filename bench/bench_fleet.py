"""A day of 100 simulated hosts in a real ClickHouse, and the time for a fleet-wide flame graph.

Each host has 20 cgroups, and each of them 25 stacks in each 10 s: about three busy CPUs at 19 Hz.
The server makes the rows itself. A few stacks are hot and most are rare, as in real programs. A
real agent rolls them up, except for the last 270 s, which is the most that it lags.

HOSTS and HOURS set the size. ENGINES is "debian", "current" or both. A day takes 4 GB and several
minutes to load, so KEEP may name a folder in which the servers' data stays for the next run.
"""

import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import KTALLY, alternate, heading, report, usage_of
from servers import ClickHouse, eventually

HOSTS, HOURS = int(os.environ.get("HOSTS", "100")), int(os.environ.get("HOURS", "24"))
ENGINES = os.environ.get("ENGINES", "debian current").split()
CGROUPS, STACKS_A_ROW, STACKS_A_CGROUP, FRAMES_A_CGROUP = 20, 25, 5000, 1000
LAG = 270
PLACE = "day, time, start_ns, duration_ns, host, cgroup, label_keys, label_values"
SAMPLES = "comm, event, unit, period, sampled, stacks, samples, totals"
ENVIRONMENT = {**os.environ, "no_proxy": "127.0.0.1"}


def times(end: str) -> str:
    return f"toDate(intDiv({end}, 86400)), toDateTime({end}), ({end} - 10) * 1000000000 + cityHash64(name) % 1000000"


def add_intervals(server: ClickHouse, first: int, seconds: int) -> None:
    """Adds those that end from the second `first` on."""
    cgroup = f"(intDiv(number, {HOSTS}) % {CGROUPS})"
    unit = f"concat('app', toString({cgroup}), '.service')"
    host = f"{times(f'({first} + 10 * intDiv(number, {HOSTS * CGROUPS}))')}, 10000000000, concat('host', toString(number % {HOSTS})) AS name"
    place = f"{host}, concat('system.slice/', {unit}), ['region', 'unit'], ['eu', {unit}]"
    rows = f"FROM numbers({HOSTS * CGROUPS * seconds // 10})"
    each = f"range({STACKS_A_ROW})"
    rank = f"toUInt64(pow({STACKS_A_CGROUP}, intHash64(number * {STACKS_A_ROW} + i) % 1000000 / 1e6))"
    server.sql(f"""INSERT INTO ktally_samples_v1 ({PLACE}, {SAMPLES})
        SELECT {place}, concat('app', toString({cgroup})), 'cpu-clock', 'nanoseconds', 52631578, 1,
        arrayMap(i -> intHash64({cgroup} * {STACKS_A_CGROUP} + {rank}), {each}),
        arrayMap(i -> 1, {each}), arrayMap(i -> 52631578, {each}) {rows}""")
    server.sql(f"INSERT INTO ktally_samples_v1 ({PLACE}) SELECT {host}, '', ['region'], ['eu'] {rows} WHERE {cgroup} = 0")
    server.sql(f"""INSERT INTO ktally_usage_v1 ({PLACE}, is_cgroup, cpu_ns, cost)
        SELECT {place}, 1, intHash64(number) % 3000000000, 0.001 {rows}""")


def add_names(server: ClickHouse, day: int) -> None:
    # Stacks of 16 to 31 frames, which share a trunk and branch more toward their leaves.
    frame = (f"intDiv(number, {STACKS_A_CGROUP}) * {FRAMES_A_CGROUP} + "
             f"intHash64(bitShiftRight(number, toUInt8(greatest(0, 24 - depth))) * 32 + depth) % {FRAMES_A_CGROUP}")
    server.sql(f"""INSERT INTO ktally_stacks_v1 SELECT toDate({day}), intHash64(number),
        arrayMap(depth -> intHash64({frame}), range(16 + number % 16)) FROM numbers({CGROUPS * STACKS_A_CGROUP})""")
    server.sql(f"""INSERT INTO ktally_frames_v1 SELECT toDate({day}), intHash64(number),
        concat('app::module::function_', toString(number)), '/usr/bin/app', '', 0, 'native'
        FROM numbers({CGROUPS * FRAMES_A_CGROUP})""")


def server_cpu(server: ClickHouse) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def roll_up(server: ClickHouse, start: int, end: int) -> None:
    """Runs an agent until it has made the roll-ups between two times."""
    wanted = {(length, first) for length, since in ((120, end - 3600), (600, start), (3600, start))
              for first in range(since + -since % length, end - length + 1, length)}

    def is_done() -> bool:
        time.sleep(3)
        made = server.sql("SELECT seconds, toUInt32(time) FROM ktally_rollups_v1 WHERE row_count > 0").splitlines()
        return wanted <= {tuple(map(int, line.split())) for line in made}

    before = server_cpu(server)
    agent = subprocess.Popen([KTALLY, "agent", "--listen", "none", "--interval", "2s", "--batch", "360",
                              "--clickhouse", server.url, "--", "cat"], stdin=subprocess.PIPE, env=ENVIRONMENT)
    try:
        eventually(is_done, "the roll-ups are made", 3600)
    finally:
        agent.communicate()
    report("Rolling up an hour: CPU seconds in the server", f"{(server_cpu(server) - before) / HOURS:.1f}")


def load(server: ClickHouse) -> int:
    """Returns the time just before which the last interval ended."""
    # It is recent, so that the agent makes the shortest roll-ups of its last hour.
    end = (int(time.time()) - LAG - 360) // 600 * 600 + 360
    start = end - HOURS * 3600
    server.run_file("tables.sql")
    add_intervals(server, end - 3600, 3600)
    for hours in range(1, HOURS):
        server.sql(f"""INSERT INTO ktally_samples_v1 ({PLACE}, {SAMPLES})
            SELECT {times(f'(toUInt32(time) - {hours * 3600})')}, duration_ns, host AS name, cgroup, label_keys,
            label_values, {SAMPLES} FROM ktally_samples_v1 WHERE time >= toDateTime({end - 3600})""")
    for day in range(start // 86400, (end + LAG) // 86400 + 1):
        add_names(server, day)
    roll_up(server, start, end)
    add_intervals(server, end, LAG)
    eventually(lambda: server.sql("SELECT count() FROM system.merges") == "0", "merges end", 3600)
    return end + LAG


def measure(server: ClickHouse, end: int, folder: Path) -> None:
    cpu: dict[str, list[float]] = {}

    def run(name: str, hours: int, *words: object) -> float:
        before = server_cpu(server)
        since, until = (time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(end - 1 - back)) for back in (hours * 3600, 0))
        usage = usage_of([KTALLY, *words, "--clickhouse", server.url, "--since", since, "--until", until],
                         stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=ENVIRONMENT)
        cpu[name] = [server_cpu(server) - before, usage.cpu]
        return usage.wall

    graph = ("report", "-o", folder / "fleet.html")
    commands = {
        "An hour's flame graph, s": ("under 1", 1, *graph),
        f"The flame graph of {HOURS} h, s": ("under 3" if HOURS == 24 else "", HOURS, *graph),
        "An hour's without roll-ups, s": ("", 1, *graph, "--where", "cgroup=system.slice"),
        "An hour's of one host, s": ("", 1, *graph, "--where", "host=host7"),
        "An hour's bill, s": ("", 1, "cost"),
    }
    figures = alternate({name: partial(run, name, *words[1:]) for name, words in commands.items()})
    for hours in {1, HOURS}:
        run("check", hours, "report", "-o", folder / "fleet.folded")
        with open(folder / "fleet.folded") as lines:
            counts = [int(line.rsplit(" ", 1)[1]) for line in lines if "[lost]" not in line]
        assert sum(counts) == HOSTS * hours * 360 * CGROUPS * STACKS_A_ROW, "samples are missing"
        report(f"Samples in {hours} h; distinct stacks", f"{sum(counts):,}; {len(counts):,}")
    for name, figure in figures.items():
        report(name, f"{figure:.2f}", commands[name][0])
        report("  CPU seconds in the server; in ktally", "{:.2f}; {:.2f}".format(*cpu[name]))
    for line in server.sql("SELECT table, sum(rows), sum(bytes_on_disk) FROM system.parts WHERE active "
                           "GROUP BY table ORDER BY table").splitlines():
        table, rows, size = line.split("\t")
        report(table, f"{int(rows):,} rows, {int(size) / int(rows):.0f} bytes each")


def main() -> None:
    for engine in ENGINES:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(os.environ.get("KEEP", scratch)).resolve() / f"{engine}-{HOSTS}-{HOURS}"
            server = ClickHouse(folder, os.environ["KT_BENCH_CHDB"] if engine == "current" else None)
            try:
                server.launch()
                server.wait()
                heading(f"ClickHouse {server.sql('SELECT version()')}: {HOURS} h of {HOSTS} simulated hosts")
                if not (folder / "end").exists():
                    (folder / "end").write_text(str(load(server)))
                measure(server, int((folder / "end").read_text()), Path(scratch))
            finally:
                server.close()


if __name__ == "__main__":
    main()
