"""Every view that a projector folds. The due times, which are committed with the events, stand apart."""

from timekept.projections import directory, occurrences, pauses, runs, schedules

VIEWS = (directory.VIEW, schedules.VIEW, runs.VIEW, occurrences.VIEW, pauses.VIEW)
