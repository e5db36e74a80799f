"""Random specs for schedules, most of which fall due within a short run or after a leap of the clock."""

from datetime import timedelta

from timekept.domain.calendar.calendars import WEEKDAYS

SUITE = {"name": "smoke", "version": "1"}
_ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe")
_EXPRESSIONS = ("* * * * *", "* * * * *", "*/2 * * * *", "0 * * * *", "30 2 * * *", "0 6 L * *")


def random_calendar(chance, now):
    match chance.choice(["interval"] * 8 + ["cron", "cron", "once", "daily", "weekly"]):
        case "interval":
            return {"kind": "interval", "seconds": chance.choice([1, 2, 3, 5, 5, 10, 20])}
        case "cron":
            return {
                "kind": "cron",
                "expression": chance.choice(_EXPRESSIONS),
                "timezone": chance.choice(_ZONES),
            }
        case "once":
            return {"kind": "once", "at": now + timedelta(seconds=chance.randint(-2, 30))}
        case "daily":
            return {"kind": "daily", "hour": chance.randrange(24)}
        case "weekly":
            return {"kind": "weekly", "day": chance.choice(WEEKDAYS), "hour": chance.randrange(24)}


def random_options(chance, now):
    day = now.date() + timedelta(days=chance.randrange(3))
    likelihoods = [
        (0.4, {"timeout_seconds": chance.choice([1, 3, 10, 40])}),
        (0.25, {"suite": SUITE}),
        (0.2, {"on_failure": "pause", "max_failures": chance.randint(1, 3)}),
        (0.2, {"spread_seconds": chance.choice([1, 4, 20])}),
        (0.15, {"max_runs": chance.randint(1, 6)}),
        (0.15, {"exclude": {"dates": [day], "holidays": chance.choice([None, "DE"])}}),
        (0.1, {"ends_at": now + timedelta(seconds=chance.randint(5, 60))}),
        (0.2, {"starts_at": now.replace(microsecond=0) + timedelta(seconds=chance.randint(-20, 10))}),
    ]
    chosen = [option for likelihood, option in likelihoods if chance.random() < likelihood]
    return {name: value for option in chosen for name, value in option.items()}
