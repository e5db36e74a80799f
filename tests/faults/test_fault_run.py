"""The short form: each kind of fault once. Then its evidence is spoilt, to show that each check can fail."""

import shutil
from copy import deepcopy
from dataclasses import replace

import pytest

from tests.faults import checks, kinds
from tests.faults.run import run


def remove(kind):
    return lambda evidence: evidence.events.remove(evidence.of(kind)[0])


def repeat(kind):
    return lambda evidence: evidence.events.append(evidence.of(kind)[0])


def forget_a_job(evidence):
    evidence.calls = [call for call in evidence.calls if call.key != evidence.calls[0].key]


def send_a_job_under_a_second_key(evidence):
    evidence.calls.append(evidence.calls[0]._replace(key="another"))


def send_a_job_that_was_never_declared(evidence):
    evidence.calls.append(evidence.calls[0]._replace(key="another", job_id="another"))


def send_jobs_early(evidence):
    evidence.calls = [call._replace(at=0) for call in evidence.calls]


def give_up_on_a_run(evidence):
    evidence.runs[0]["status"] = "failed_to_start"


SPOILERS = [
    ("lost decision", remove("schedule.fired")),
    ("doubled decision", repeat("schedule.fired")),
    ("lost run", repeat("schedule.fired")),
    ("lost end of run", remove("run.finished")),
    ("doubled end of run", repeat("run.finished")),
    ("lost completed run", give_up_on_a_run),
    ("lost job", forget_a_job),
    ("doubled job", send_a_job_under_a_second_key),
    ("unexpected job", send_a_job_that_was_never_declared),
    ("early job", send_jobs_early),
    ("lost command", remove("workspace.runs_granted")),
    ("doubled command", repeat("workspace.runs_granted")),
    ("lost message", lambda evidence: evidence.published.clear()),
]


# One test, because each worker of a parallel run would repeat a fixture's faults.
@pytest.mark.timeout(600)
def test_nothing_is_lost_or_doubled_under_each_kind_of_fault_and_the_checks_would_notice(tmp_path):
    outcome = run(len(kinds.KINDS), seed=1, folder=tmp_path)

    assert set(outcome.struck) == {kind.__name__ for kind in kinds.KINDS}
    assert outcome.findings() == []

    for expected, spoil in SPOILERS:
        spoil(evidence := deepcopy(outcome.evidence))
        assert any(finding.startswith(expected) for finding in checks.findings(evidence)), expected

    edited = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-edited"))
    export = edited / "export.jsonl"
    export.write_bytes(export.read_bytes().replace(b"1000000", b"9000000", 1))
    (finding,) = replace(outcome, folder=edited).findings()
    assert finding.startswith("audit verify failed")
