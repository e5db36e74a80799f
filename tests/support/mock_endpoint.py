"""A real HTTP endpoint on loopback, which stands for an agent or a webhook's receiver."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.processes import LOOPBACK


class Received(NamedTuple):
    headers: dict
    body: bytes


class MockEndpoint:
    """`answer` takes what was received, and returns a status, headers and the chunks of a body."""

    def __init__(self, answer=lambda received: (200, {}, [])):
        self.received = received = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                received.append(request := Received(dict(self.headers), body))
                status, headers, chunks = answer(request)
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                with suppress(ConnectionError):
                    self.end_headers()
                    for chunk in chunks:
                        self.wfile.write(chunk)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        self.url = f"http://{LOOPBACK}:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
