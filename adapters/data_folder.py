"""The files of a data folder. Client commands read it too, so this module stays quick to import."""

import errno
import fcntl
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

DEFAULT_FOLDER = Path("timekept-data")
DEFAULT_PORT = 8470
MOVED = "moved"


@dataclass(frozen=True)
class DataFolder:
    path: Path

    @property
    def events(self) -> Path:
        return self.path / "timekept.db"

    @property
    def views(self) -> Path:
        return self.path / "views.db"

    @property
    def lock(self) -> Path:
        return self.path / "serve.lock"

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def read(self, name: str) -> str | None:
        """One of `admin.key`, `secret.key`, `url` and `moved`."""
        try:
            return (self.path / name).read_text().strip() or None
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, text: str) -> None:
        # Synced before it is used: a store whose key was lost in a power cut could never be opened.
        draft = self.path / f"{name}.new"
        with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(f"{text}\n")
        sync(draft)
        draft.replace(self.path / name)
        sync(self.path)

    def key(self, name: str) -> str:
        """A stored key, made at first use."""
        if (key := self.read(name)) is None:
            self.write(name, key := f"tk_{secrets.token_urlsafe(32)}")
        return key


def sync(path: Path) -> None:
    """Make a file's contents, or a folder's names, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        # On macOS, a plain fsync leaves the data in the drive's cache. Not every file system there has the full one.
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
            with suppress(OSError):
                fcntl.fcntl(descriptor, full_sync)
                return
        os.fsync(descriptor)
    except OSError as error:
        if not (error.errno == errno.EINVAL and path.is_dir()):  # Some file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)
