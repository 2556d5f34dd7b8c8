"""The moments at which code that reads the clock tends to go wrong. All are in UTC."""

import calendar
import itertools
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

DAY, HOUR = timedelta(days=1), timedelta(hours=1)
NEAR = timedelta(minutes=10)
"""How far off the time of a failure may be in what CI wrote."""
YEARS_BACK = 16
# The month, the earliest day and the hour of the Sundays on which clocks change.
CHANGES = {
    "America/New_York": ((3, 8, 7), (11, 1, 6)),
    "Europe/Berlin": ((3, 25, 1), (10, 25, 1)),
}


def next_day(now: datetime, wanted: Callable[[datetime], bool]) -> datetime:
    """Noon of the first such day after today."""
    noon = now.astimezone(UTC).replace(hour=12, minute=0, second=0, microsecond=0)
    return next(filter(wanted, (noon + n * DAY for n in itertools.count(1))))


def next_date(now: datetime, month: int, day: int) -> datetime:
    return next_day(now, lambda each: (each.month, each.day) == (month, day))


def likeliest(now: datetime) -> list[datetime]:
    """Few, and each odd in several ways, for when each costs a process."""
    leap = next_date(now + 366 * DAY, 2, 29)
    return [
        next_date(now, 3, 31),  # The months on both sides are shorter.
        next_date(now, 1, 1).replace(hour=0, minute=5),
        next_date(now, 12, 31).replace(hour=23, minute=30),
        next_date(now, 2, 29),
        next_day(now, lambda day: day.isoweekday() == 7 and day.month == 7).replace(hour=6),
        next_day(now, lambda day: day.isoweekday() == 6).replace(hour=18),
        leap - 365 * DAY,  # A year of 365 days, or a little more, then ends on the leap day.
        next_date(now, 1, 31).replace(hour=9),
        next_day(now, lambda day: day.isoweekday() == 1).replace(hour=3),
        next_day(now, lambda day: day.isoweekday() == 5).replace(hour=21),
    ]


def others(now: datetime) -> list[datetime]:
    leap, tomorrow = next_date(now + 366 * DAY, 2, 29), next_day(now, bool)
    ends = [next_date(now, month, calendar.monthrange(2001, month)[1]) for month in range(1, 13)]
    return [
        *(leap + days * DAY for days in (-366, -1, 1, 365, 366)),
        leap.replace(month=12, day=31),
        # The year of the ISO week is not the calendar's.
        next_day(now, lambda day: day.isocalendar().year > day.year),
        next_day(now, lambda day: day.isocalendar().year < day.year and day.isocalendar().week == 53),
        *(moment for zone in CHANGES for moment in around_changes(now, zone)),
        *(ends[1] + days * DAY for days in (1, 2)),
        *(next_date(now, 1, day) for day in (29, 30)),
        *ends,
        *(next_date(now, month, month) for month in range(2, 13)),
        # Every hour and every day of the month, on different days for the sake of dates that are seeds.
        *((tomorrow + n * DAY).replace(hour=n % 24, minute=(0, 58, 29)[n % 3]) for n in range(31)),
    ]


def around_changes(now: datetime, zone: str) -> list[datetime]:
    """The day before each change of daylight saving, the hour on either side of it, and the day after."""
    changes = [
        next_day(next_date(now, month, day) - DAY, lambda each: each.isoweekday() == 7).replace(hour=hour)
        for month, day, hour in CHANGES[zone]
    ]
    return [change + hours * HOUR for hours in (-12, 0.5, -0.5, 12, -23.5) for change in changes]


def past(now: datetime) -> list[datetime]:
    """When a test that has since expired may have been written."""
    days = (1, 3, 10, 45, 190, *(365 * years for years in range(1, YEARS_BACK)))
    return [next_day(now, bool) - (n + 1) * DAY for n in days]
