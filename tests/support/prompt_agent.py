"""A small agent over real HTTP, for tests that need one to be there and care little what it does."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from tests.support import wire


class Listener:
    """Serves `answer(request)`, which gives a status, headers and a body, on a free loopback port."""

    def __init__(self, answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, headers, body = answer(self)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class PromptAgent(Listener):
    """Ends each job at once, with the `status` and `verdicts` of its input if it has them."""

    def __init__(self):
        super().__init__(self._answer)
        self.inputs = {}

    def register(self, node, workspace="default", slug="reporter", **how):
        event = wire.registration(self.url, slug, **how) | {"workspace": workspace}
        node.admin.post(f"/w/{workspace}/api/v1/ctrl-events/", json=event).raise_for_status()

    def _answer(self, request):
        params = json.loads(request.body)["params"]
        input = self.inputs.setdefault(params["job_id"], params.get("input") or {})
        status = "cancelled" if params["action"] == "job.stop" else input.get("status", "completed")
        reply = wire.job_reply(params["job_id"], status, input.get("verdicts"))
        return 200, {"Content-Type": "application/json"}, json.dumps(reply).encode()
