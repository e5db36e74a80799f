"""`timekept serve` as a real process."""

import os
import sys
from pathlib import Path

import httpx

from tests.support.servers import Server
from tests.support.world import ADMIN_KEY, SECRET_KEY

TIMEKEPT = str(Path(sys.executable).parent / "timekept")


def clean_environment(**more):
    return {**{name: value for name, value in os.environ.items() if not name.startswith("TIMEKEPT_")}, **more}


class Node(Server):
    """Settings are named as in `Settings`. Without `data` or `database`, it has a SQLite folder of its own."""

    def __init__(self, **settings):
        super().__init__()
        defaults = {"data": self.folder / "data", "admin_key": ADMIN_KEY, "secret_key": SECRET_KEY}
        self.settings = {**defaults, "port": self.port, **settings}
        self.admin = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {ADMIN_KEY}"}, timeout=30, trust_env=False
        )

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def launch(self):
        given = {
            f"TIMEKEPT_{name.upper()}": str(value)
            for name, value in self.settings.items()
            if value is not None
        }
        self.spawn([TIMEKEPT, "serve"], env=clean_environment(**given))

    def is_ready(self):
        try:
            return self.admin.get("/healthz").is_success
        except httpx.TransportError:
            return False

    def close(self):
        self.admin.close()
        super().close()
