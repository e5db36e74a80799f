"""Child processes that cannot outlive the test run, and waiting for things to happen."""

import random
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

LOOPBACK = "127.0.0.1"

# Below the ports that systems give to outgoing connections, so that a restart finds its port still free.
_PORTS = range(10_000, 32_000)
_ports_given = set()


def free_port():
    for port in random.SystemRandom().sample(_PORTS, 200):
        if port not in _ports_given and _can_bind(port):
            _ports_given.add(port)
            return port
    raise RuntimeError("found no free port")


def _can_bind(port):
    with socket.socket() as probe:
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def wait_until(condition, timeout=20, what="the condition"):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return value


class Process:
    """A running program, with its output appended to the file `log`."""

    def __init__(self, command, log, *, last_signal=signal.SIGKILL, **options):
        self._name, self._log = Path(command[0]).name, Path(log)
        with self._log.open("ab") as output:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **options,
            )
        self.pid = self._child.pid
        # The watchdog's input closes when this process ends, even by kill -9.
        end_group = f"kill -{int(last_signal)} -{self.pid}; kill -CONT -{self.pid}"
        self._watchdog = subprocess.Popen(
            ["sh", "-c", f"read _; {end_group}"],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def running(self):
        return self._child.poll() is None

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, condition, timeout=60, what="its start"):
        """Like wait_until, but fails at once if the program exits, and shows its output."""

        def holds():
            assert self.running, f"exited with {self._child.returncode} before {what}"
            return condition()

        try:
            return wait_until(holds, timeout, what)
        except AssertionError as failure:
            raise AssertionError(f"{self._name}: {failure}\n{self.output[-4000:]}") from None

    def send(self, number):
        self._child.send_signal(number)

    def stop(self, number=signal.SIGTERM, timeout=30):
        """Signals the program, waits for its end and returns its exit code."""
        self.send(number)
        self.send(signal.SIGCONT)
        return self.wait(timeout)

    def wait(self, timeout=30):
        """The exit code of a program that is ending. Another signal could end it before it has finished."""
        try:
            return self._child.wait(timeout)
        finally:
            self._child.kill()
            self._child.wait()
            with self._watchdog:
                self._watchdog.kill()


class Server:
    """A program on a loopback port of its own, with a folder that lasts until `close`."""

    stop_signal = signal.SIGTERM
    kill_signal = signal.SIGKILL

    def __init__(self):
        self.port = free_port()
        self._folder = tempfile.TemporaryDirectory(prefix=f"timekept-{type(self).__name__}-")
        self.folder = Path(self._folder.name)
        self.process = None

    def launch(self):
        """Starts the program with `spawn`, and does not wait for it."""
        raise NotImplementedError

    def is_ready(self):
        return is_listening(self.port)

    def spawn(self, command, **options):
        assert not self.running, "already running"
        self.kill()
        log = self.folder / "output.log"
        self.process = Process(command, log, last_signal=self.kill_signal, cwd=self.folder, **options)

    @property
    def running(self):
        return self.process is not None and self.process.running

    @property
    def output(self):
        return self.process.output

    def start(self):
        self.launch()
        self.process.wait_for(self.is_ready)
        return self

    def stop(self):
        if self.process:
            self.process.stop(self.stop_signal)

    def kill(self):
        if self.process:
            self.process.stop(self.kill_signal)

    def restart(self):
        self.stop()
        return self.start()

    def freeze(self):
        self.process.send(signal.SIGSTOP)

    def thaw(self):
        self.process.send(signal.SIGCONT)

    def close(self):
        self.kill()
        self._folder.cleanup()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()
