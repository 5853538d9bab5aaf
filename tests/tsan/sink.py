"""Stands in for Pyroscope: prints its port, then a line for each push. It refuses every third."""

import itertools
from http.server import BaseHTTPRequestHandler, HTTPServer

STATUSES = itertools.cycle([200, 200, 503])


class Sink(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        status = next(STATUSES)
        self.send_response(status)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")
        print(status, flush=True)


server = HTTPServer(("127.0.0.1", 0), Sink)
print(server.server_port, flush=True)
server.serve_forever()
