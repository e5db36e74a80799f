"""A loopback TCP proxy before PostgreSQL, to strike at a chosen moment of a node's transaction."""

import select
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from tests.support.processes import LOOPBACK

FIRING = b'"schedule.fired"'
_COMMIT = b"COMMIT\0"
_SYNC = b"S\0\0\0\4"  # The message that ends each statement.


class Trap:
    """Springs once, on the first transaction that sends `marker`. The moments are:

    write          `action(proxy)` runs while the transaction holds its locks, and the write goes on
    mid_statement  the same, but the end of the statement never reaches the server
    before_commit  the connection is cut, and the server never sees the COMMIT
    after_commit   the server commits, and the connection is cut before its answer
    """

    def __init__(self, moment, marker=FIRING, action=lambda proxy: None):
        self.moment, self.marker, self.action = moment, marker, action
        self.sprung = threading.Event()
        self.proxy = None
        self._once = threading.Lock()

    def spring(self, proxy):
        if not self._once.acquire(blocking=False):
            return False
        self.proxy = proxy
        self.action(proxy)
        self.sprung.set()
        return True


class PostgresProxy:
    def __init__(self, database_url):
        self.trap = None
        target = urlsplit(database_url)
        self._target_port = target.port
        self._listener = socket.create_server((LOOPBACK, 0))
        port = self._listener.getsockname()[1]
        self.url = f"postgresql://{target.username}@{LOOPBACK}:{port}{target.path}?sslmode=disable"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self._connect, args=(self._listener.accept()[0],), daemon=True
                ).start()

    def _connect(self, node):
        with suppress(OSError), node, socket.create_connection((LOOPBACK, self._target_port)) as server:
            for side in (node, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._carry(node, server)

    def _carry(self, node, server):
        marked_by = None
        while True:
            source = select.select([server, node], [], [])[0][0]
            if not (data := source.recv(1 << 20)):
                return
            if source is server:
                node.sendall(data)
                continue
            trap = self.trap
            if trap and trap.marker in data:
                marked_by = trap
            moment = marked_by and marked_by.moment
            if moment == "write":
                marked_by.spring(self)
            elif moment == "mid_statement" and data.endswith(_SYNC) and marked_by.spring(self):
                data = data.removesuffix(_SYNC)
            elif moment in ("before_commit", "after_commit") and _COMMIT in data and marked_by.spring(self):
                if moment == "after_commit":
                    server.sendall(data)
                    server.recv(1 << 20)
                return
            if _COMMIT in data:
                marked_by = None
            server.sendall(data)
