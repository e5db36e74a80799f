"""Tables described once for both databases, and changes to their rows gathered into batches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal, Protocol, get_args

# Times are seconds since 1970, as doubles; flags are 0 or 1; "bytes" hold UTF-8.
ColumnType = Literal["text", "int", "time", "flag", "bytes"]
Columns = Mapping[str, ColumnType]
Row = tuple[Any, ...]


class Sql(Protocol):
    """A connection. Statements use `?` and only the SQL that SQLite and PostgreSQL share."""

    types: Mapping[ColumnType, str]
    errors: type[Exception]  # What the driver raises.
    position: str  # The column of `stored_events` that orders the log.
    workspace: str  # An indexed expression for the workspace of a row of `stored_events`.
    clock: str  # An expression for the server's time in seconds. NULL where there is no server.

    @property
    def writes(self) -> int:
        """Grows with each row that the connection changes."""

    def execute(self, statement: str, params: Sequence[Any] = ()) -> int:
        """Returns the number of rows changed."""

    def all(self, statement: str, params: Sequence[Any] = ()) -> list[Row]: ...

    def batch(self, columns: Columns, rows: Sequence[Row], statement: str) -> list[Row]:
        """Run a statement that reads the given rows as the table `batch`."""

    def lock(self, name: str) -> None:
        """Within a write, wait until no other writer holds this name, and hold it to the end."""


def one(sql: Sql, statement: str, params: Sequence[Any] = ()) -> Any:
    """The first value of the first row, or None."""
    rows = sql.all(statement, params)
    return rows[0][0] if rows else None


def column(sql: Sql, statement: str, params: Sequence[Any] = ()) -> list[Any]:
    return [value for (value,) in sql.all(statement, params)]


def with_keys(sql: Sql, name: str, keys: Iterable[str], statement: str) -> list[Row]:
    """Run a statement that reads the keys as the one column of the table `batch`."""
    return sql.batch({name: "text"}, [(key,) for key in keys], statement)


def seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


def stored(value: Any) -> Any:
    return value.timestamp() if isinstance(value, datetime) else value


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


_COLUMN_TYPES: dict[type, ColumnType] = {int: "int", float: "time", datetime: "time"}
_READERS: dict[ColumnType, Callable[[Any], Any]] = {"time": moment, "flag": bool}


@dataclass(frozen=True)
class Table:
    name: str
    columns: Columns
    key: tuple[str, ...] = ()  # The first column, unless given.
    indexes: tuple[str, ...] = ()  # Each is what follows "ON table".

    @classmethod
    def of(cls, name: str, record: type, *indexes: str, key: tuple[str, ...] = ()) -> "Table":
        """With a column for each field of a named tuple."""
        fields = {name: get_args(hint) or (hint,) for name, hint in record.__annotations__.items()}
        return cls(
            name, {name: _COLUMN_TYPES.get(types[0], "text") for name, types in fields.items()}, key, indexes
        )

    @property
    def key_columns(self) -> tuple[str, ...]:
        return self.key or (next(iter(self.columns)),)

    def named(self, name: str) -> "Table":
        return replace(self, name=name)

    def values_in(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        """The facts that have a column of their name, as they are stored."""
        return {name: stored(value) for name, value in facts.items() if name in self.columns}

    def create(self, sql: Sql, index_tag: str = "") -> None:
        """`index_tag` keeps index names apart when a table will be renamed."""
        columns = ", ".join(f"{name} {sql.types[kind]}" for name, kind in self.columns.items())
        sql.execute(f"CREATE TABLE {self.name} ({columns}, PRIMARY KEY ({', '.join(self.key_columns)}))")
        for number, index in enumerate(self.indexes):
            sql.execute(f"CREATE INDEX {self.name}{index_tag}_{number} ON {self.name} {index}")

    def insert(
        self,
        sql: Sql,
        rows: Sequence[Row],
        on_conflict: Literal["fail", "replace", "keep"] = "fail",
        names: Sequence[str] = (),
    ) -> None:
        """Given the `names` of the columns that the rows hold, the others are null."""
        columns = {name: self.columns[name] for name in names or self.columns}
        statement = f"INSERT INTO {self.name} ({', '.join(columns)}) SELECT * FROM batch WHERE true"
        if on_conflict == "keep":
            statement += " ON CONFLICT DO NOTHING"
        elif on_conflict == "replace":
            others = (f"{name} = excluded.{name}" for name in self.columns if name not in self.key_columns)
            statement += f" ON CONFLICT ({', '.join(self.key_columns)}) DO UPDATE SET {', '.join(others)}"
        sql.batch(columns, rows, statement)

    def select(self, sql: Sql, clauses: str, params: Sequence[Any] = ()) -> list[dict[str, Any]]:
        """Whole rows, with times and flags as Python values."""
        rows = sql.all(f"SELECT {', '.join(self.columns)} FROM {self.name} {clauses}", params)
        records = [dict(zip(self.columns, row, strict=True)) for row in rows]
        for name, kind in self.columns.items():
            if read := _READERS.get(kind):
                for record in records:
                    if record[name] is not None:
                        record[name] = read(record[name])
        return records


@dataclass
class Rows:
    """Changes to a table keyed by its first column. Changes to one row merge, and are written together."""

    table: Table
    edits: int = 0
    _put: dict[Any, dict[str, Any]] = field(default_factory=dict)
    _updated: dict[Any, dict[str, Any]] = field(default_factory=dict)
    _deleted: set[Any] = field(default_factory=set)

    def put(self, key: Any, /, **values: Any) -> None:
        self.edits += 1
        self._put[key] = values
        self._updated.pop(key, None)
        self._deleted.discard(key)

    def update(self, key: Any, /, **values: Any) -> None:
        self.edits += 1
        if (pending := self._put.get(key) or self._updated.get(key)) is not None:
            pending.update(values)
        else:
            self._updated[key] = values

    def delete(self, key: Any) -> None:
        self.edits += 1
        self._put.pop(key, None)
        self._updated.pop(key, None)
        self._deleted.add(key)

    def write(self, sql: Sql) -> None:
        table = self.table
        key = next(iter(table.columns))
        if self._deleted:
            statement = f"DELETE FROM {table.name} WHERE {key} IN (SELECT {key} FROM batch)"
            sql.batch({key: table.columns[key]}, [(each,) for each in self._deleted], statement)
        for names, rows in _by_columns(self._put.items()).items():
            table.insert(sql, rows, "replace", (key, *names))
        for names, rows in _by_columns(self._updated.items()).items():
            assignments = ", ".join(f"{name} = batch.{name}" for name in names)
            statement = (
                f"UPDATE {table.name} SET {assignments} FROM batch WHERE {table.name}.{key} = batch.{key}"
            )
            sql.batch({name: table.columns[name] for name in (key, *names)}, rows, statement)
        self._put, self._updated, self._deleted = {}, {}, set()


def _by_columns(updates: Iterable[tuple[Any, dict[str, Any]]]) -> dict[tuple[str, ...], list[Row]]:
    groups = defaultdict(list)
    for key, values in updates:
        groups[tuple(values)].append((key, *values.values()))
    return groups
