"""Each commit stores a keyed digest of its rows, so that the sealer can tell them from rows put in behind its back."""

from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple

import orjson

from timekept.adapters.store import log
from timekept.adapters.store.schema import VOUCHERS
from timekept.adapters.store.vault import Vault
from timekept.projections.tables import Row, Sql

_STATE = itemgetter(4)


class Stretch(NamedTuple):
    """Whole commits of the log."""

    end: int
    vouched: list[log.Entry]
    doubtful: int


def issue(sql: Sql, vault: Vault, entries: Sequence[Row]) -> None:
    VOUCHERS.insert(sql, [(entries[-1][0], entries[0][0], _digest(vault, entries))])


def stretch_after(sql: Sql, vault: Vault, position: int, size: int) -> Stretch:
    """A batch of `size` rows. A commit is never split, so there may be more."""
    end = log.batch_end(sql, position, size)  # First, so that the vouchers of all these rows can be seen.
    clauses = "WHERE position > ? ORDER BY position LIMIT ?"
    found = [each for each in VOUCHERS.select(sql, clauses, (position, size)) if each["first"] <= end]
    end = max([end, *(each["position"] for each in found)])
    entries = log.between(sql, position, end)
    places = {entry.position: place for place, entry in enumerate(entries)}
    vouched: list[log.Entry] = []
    for each in found:
        commit = entries[places.get(each["first"], 0) : places.get(each["position"], -1) + 1]
        with suppress(TypeError):  # SQLite lets an edit store a value of any type.
            if _digest(vault, commit) == each["digest"]:
                vouched += commit
    return Stretch(end, vouched, len(entries) - len(vouched))


def discard(sql: Sql, until: int) -> None:
    sql.execute("DELETE FROM commit_macs WHERE position <= ?", (until,))


def _digest(vault: Vault, entries: Sequence[Row]) -> str:
    labels = orjson.dumps(list(map(tuple, entries)), default=len)  # Each state stands there as its length.
    return vault.voucher(b"".join([labels, *map(_STATE, entries)]))
