"""Every reason code has words for people, and a line in the manual."""

from pathlib import Path
from typing import get_args

from timekept.domain.reasons import OCCURRENCES, PAUSES, RUNS
from timekept.domain.run.events import UpdateSource
from timekept.domain.schedule.events import PauseReason, SkipReason

MANUAL = Path(__file__).parents[2] / "docs" / "schedules.md"


def test_every_reason_for_a_pause_a_skip_or_an_ending_has_words():
    assert set(get_args(PauseReason)) == PAUSES.keys()
    assert set(get_args(SkipReason)) <= OCCURRENCES.keys()
    assert set(get_args(UpdateSource)) <= RUNS.keys()


def test_the_manual_lists_every_reason_code():
    listed = MANUAL.read_text().partition("## Reason codes")[2]
    assert [code for code in OCCURRENCES | RUNS if f"`{code}`" not in listed] == []
