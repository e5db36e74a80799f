"""Verifies an export or a sealed report, with nothing but public keys."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import isinf
from typing import Any

from pydantic_core import from_json

from timekept.application.audit import chain, limits
from timekept.application.audit.export_reader import Chained, ExportReader, Problem
from timekept.application.audit.public_keys import PublicKeys
from timekept.application.store.public_form import TYPE_PREFIX, domain_event
from timekept.domain.aggregate import AnyEvent
from timekept.domain.audit.findings import Tally, Violation
from timekept.domain.audit.rules import Rules
from timekept.domain.catalog import EVENTS


@dataclass
class Verification:
    """After a problem, the other fields cover only what came before it."""

    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    workspace: str | None = None
    fingerprints: list[str] = field(default_factory=list)  # Of the keys that signed.
    signed_at: str | None = None

    @property
    def ok(self) -> bool:
        return not self.problems


@dataclass
class ExportVerification(Verification):
    events: int = 0
    checkpoints: int = 0
    first_at: str | None = None
    last_at: str | None = None
    head: str | None = None  # The hash that the last checkpoint signs.
    earlier_events: int | None = None
    tally: Tally = field(default_factory=Tally)


@dataclass
class ReportVerification(Verification):
    run_id: str | None = None
    reported_at: str | None = None
    verdicts: int = 0


def verify_export(
    lines: Iterable[bytes], jwks: Any, since: Iterable[bytes] | None = None
) -> ExportVerification:
    """Check the chain, the checkpoints and the rules, and that the history begins with that of `since`."""
    keys, rules = PublicKeys(jwks), Rules()
    reader, result = ExportReader(lines, keys), ExportVerification(tally=rules.tally)
    history = iter(reader) if since is None else _grown_from(ExportReader(since, keys), reader, result)
    try:
        for chained in history:
            # After a broken rule the seals are still checked: they tell a fault from a forgery.
            if result.ok:
                _check_rules(rules, chained, result)
            result.events = chained.sequence
    except Problem as problem:
        result.problems.insert(0, problem)
    result.warnings = rules.finish() if result.ok else []
    result.workspace, result.checkpoints = reader.workspace or None, reader.checkpoints
    result.fingerprints = list(reader.fingerprints)
    if reader.checkpoint:
        result.signed_at, result.head = reader.checkpoint.signed_at, reader.checkpoint.hash
    return result


def verify_report(document: bytes, jwks: Any) -> ReportVerification:
    keys, document = PublicKeys(jwks), document.removeprefix(BOM_UTF8)
    try:
        names = limits.check_contents(document)
        # orjson would reserve twelve times the document's size.
        report = from_json(document, allow_inf_nan=False)
        del document  # Its memory is needed for the message that was signed.
        repeats_a_name = _names_in(report) != names
        seal = report["seal"]
        flaw = keys.flaw(seal["kid"], seal["signature"], chain.report_message(report, seal["signed_at"]))
        if seal.keys() != {"alg", "kid", "signed_at", "signature"} or seal["alg"] != "EdDSA":
            flaw = "has a seal that was changed"
    except limits.OverLimit as excess:
        return ReportVerification([Problem(f"The file has no export's header, and as a report it {excess}.")])
    except (ValueError, LookupError, TypeError):
        message = "The file is neither an export nor a sealed report: both are JSON in UTF-8."
        return ReportVerification([Problem(message)])
    if flaw or repeats_a_name:
        return ReportVerification([Problem(f"The report {flaw or 'gives a field twice'}.")])
    return ReportVerification(
        workspace=report["workspace"],
        fingerprints=[seal["kid"]],
        signed_at=seal["signed_at"],
        run_id=report["run_id"],
        reported_at=report["reported_at"],
        verdicts=len(report["verdicts"]),
    )


def event_of(chained: Chained) -> AnyEvent:
    public = chained.event
    try:
        kind = EVENTS.get(public["type"].removeprefix(TYPE_PREFIX))
        if public["schemaversion"] > (kind.class_version if kind else 0):
            raise chained.problem("is of a kind that this Timekept does not know. Upgrade Timekept")
        return domain_event(public)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise chained.problem("cannot be read: it is damaged, or from a newer Timekept") from None


def _names_in(value: Any) -> int:
    """The parser keeps only the last of two equal names, so a reader could be shown a value that no seal covers."""
    if isinstance(value, float) and isinf(value):
        raise ValueError("A number such as 1e999 would pass for the null that was signed.")
    if isinstance(value, dict):
        return len(value) + sum(map(_names_in, value.values()))
    return sum(map(_names_in, value)) if isinstance(value, list) else 0


def _check_rules(rules: Rules, chained: Chained, result: ExportVerification) -> None:
    try:
        rules.check(event_of(chained))
    except Violation as violation:
        result.problems.append(chained.problem(f"breaks a rule: {violation}"))
    except OverflowError:
        result.problems.append(chained.problem("holds a time that no calendar has"))
    except Problem as unreadable:
        result.problems.append(unreadable)
    else:
        result.last_at = chained.event["time"]
        result.first_at = result.first_at or result.last_at


def _grown_from(earlier: ExportReader, later: ExportReader, result: ExportVerification) -> Iterator[Chained]:
    history = iter(later)
    for old in _as_earlier(earlier):
        new = next(history, None)
        if later.workspace != earlier.workspace:
            raise Problem(f"The earlier export is of workspace {earlier.workspace}, not {later.workspace}.")
        if new is None:
            gone = old.problem(
                "is in the earlier export but not in this one: history was cut, or this is the older"
            )
            raise Problem(gone.message, gone.sequence, gone.event_id)
        if new.hash != old.hash:
            raise new.problem("differs from the earlier export: history was rewritten")
        result.earlier_events = old.sequence
        yield new
    yield from history


def _as_earlier(reader: ExportReader) -> Iterator[Chained]:
    try:
        yield from reader
    except Problem as problem:
        raise Problem(f"The earlier export does not verify. {problem}") from None
