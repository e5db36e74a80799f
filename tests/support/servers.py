"""Real NATS, PostgreSQL and PgBouncer servers on loopback. `with` starts one, and removes it and its files."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from uuid import uuid4

import psycopg

from tests.support.processes import LOOPBACK, Process, Server, free_port, wait_until

__all__ = [
    "NatsCluster",
    "NatsServer",
    "PgBouncer",
    "PostgresServer",
    "Process",
    "Server",
    "free_port",
    "wait_until",
]


def _program(name, *debian_folders):
    folders = [os.environ["PATH"], *map(str, debian_folders)]
    if not (path := shutil.which(name, path=os.pathsep.join(folders))):
        raise RuntimeError(f"{name} is not installed: run `make test`")
    return Path(path).resolve()


class NatsServer(Server):
    """nats-server with JetStream. `config` is text for its configuration file, read at each start."""

    def __init__(self, config=""):
        super().__init__()
        self.config = config
        self.monitor_port = free_port()
        self.url = f"nats://{LOOPBACK}:{self.port}"

    def launch(self):
        settings = self.folder / "nats.conf"
        settings.write_text(
            f"listen: {LOOPBACK}:{self.port}\nhttp: {LOOPBACK}:{self.monitor_port}\n{self.config}\n"
        )
        self.spawn(
            [_program("nats-server", "/usr/sbin"), "-js", "-sd", self.folder / "store", "-c", settings]
        )

    def is_ready(self):
        return self.monitor("/healthz").get("status") == "ok"

    def monitor(self, path):
        """A page of the server's monitoring API, such as /jsz?consumers=true; empty while it is down."""
        with suppress(OSError), closing(HTTPConnection(LOOPBACK, self.monitor_port, timeout=5)) as http:
            http.request("GET", path)
            return json.load(http.getresponse())
        return {}

    def wipe(self):
        """Kills the server and deletes its streams, so that `start` brings it back empty."""
        self.kill()
        shutil.rmtree(self.folder / "store")


class NatsCluster:
    """Three clustered servers. Stop, kill or start one through `nodes`."""

    def __init__(self, config=""):
        ports = [free_port() for _ in range(3)]
        routes = json.dumps([f"nats-route://{LOOPBACK}:{port}" for port in ports])
        clusters = [
            f'cluster {{name: test, listen: "{LOOPBACK}:{port}", routes: {routes}}}' for port in ports
        ]
        self.nodes = [NatsServer(f"server_name: n{n}\n{text}\n{config}") for n, text in enumerate(clusters)]
        self.urls = [node.url for node in self.nodes]
        self.url = ",".join(self.urls)

    def leader(self):
        """The running node that leads JetStream, or None during an election."""
        for n, node in enumerate(self.nodes):
            if node.running and node.monitor("/jsz").get("meta_cluster", {}).get("leader") == f"n{n}":
                return node
        return None

    def start(self):
        # No node is ready until a majority is up.
        for node in self.nodes:
            if not node.running:
                node.launch()
        for node in self.nodes:
            node.process.wait_for(node.is_ready)
        wait_until(self.leader, what="a JetStream leader")
        return self

    def stop(self):
        for node in self.nodes:
            node.stop()

    def kill(self):
        for node in self.nodes:
            node.kill()

    def close(self):
        for node in self.nodes:
            node.close()

    restart, __enter__, __exit__ = Server.restart, Server.__enter__, Server.__exit__


class PostgresServer(Server):
    """PostgreSQL that trusts its user `postgres`. `settings` are server parameters, read at each start."""

    stop_signal = signal.SIGINT  # Fast shutdown, which does not wait for clients.
    kill_signal = signal.SIGQUIT  # Immediate shutdown: the next start recovers as after a crash.

    def __init__(self, fsync=False, **settings):
        super().__init__()
        self.settings = {"fsync": "on" if fsync else "off", "max_connections": 200, **settings}
        self.url = self._url("postgres")
        debian_folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.programs = _program("initdb", *debian_folders).parent
        self._data = self.folder / "data"
        self._owner = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self._owner = {"user": "postgres", "group": "postgres", "extra_groups": []}
            shutil.chown(self.folder, "postgres", "postgres")

    def launch(self):
        if not self._data.exists():
            self._initialise()
        settings = {"listen_addresses": LOOPBACK, "port": self.port, "unix_socket_directories": ""}
        options = [f"--{name}={value}" for name, value in (self.settings | settings).items()]
        self.spawn([self.programs / "postgres", "-D", self._data, *options], **self._owner)

    def is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=5):
            return True
        return False

    def freeze(self):
        raise NotImplementedError("each connection has a process of its own, which a signal would not reach")

    def create_database(self, options=""):
        """Returns the URL of a new, empty database."""
        name = f"test_{uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self._url(name)

    def follow(self, primary):
        """Makes this server, which is stopped, a standby of another."""
        shutil.rmtree(self._data, ignore_errors=True)
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", f"--dbname={primary.url}"]
        command = [self.programs / "pg_basebackup", *options, f"--pgdata={self._data}"]
        subprocess.run(command, cwd=self.folder, check=True, **self._owner)
        return self

    def take_over_from(self, primary):
        """Promotes this standby, once it has all that the primary wrote."""
        ((written,),) = primary.execute("SELECT pg_current_wal_flush_lsn()::text")
        caught_up = "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn"
        wait_until(lambda: self.execute(caught_up, (written,))[0][0], what="the standby to catch up")
        assert self.execute("SELECT pg_promote()") == [(True,)]

    def set_read_only(self, is_on):
        """For open sessions too, as a managed service does when a disk is nearly full."""
        value = "on" if is_on else "off"
        self.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        self.execute("SELECT pg_reload_conf()")
        wait_until(lambda: self.execute("SHOW transaction_read_only") == [(value,)], what="the reload")

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def execute(self, statement, parameters=None):
        """Runs a statement in the maintenance database, and returns its rows."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []

    def _url(self, database):
        return f"postgresql://postgres@{LOOPBACK}:{self.port}/{database}"

    def _initialise(self):
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        command = [self.programs / "initdb", *options, self._data]
        subprocess.run(command, cwd=self.folder, stdout=subprocess.DEVNULL, check=True, **self._owner)


class PgBouncer(Server):
    """PgBouncer before all the databases of one server. `settings` go into its configuration file."""

    def __init__(self, postgres, **settings):
        super().__init__()
        self._postgres, self._settings = postgres, settings
        self._owner = postgres._owner  # It refuses to run as root too.
        if self._owner:
            shutil.chown(self.folder, "postgres", "postgres")

    def launch(self):
        (self.folder / "users").write_text('"postgres" ""\n')
        settings = {"listen_addr": LOOPBACK, "listen_port": self.port, "unix_socket_dir": ""}
        settings |= {"auth_type": "trust", "auth_file": "users", **self._settings}
        lines = ["[databases]", f"* = host={LOOPBACK} port={self._postgres.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (self.folder / "pgbouncer.ini").write_text("\n".join([*lines, ""]))
        self.spawn([_program("pgbouncer", "/usr/sbin"), "pgbouncer.ini"], **self._owner)

    def before(self, url):
        """The URL that reaches the same database through this pooler."""
        return url.replace(f":{self._postgres.port}/", f":{self.port}/")
