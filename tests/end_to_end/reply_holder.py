"""A proxy in front of an agent, which can keep the agent's replies from the caller."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.processes import LOOPBACK


class ReplyHolder(ThreadingHTTPServer):
    """Passes calls on at once, and their replies after `release`."""

    def __init__(self, agent_url):
        super().__init__((LOOPBACK, 0), _Forwarder)
        self.agent_url = agent_url
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.answered_starts = []
        self.released = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        reply = httpx.post(
            self.server.agent_url + self.path,
            content=body,
            headers=self.headers.items(),
            timeout=60,
            trust_env=False,
        )
        params = json.loads(body)["params"]
        if params["action"] == "job.start":
            self.server.answered_starts.append(params)
        self.server.released.wait()
        with suppress(ConnectionError):  # The caller may have been killed.
            self.send_response(reply.status_code)
            self.send_header("Content-Length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)
