"""Exports and reports that were changed after they were saved."""

import json
from random import Random

import pytest

from tests.audit.auditor import events_in, first_problem
from tests.audit.signed import JWKS, History, signed
from timekept.application.audit import chain
from timekept.application.audit.public_keys import BadKeys
from timekept.application.audit.verify import verify_export, verify_report
from timekept.application.store.public_form import canonical


def index_of(lines, sequence):
    return next(index for index, line in enumerate(lines) if json.loads(line).get("sequence") == sequence)


def hashed_anew(lines):
    """As a forger without the key would."""
    hash, sequence = chain.genesis("acme"), 0
    for record in map(json.loads, lines):
        if "event" in record:
            hash, sequence = chain.link(hash, canonical(record["event"])), sequence + 1
            record |= {"sequence": sequence, "hash": hash}
        yield json.dumps(record).encode()


@pytest.fixture
def report(saved):
    return json.loads((saved / "report.json").read_bytes())


def test_an_edited_event_is_named_with_its_line(lines, jwks):
    at = index_of(lines, 20)
    lines[at] = lines[at].replace(b'"time":"2027', b'"time":"2026')
    problem = first_problem(verify_export(lines, jwks))
    assert (problem.sequence, problem.event_id, problem.line) == (20, events_in(lines)[20]["id"], at + 1)


@pytest.mark.parametrize("where", ["first", "middle", "last"])
def test_a_dropped_event_is_named(lines, jwks, where):
    sequence = {"first": 1, "middle": 20, "last": len(events_in(lines))}[where]
    del lines[index_of(lines, sequence)]
    assert first_problem(verify_export(lines, jwks)).sequence == sequence


def test_the_first_of_two_swapped_events_is_named(lines, jwks):
    one, other = index_of(lines, 20), index_of(lines, 21)
    lines[one], lines[other] = lines[other], lines[one]
    assert first_problem(verify_export(lines, jwks)).sequence == 20


def test_a_repeated_event_is_named(lines, jwks):
    at = index_of(lines, 20)
    lines.insert(at, lines[at])
    problem = first_problem(verify_export(lines, jwks))
    assert problem.sequence == 21
    assert "in its place is event 20" in problem.message


def test_an_event_added_after_the_last_checkpoint_is_named(lines, jwks):
    count = len(events_in(lines))
    forged = hashed_anew([*lines, lines[index_of(lines, 20)]])
    assert first_problem(verify_export(forged, jwks)).sequence == count + 1


def test_an_edit_that_was_hashed_anew_fails_at_the_next_checkpoint(lines, jwks):
    at = index_of(lines, 20)
    lines[at] = lines[at].replace(b'"time":"2027', b'"time":"2026')
    problem = first_problem(verify_export(hashed_anew(lines), jwks))
    assert 10 < problem.sequence <= 20
    assert "signs another history" in problem.message


def test_a_file_cut_anywhere_fails(lines, jwks):
    whole = b"\n".join(lines)
    cuts = [lines[:count] for count in range(0, len(lines), 7)]
    cuts += [lines[:-1], whole[: len(whole) // 2].splitlines(), whole[:-1].splitlines()]
    assert not any(verify_export(cut, jwks).ok for cut in cuts)
    assert first_problem(verify_export(lines[: index_of(lines, 21)], jwks)).sequence == 21


def test_no_changed_byte_goes_unnoticed(lines, jwks):
    chance = Random(1)
    checkpoint = next(index for index, line in enumerate(lines) if index > 8 and b'"checkpoint"' in line)
    header = {**json.loads(lines[0]), "events": json.loads(lines[checkpoint])["checkpoint"]["sequence"]}
    short = [json.dumps(header, separators=(",", ":")).encode(), *lines[1 : checkpoint + 1]]
    assert verify_export(short, jwks).ok
    for _ in range(1000):
        changed = bytearray(b"\n".join(short))
        changed[chance.randrange(len(changed))] ^= 1 << chance.randrange(8)
        assert not verify_export(bytes(changed).split(b"\n"), jwks).ok


def test_a_field_given_twice_cannot_show_a_reader_another_value(lines, jwks):
    at = index_of(lines, 20)
    lines[at] = lines[at].replace(b'"event":{', b'"event":{"type":"timekept.schedule.skipped",')
    assert "a field twice" in first_problem(verify_export(lines, jwks)).message


def test_an_export_rewritten_by_a_json_tool_still_verifies(lines, jwks):
    assert verify_export([json.dumps(json.loads(line), sort_keys=True).encode() for line in lines], jwks).ok


def test_a_forger_cannot_pass_a_key_off_under_another_id(lines, jwks):
    posing = {"keys": [{**JWKS["keys"][0], "kid": key["kid"]} for key in jwks["keys"]]}
    assert "not among the given keys" in first_problem(verify_export(lines, posing)).message


@pytest.mark.parametrize("document", [None, [], {}, {"keys": []}, {"keys": [{"crv": "Ed25519", "x": "AA"}]}])
def test_what_is_not_a_set_of_keys_is_refused(lines, document):
    with pytest.raises(BadKeys):
        verify_export(lines, document)


def test_an_export_of_a_newer_format_asks_for_an_upgrade(lines, jwks):
    lines[0] = lines[0].replace(b'"version":1', b'"version":99')
    assert "newer Timekept" in first_problem(verify_export(lines, jwks)).message


def test_history_signed_anew_by_the_keys_holder_shows_only_against_an_earlier_export():
    earlier = History().fire("01:00", "02:00").events
    rewritten = History().pause().at("01:30").resume("02:00").fire("02:00", "03:00").events
    assert verify_export(signed(rewritten, len(rewritten)), JWKS).ok
    result = verify_export(signed(rewritten, len(rewritten)), JWKS, signed(earlier, len(earlier)))
    assert (first_problem(result).sequence, "rewritten" in first_problem(result).message) == (4, True)


def test_an_earlier_export_must_verify_too(lines, jwks):
    assert verify_export(lines, jwks, since=lines).ok
    assert "earlier export does not verify" in first_problem(verify_export(lines, jwks, lines[:-1])).message


def test_an_earlier_export_of_another_workspace_is_refused():
    events = History().events
    result = verify_export(signed(events, 3), JWKS, signed(events, 3, workspace="other"))
    assert "of workspace other" in first_problem(result).message


def test_a_change_to_any_field_of_a_report_breaks_its_seal(report, jwks):
    assert verify_report(json.dumps(report).encode(), jwks).ok
    changes = [{name: "changed"} for name in [*report, "added"]]
    changes += [{"seal": {**report["seal"], name: "changed"}} for name in [*report["seal"], "added"]]
    changes.append({"verdicts": [{**report["verdicts"][0], "verdict": "pass"}]})
    assert not any(verify_report(json.dumps(report | change).encode(), jwks).ok for change in changes)


def test_a_report_that_gives_a_field_twice_fails(report, jwks):
    doubled = b'{"status": "failed",' + json.dumps(report).encode()[1:]
    assert "a field twice" in first_problem(verify_report(doubled, jwks)).message
