"""Reads the log straight from a database."""

from timekept.application.store.mapper import EventMapper

decoded = EventMapper().to_domain_event


def notifications(database, after=0):
    with database.reading():
        return database.event_recorder().select_notifications(after + 1, 10**9)
