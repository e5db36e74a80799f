"""What SQLite and PostgreSQL each supply to the rest of the store."""

from abc import abstractmethod

from timekept.application.ports.database import Database
from timekept.application.ports.recorders import EventRecorder


class SqlDatabase(Database):
    @abstractmethod
    def event_recorder(self) -> EventRecorder: ...

    @abstractmethod
    def create_log(self) -> None:
        """Create `stored_events`, as the recorder of `eventsourcing` lays it out."""

    @abstractmethod
    def exists(self, name: str) -> bool:
        """Whether there is such a table or index."""

    def reserve(self, table: str) -> bool:
        """Have a table to oneself, to drop or rename it. False while another program keeps it in use."""
        return True
