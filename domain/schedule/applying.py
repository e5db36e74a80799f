"""Making a workspace's schedules match a list, by name. One refusal undoes all of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from typing import Literal, NamedTuple

from timekept.domain.errors import Invalid, Refusal
from timekept.domain.schedule import commands
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.spec import Spec
from timekept.domain.schedule.timetable import UNUSABLE_CALENDAR
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import EncryptedInput

_TIMES_COMPARED = 10


class Wanted(NamedTuple):
    spec: Spec
    input: EncryptedInput
    fresh_id: str


@dataclass(frozen=True)
class Change:
    name: str
    action: Literal["create", "replace", "unchanged", "cancel"]
    id: str
    status: str
    changed: list[str] = field(default_factory=list)
    appear: list[datetime] = field(default_factory=list)
    vanish: list[datetime] = field(default_factory=list)


def apply(
    uow: UnitOfWork, workspace: str, wanted: Sequence[Wanted], existing: Sequence[Schedule], *, prune: bool
) -> list[Change]:
    """`existing` are the live schedules, and completed ones of the same names: those must not run all over again."""
    names = Counter(each.spec.name for each in wanted)
    by_name: dict[str | None, list[Schedule]] = {}
    for schedule in existing:
        by_name.setdefault(name_of(schedule), []).append(schedule)
    # Cancelled first, so that their slots are free.
    changes = [
        _cancel(uow, each) for each in existing if prune and each.is_live and name_of(each) not in names
    ]
    for index, each in enumerate(wanted):
        name, place = each.spec.name, f"schedules.{index}"
        if name is None:
            raise Invalid(f"{place}.name", "is required, because schedules are matched by name")
        if names[name] > 1:
            raise Invalid(f"{place}.name", f"{name!r} is listed more than once")
        try:
            changes.append(_match(uow, workspace, name, each, by_name.get(name, [])))
        except Invalid as error:
            raise Invalid(f"{place}.{error.field}", error.problem, error.code) from None
        except Refusal as error:
            raise Refusal(error.code, f"Schedule {name!r}: {error.message}") from None
    return changes


def name_of(schedule: Schedule) -> str:
    """A schedule with no name goes by its id."""
    return schedule.spec.name or schedule.id


def _match(uow: UnitOfWork, workspace: str, name: str, wanted: Wanted, namesakes: list[Schedule]) -> Change:
    live = [schedule for schedule in namesakes if schedule.is_live]
    if len(live) > 1:
        raise Refusal(
            "name_is_ambiguous", f"{len(live)} schedules have this name. Cancel or rename all but one."
        )
    old = next(iter(live or namesakes), None)
    changed = _differences(old, wanted) if old else []
    if old and not changed:
        return Change(name, "unchanged", old.id, old.status)
    if old is None or not old.is_live:
        new = commands.create(uow, workspace, wanted.fresh_id, wanted.spec, wanted.input)
        return Change(name, "create", new.id, new.status, appear=_times(uow, new))
    before = _times(uow, old)
    new = commands.replace(uow, old, wanted.fresh_id, wanted.spec, wanted.input)
    after = _times(uow, new)
    return Change(
        name, "replace", new.id, new.status, changed, _only_in(after, before), _only_in(before, after)
    )


def _cancel(uow: UnitOfWork, schedule: Schedule) -> Change:
    vanish = _times(uow, schedule)
    schedule.cancel(uow)
    return Change(name_of(schedule), "cancel", schedule.id, schedule.status, vanish=vanish)


def _differences(schedule: Schedule, wanted: Wanted) -> list[str]:
    old, new = schedule.spec.meaning(), wanted.spec.meaning()
    changed = [name for name in old if name != "name" and old[name] != new[name]]
    return changed if schedule.input_fingerprint == wanted.input.fingerprint else [*changed, "input"]


def _times(uow: UnitOfWork, schedule: Schedule) -> list[datetime]:
    try:
        return schedule.next_starts(uow.now, _TIMES_COMPARED)
    except UNUSABLE_CALENDAR:
        return []


def _only_in(times: list[datetime], others: list[datetime]) -> list[datetime]:
    """The times that the other list lacks, up to the last one that it is known to cover."""
    known = takewhile(lambda time: len(others) < _TIMES_COMPARED or time <= others[-1], times)
    return [time for time in known if time not in others]
