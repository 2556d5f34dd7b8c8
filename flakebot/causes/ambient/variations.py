"""Which variations to try, the cheap and likely ones first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from flakebot.causes.ambient.signs import Signs
from flakebot.model import moments
from flakebot.model.ambient import (
    Ambient,
    Clock,
    FileOrder,
    Locale,
    Moment,
    PreloadedClock,
    RowOrder,
    Variation,
    Zone,
)
from flakebot.model.moments import DAY, HOUR
from flakebot.model.result import Cause

# West and east; then the two ends, one of which is always in another day; a name and summer time at
# no offset; and daylight saving in the south, by half an hour.
ZONES = (
    "America/New_York", "Asia/Kathmandu", "Pacific/Kiritimati", "Pacific/Pago_Pago", "UTC", "Europe/London",
    "Australia/Lord_Howe",
)  # fmt: skip
# A test that passes in only one zone does so in its author's.
HOMES = (
    "UTC", "Europe/Berlin", "America/New_York", "America/Los_Angeles", "Asia/Shanghai", "America/Chicago",
    "Asia/Tokyo", "Asia/Kolkata", "Europe/London", "Europe/Moscow", "America/Sao_Paulo", "Australia/Sydney",
    "America/Denver", "Europe/Helsinki",
)  # fmt: skip
# A decimal comma and other names of months; a dotless i; another collation; other scripts.
LANGUAGES = ("de_DE", "tr_TR", "en_US", "fr_FR", "ru_RU", "ja_JP", "zh_CN")
MOST_LOCALES = 6
ORDERS = ("reversed", "sorted", "1", "2", "3")
MOST_HELD = 6
INSTANT = timedelta(milliseconds=1)
TO_MID_HOUR = timedelta(seconds=1845.05) + INSTANT
"""From an instant before an hour turns to early in a second at which nothing is about to."""


@dataclass(frozen=True, slots=True)
class Variations:
    signs: Signs
    now: datetime
    locales: Sequence[str] = ()
    """Those that are installed."""
    library: str = ""
    """libfaketime, where that is what moves the clock."""

    def likely_to_fail(self, ci_time: float | None = None) -> list[Variation]:
        """For a test that passes. Where nothing was watched, this is all that can be applied."""
        signs, now = self.signs, self.now
        reads_the_clock = Cause.CLOCK in signs.places
        first = [*self.orders(), *self.at(*moments.likeliest(now))]
        dates = self.at(*moments.others(now))
        zones: list[Variation] = [(Zone(name),) for name in ZONES]
        changes: list[Variation] = [
            (*moment, Zone(zone))
            for zone in moments.CHANGES
            for moment in self.at(*moments.around_changes(now, zone))
        ]
        # Where each date costs a process, a fork tries it first on the test alone.
        screens = dates if signs.reads or not reads_the_clock else []
        # Another zone is also another hour or date. So it waits, unless it is used apart from the clock.
        apart = signs.places.get(Cause.TIMEZONE, {}).keys() - signs.places.get(Cause.CLOCK, {}).keys()
        wanted = [
            *map(signs.faithful, [*self._as_in_ci(ci_time), *first]),
            *(zones[:2] if apart else []),
            *screens,
            *zones[:4],
            *self._locales(),
            # Many a test fails across midnight, and is red far more often for one of the reasons above.
            *map(signs.faithful, self.turns()),
            *zones,
            *map(signs.faithful, [*dates, *changes]),
        ]
        return [each for each in dict.fromkeys(wanted) if signs.suggest(each) or not signs.watched]

    def unlikely_to_fail(self) -> list[Variation]:
        """C code and other programs use the zone and the locale unseen."""
        wanted: list[Variation] = [*((Zone(name),) for name in ZONES[:2]), *self._locales()[:2]]
        return [each for each in wanted if self.signs.watched and not self.signs.suggest(each)]

    def likely_to_pass(self, thorough: bool = True) -> list[Variation]:
        """For a test that always fails."""
        signs, now = self.signs, self.now
        dates = [*moments.past(now)[:5], *moments.likeliest(now), *moments.past(now)[5:]]
        homes: list[Variation] = [(Zone(name),) for name in HOMES[: None if thorough else 3]]
        wanted = [*self.orders(), *self.at(*dates[: None if thorough else 6]), *homes]
        if thorough:
            wanted += [*self._locales(), *self.at(*moments.others(now) if signs.watched else ())]
        seen = [signs.faithful(each) for each in wanted if signs.suggest(each) or not signs.watched]
        unseen: list[Variation] = [*homes[:2], (Locale("C.UTF-8"),)] if thorough else []
        return list(dict.fromkeys([*seen, *unseen]))

    def likely_to_import(self) -> list[Variation]:
        """For a file that does not import, and so has shown nothing of what it calls."""
        dates = [(Clock(time, at_import=True),) for time in moments.past(self.now)[1:8:2]]
        return [*dates, *((Zone(name),) for name in HOMES[:3]), (Locale("C.UTF-8"),)]

    def orders(self) -> list[Variation]:
        # From the start, since a connection may be older than the test.
        found: list[Variation] = [
            (RowOrder(self.signs.drivers, at_import=True),),
            *((FileOrder(each),) for each in ORDERS),
        ]
        return list(filter(self.signs.suggest, found))

    def at(self, *times: datetime) -> list[Variation]:
        if self.signs.watched:
            return [(Clock(time),) for time in times]
        return [(PreloadedClock(time, self.library),) for time in times if self.library]

    def turns(self) -> list[Variation]:
        """At the turn of a year everything turns, from the second up."""
        if Cause.CLOCK not in self.signs.places:
            return []
        midnight = moments.next_date(self.now, 1, 1).replace(hour=0)
        both = dict.fromkeys([midnight, midnight - timedelta(seconds=self.signs.zone_offset)])
        # With no microseconds, a time is printed in another way.
        whole = Clock(midnight + 12 * HOUR, self.signs.reads)
        return [*(each for turn in both for each in self._across(turn)), (whole,)]

    def seconds(self) -> list[Variation]:
        """For what follows the second, as a seed from the time does."""
        noon = moments.next_day(self.now, bool)
        times = (noon + timedelta(seconds=67 * n + 0.05) for n in range(12))
        return [(Clock(time, held=0),) for time in times if self.signs.reads]

    def controls(self, varied: Ambient) -> Iterator[Ambient | None]:
        """What may pass in its place. None stands for things as they are."""
        if isinstance(varied, Clock) and varied.held is not None:
            yield from (
                replace(varied, at=varied.at + TO_MID_HOUR + n * timedelta(seconds=1)) for n in range(3)
            )
        elif isinstance(varied, Moment):
            yield from (replace(varied, at=time) for time in self._other_times(varied.at))
        elif isinstance(varied, FileOrder):
            yield from (replace(varied, order=order) for order in ORDERS[:2] if order != varied.order)
            yield None
        else:
            yield None

    def _other_times(self, at: datetime) -> Iterator[datetime]:
        """Further from now, so that a test which minds any move of its clock fails there too."""
        away = 1 if at > self.now else -1
        for days, hours in ((3, 0), (1, 6), (10, 12), (45, 18), (190, 0)):
            yield at + away * (days * DAY + hours * HOUR)
        if not self.signs.other_clocks:  # It may expire, or hold only in a few days or hours.
            yield from (self.now - away * days * DAY for days in (1, 7))

    def _across(self, turn: datetime) -> list[Variation]:
        reads = self.signs.reads
        held = [*range(1, min(reads, MOST_HELD)), max(reads - 1, 1), reads]
        held += [0] * (Cause.CLOCK in self.signs.early)
        return [(Clock(turn - INSTANT, count),) for count in dict.fromkeys(held)]

    def _as_in_ci(self, seconds: float | None) -> list[Variation]:
        """CI's time is not exact, so the hour may have turned during the test."""
        if not seconds:
            return []
        time = datetime.fromtimestamp(int(seconds), UTC)
        hour = (time + HOUR / 2).replace(minute=0, second=0)
        near = abs(hour - time) < moments.NEAR
        turns = self._across(hour if near else time.replace(second=0)) if self.signs.reads else []
        return [*self.at(time, *[hour + timedelta(minutes=1)] * near), *turns]

    def _locales(self) -> list[Variation]:
        def rank(name: str) -> int:
            return next((n for n, each in enumerate(LANGUAGES) if name.startswith(each)), len(LANGUAGES))

        others = sorted((name for name in self.locales if "_" in name), key=rank)[:MOST_LOCALES]
        return [(Locale(name),) for name in ("C", *others, "C.UTF-8")]
