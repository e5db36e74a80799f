"""An agent on real HTTP that honours idempotency keys, and notes every `job.start`."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support import wire
from tests.support.processes import LOOPBACK


class Call(NamedTuple):
    key: str
    job_id: str
    input: dict
    at: float


class _Listener(ThreadingHTTPServer):
    request_queue_size = 512


class CountingAgent:
    """A job's input may say how long its handler `takes`, and how long the job `lasts`, in seconds."""

    def __init__(self):
        self.calls = []
        self.answering = threading.Event()  # Clear it to keep calls of job.start open.
        self.answering.set()
        self._ends = {}
        self._listener = _Listener((LOOPBACK, 0), _Handler)
        self._listener.agent = self
        self.url = f"http://{LOOPBACK}:{self._listener.server_port}"

    def keys(self, tag):
        """The key of each call whose input has this `tag`, repeats included."""
        return [call.key for call in list(self.calls) if call.input.get("tag") == tag]

    def answer(self, params):
        job_id = params["job_id"]
        if params["action"] == "job.start":
            input = params["input"]
            self.calls.append(Call(params["idempotency_key"], job_id, input, time.time()))
            self._ends.setdefault(job_id, time.monotonic() + input.get("lasts", 0))
            time.sleep(input.get("takes", 0))
            self.answering.wait(120)
        going = time.monotonic() < self._ends.get(job_id, 0)
        return wire.job_reply(job_id, "in_progress" if going else "completed")

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._listener.shutdown()
        self._listener.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # The caller was killed.
            super().handle()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.agent.answer(request["params"])).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
