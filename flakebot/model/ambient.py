"""Interventions in what a test finds around it: the time, zone, locale, and order of files and rows."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from flakebot.model.condition import Condition, Intervention
from flakebot.model.moments import NEAR, next_day
from flakebot.model.result import Cause
from flakebot.model.script import Script
from flakebot.model.trial import Isolation
from flakebot.probe.ambient import clock, listings, rows

IMPORTED_BEFORE = timedelta(minutes=10)
"""How long before a held moment the tests are imported."""


class Ambient(Intervention):
    cause: ClassVar[Cause]


Variation = tuple[Ambient, ...]


@dataclass(frozen=True)
class Hooked(Intervention):
    """One that needs the probe's hooks in place before anything is imported."""

    at_import: bool = field(default=False, kw_only=True)
    """Whether it must act on the imports too. Forks then need a process of their own to come from."""


def prelude(condition: Condition) -> dict[str, Any] | None:
    """The instruments that act from a process's start, with their options. None if it needs no hooks."""
    hooked = [each for each in condition.interventions if isinstance(each, Hooked)]
    fresh = condition.isolation is Isolation.PROCESS
    return {each.instrument: each.options for each in hooked if fresh or each.at_import} if hooked else None


@dataclass(frozen=True)
class Glance(Intervention):
    """Record which of these things the test itself uses. It costs a fork, and misses the imports."""

    instrument = "ambient"


@dataclass(frozen=True)
class WatchAmbient(Glance, Hooked):
    """The same from the start of the process."""


@dataclass(frozen=True)
class Moment(Ambient):
    cause = Cause.CLOCK
    at: datetime

    @property
    def when(self) -> str:
        at = self.at.astimezone(UTC).replace(tzinfo=None)
        detail = "milliseconds" if at.microsecond else "seconds" if at.second else "minutes"
        return f"{at.isoformat(' ', detail)} UTC"

    @property
    def words(self) -> str:
        return f"with the clock at {self.when}"


@dataclass(frozen=True)
class Clock(Moment, Hooked):
    instrument = "clock"
    held: int | None = None
    """If set, the clock gets there as the test begins, and stands still for this many reads."""

    @property
    def words(self) -> str:
        if self.held is None:
            return super().words
        until = f"for {self.held} read{'s' * (self.held > 1)}" if self.held else "as the test begins"
        return f"{super().words} {until}"

    @property
    def start(self) -> datetime:
        return self.at if self.held is None else self.at - IMPORTED_BEFORE

    @property
    def options(self) -> dict[str, Any]:
        return {"start": self.start.isoformat(" "), "at": self.at.isoformat(" "), "held": self.held}

    def write(self, script: Script) -> None:
        start, at = (json.dumps(self.options[name]) for name in ("start", "at"))
        _define(script, clock.put, clock.move_clock)
        script.first += ["set_clock = move_clock()", f"set_clock({start})"]
        if self.held is not None:
            script.each_test.append(f"set_clock({at}, held={self.held})")


@dataclass(frozen=True)
class PreloadedClock(Moment):
    """For any program that asks the C library for the time."""

    instrument = "faketime"
    library: str
    """Where libfaketime is."""

    @property
    def env(self) -> Mapping[str, str]:
        return {
            "LD_PRELOAD": self.library,
            "FAKETIME": f"@{self.at.timestamp():.0f}",
            "FAKETIME_FMT": "%s",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }


@dataclass(frozen=True)
class Zone(Ambient):
    cause = Cause.TIMEZONE
    name: str

    @property
    def words(self) -> str:
        return f"with `TZ={self.name}`"

    @property
    def env(self) -> Mapping[str, str]:
        return {"TZ": self.name}


@dataclass(frozen=True)
class Locale(Ambient):
    cause = Cause.LOCALE
    name: str

    @property
    def words(self) -> str:
        return f"with `LC_ALL={self.name}`"

    @property
    def env(self) -> Mapping[str, str]:
        # In the C locale Python would turn to UTF-8 by itself, as it does not in Latin-1 or on Windows.
        return {"LC_ALL": self.name, "PYTHONUTF8": "0"}


@dataclass(frozen=True)
class FileOrder(Ambient, Hooked):
    cause = Cause.FILE_ORDER
    instrument = "listings"
    order: str = "reversed"
    """`sorted`, `reversed`, or any other text as the seed of a shuffle."""
    only: str = ""
    """The one place whose listings are changed."""

    @property
    def words(self) -> str:
        how = {"sorted": "by name", "reversed": "in reverse"}.get(self.order, "in a shuffled order")
        return f"with folders listed {how}"

    @property
    def options(self) -> dict[str, str]:
        return {"order": self.order, "only": self.only}

    def write(self, script: Script) -> None:
        _define(script, listings.order_listings)
        script.first.append(f"order_listings(lambda: {json.dumps(self.order)})")


@dataclass(frozen=True)
class RowOrder(Ambient, Hooked):
    cause = Cause.ROW_ORDER
    instrument = "rows"
    drivers: tuple[str, ...] = (rows.SQLITE,)
    """Those that a repro has to reach. A trial reaches all."""

    @property
    def words(self) -> str:
        return "with the rows of unordered queries reversed"

    def write(self, script: Script) -> None:
        if rows.SQLITE in self.drivers:
            _define(script, rows.reverse_in_sqlite)
            script.first.append("reverse_in_sqlite()")
        for driver in (each for each in self.drivers if each in rows.POSTGRESQL):
            _define(script, clock.put, rows.reverse_in_postgresql)
            script.first += [f'reverse_in_postgresql("{driver}", "{m}")' for m in rows.POSTGRESQL[driver]]


HOOKS = tuple(kind.instrument for kind in (Glance, Clock, FileOrder, RowOrder))
"""These instruments all record the same: where the test uses what."""


def variation_of(condition: Condition) -> Variation:
    return tuple(each for each in condition.interventions if isinstance(each, Ambient))


def is_hooked(variation: Variation) -> bool:
    return any(isinstance(each, Hooked) for each in variation)


def is_instant(variation: Variation) -> bool:
    """Whether it holds the clock, for a failure that needs one very moment."""
    return any(isinstance(each, Clock) and each.held is not None for each in variation)


def near(variation: Variation, time: float) -> bool:
    """Whether its clock, if it sets one, is about at this time."""
    gaps = (abs(each.at.timestamp() - time) for each in variation if isinstance(each, Moment))
    return all(timedelta(seconds=gap) <= 2 * NEAR for gap in gaps)


def for_a_suite(now: datetime) -> list[Variation]:
    """What is worth trying on a whole suite, the likeliest first. Each changes several things at once.

    Leave out the interventions that a runner cannot apply. To learn which of them a failure needs, try each
    alone; a triage does that, and also tells a true dependence on the clock from one on moving it.
    """

    def clock_at(hour: int, wanted: Callable[[datetime], bool]) -> Clock:
        return Clock(next_day(now, wanted).replace(hour=hour, minute=30), at_import=True)

    return [
        (
            clock_at(12, lambda day: (day.month, day.day) == (3, 31)),
            Zone("America/Los_Angeles"),
            Locale("C"),
            FileOrder("reversed", at_import=True),
            RowOrder(at_import=True),
        ),
        (
            clock_at(0, lambda day: (day.month, day.day) == (1, 1)),
            Zone("Asia/Kathmandu"),
            FileOrder("sorted", at_import=True),
        ),
        (clock_at(23, lambda day: (day.month, day.day) == (2, 29)), FileOrder("1", at_import=True)),
        (clock_at(23, lambda day: (day.month, day.day) == (12, 31)),),
        (clock_at(6, lambda day: day.isoweekday() == 7 and day.month == 7), Zone("Pacific/Kiritimati")),
    ]


def _define(script: Script, *functions: Callable[..., Any]) -> None:
    sources = ("from __future__ import annotations", *map(inspect.getsource, functions))
    for source in (each.replace("\n\n", "\n").rstrip() for each in sources):
        if source not in script.first:
            script.first.append(source)
