"""Servers for the fleet's tests and benchmarks, all on loopback and all ended by their owner."""

import http.server
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

# With this variable naming libchdb.so, servers run that engine instead of Debian's. See chdb.py.
CHDB = os.environ.get("KT_CHDB")

CLICKHOUSE_CONFIG = """<yandex>
<logger><level>warning</level><log>{folder}/log</log></logger>
<listen_host>127.0.0.1</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<path>{folder}/data/</path><tmp_path>{folder}/tmp/</tmp_path>
<users_config>{folder}/users.xml</users_config><default_profile>default</default_profile>
<mark_cache_size>268435456</mark_cache_size><timezone>Asia/Kolkata</timezone>
<remote_servers><ktally>{shards}</ktally></remote_servers>
</yandex>"""
CLICKHOUSE_SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"
CLICKHOUSE_USER = """<{0}><password>{1}</password><networks><ip>127.0.0.1</ip></networks>
<profile>{2}</profile><quota>default</quota></{0}>"""
PASSWORD = "correct-horse-battery"
CLICKHOUSE_USERS = f"""<yandex>
<profiles><default><background_pool_size>2</background_pool_size></default>
<reader><readonly>1</readonly></reader></profiles><quotas><default/></quotas>
<users>{CLICKHOUSE_USER.format("default", "", "default")}
{CLICKHOUSE_USER.format("agent", PASSWORD, "default")}
{CLICKHOUSE_USER.format("reader", PASSWORD, "reader")}</users></yandex>"""

reserved = []


def free_port():
    """A port that stays ours: it is bound without listening, which lets only a server join it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    reserved.append(holder)
    return holder.getsockname()[1]


def fetch(url, body=None, headers=None):
    with DIRECT.open(urllib.request.Request(url, body, headers or {}), timeout=600) as reply:
        return reply.read()


def eventually(condition, what, seconds=60):
    """Returns the condition's first true value. A server that is not there yet counts as false."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := condition():
                return value
        except (urllib.error.URLError, ConnectionError):
            pass
        if time.monotonic() > deadline:
            raise TimeoutError(f"never happened: {what}")
        time.sleep(0.05)


class ClickHouse:
    """One real server. Its time zone is not UTC, so that code which assumes so fails."""

    def __init__(self, folder, chdb=CHDB):
        self.folder, self.chdb = Path(folder), chdb
        self.folder.mkdir(parents=True, exist_ok=True)
        self.http, self.tcp = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.http}"
        self.process = None
        self.configure([self])

    def configure(self, cluster):
        shards = "".join(CLICKHOUSE_SHARD.format(node.tcp) for node in cluster)
        (self.folder / "users.xml").write_text(CLICKHOUSE_USERS)
        (self.folder / "config.xml").write_text(
            CLICKHOUSE_CONFIG.format(folder=self.folder, http=self.http, tcp=self.tcp, shards=shards)
        )

    def launch(self):
        command = ["/usr/sbin/clickhouse-server"]
        if self.chdb:
            command = [sys.executable, Path(__file__).with_name("chdb.py"), self.chdb, f"--path={self.folder}/data",
                       "--log-level=warning", "--listen_host=127.0.0.1", f"--http_port={self.http}", f"--tcp_port={self.tcp}"]
        with open(self.folder / "output", "w") as output:
            self.process = subprocess.Popen([*command, f"--config-file={self.folder}/config.xml"], cwd=self.folder,
                                            env={**os.environ, "TZ": "Asia/Kolkata"}, stdout=output, stderr=output)

    def wait(self):
        eventually(lambda: fetch(self.url), "ClickHouse answers")

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def sql(self, text):
        try:
            return fetch(self.url, text.encode()).decode().rstrip("\n")
        except urllib.error.HTTPError as error:
            raise RuntimeError(error.read().decode()) from None

    def run_file(self, name):
        for statement in (ROOT / "packaging/clickhouse" / name).read_text().split(";\n"):
            if statement.strip():
                self.sql(statement)


def start_cluster(nodes):
    """Makes the servers the shards of one cluster, in the way that docs/back-ends.md gives."""
    for node in nodes:
        node.configure(nodes)
        node.launch()
    for node in nodes:
        node.wait()
        node.sql("CREATE DATABASE ktally_shard")
        base, node.url = node.url, f"{node.url}/?database=ktally_shard"
        node.run_file("tables.sql")
        node.url = base
    for node in nodes:
        node.run_file("cluster.sql")


class Mock(http.server.ThreadingHTTPServer):
    """Gives each POST to `answer(request)`, which returns (status, body, headers) or None to
    hang up. The request has `path`, `headers` and `body`."""

    def __init__(self, answer, certificate=None):
        super().__init__(("127.0.0.1", 0), MockRequest)
        self.answer = answer
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class MockRequest(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # so that connections are reused, as with a real server
    disable_nagle_algorithm = True

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        self.body = self.rfile.read(size)
        if len(self.body) == size and (reply := self.server.answer(self)):
            status, body, headers = reply
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
        else:
            self.close_connection = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            pass

    def log_message(self, *_):
        pass


def relay(request, url):
    """Passes a Mock's request on to a real server, and returns its reply."""
    headers = {name: value for name, value in request.headers.items() if name != "Host"}
    try:
        return 200, fetch(url + request.path, request.body, headers), {}
    except urllib.error.HTTPError as error:
        return error.code, error.read(), {}
    except OSError:
        return None
