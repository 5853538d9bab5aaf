"""A stand-in for the kubelet. It serves pods.json from the current folder, and prints its port."""

import ssl
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Kubelet(BaseHTTPRequestHandler):
    def do_GET(self):
        pods = Path("pods.json").read_bytes()
        Path("asked").touch()
        if self.headers["Authorization"] != "Bearer right":
            return self.send_error(401)
        if self.path != "/pods":
            return self.send_error(404)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(pods)

    def log_message(self, *_):
        pass


server = HTTPServer(("127.0.0.1", 0), Kubelet)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("kubelet.crt", "kubelet.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
