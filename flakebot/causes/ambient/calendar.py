"""For a test that follows the clock: at which moments it fails, how often they come, and the next."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby

from flakebot.causes.ambient.bench import Bench, Pair
from flakebot.causes.ambient.variations import INSTANT
from flakebot.model.ambient import Moment, Variation, is_instant
from flakebot.model.failure import Signature
from flakebot.model.moments import DAY, HOUR

SECONDS = 4.0
"""For all of this, since the verdict and the cause are known by now."""
DAYS, MOST_DAYS_NAMED = 366, 8
# From the turn of a year to moments at which less and less turns.
TURNS = {
    "second": timedelta(seconds=1845),
    "minute": HOUR / 2,
    "hour": 5 * HOUR,
    "day": 14 * DAY,
    "month": 31 * DAY,
}


def dates(bench: Bench, pair: Pair, signature: Signature) -> list[str]:
    failing, passing = _moment(pair.failing), _moment(pair.passing)
    if not failing or not passing:
        return []
    calendar = _Calendar(bench, pair.failing, failing, signature)
    if is_instant(pair.failing):
        return list(calendar.turn())
    return list(calendar.expiry(passing.at)) or [*calendar.hours(), *calendar.days()]


def _moment(variation: Variation) -> Moment | None:
    return next((each for each in variation if isinstance(each, Moment)), None)


class _Calendar:
    def __init__(self, bench: Bench, variation: Variation, moment: Moment, signature: Signature) -> None:
        self._bench, self._variation, self._moment, self._signature = bench, variation, moment, signature
        self._at, self._now = moment.at, bench.variations.now
        self._time = bench.budget.part(min(SECONDS, bench.budget.left / 5))

    def turn(self) -> Iterator[str]:
        turn = self._at + INSTANT
        if turn.microsecond:
            return
        for unit, step in TURNS.items():
            if self._fails(self._at + step):
                yield f"It fails when it runs just as {'an' if unit == 'hour' else 'a'} {unit} ends."
                return

    def expiry(self, passes: datetime) -> Iterator[str]:
        """For a test that fails from some day on."""
        fails = self._at
        if passes > fails or not all(self._fails(fails + days * DAY) for days in (3, 45, 190, 800)):
            return
        while fails - passes > DAY and self._time.left:
            middle = passes + max((fails - passes).days // 2, 1) * DAY
            passes, fails = (passes, middle) if self._fails(middle) else (middle, fails)
        yield f"It passes on {passes:%Y-%m-%d}, and fails on {fails:%Y-%m-%d} and each later day tried."

    def hours(self) -> Iterator[str]:
        """Only if the hour matters."""
        day = [self._at.replace(hour=hour) for hour in range(24)]
        if all(self._each(day[hour] for hour in (0, 23, 12)).values()):
            return
        tried = self._each(day)
        if len(tried) == len(day):
            spells = ([f"{at:%H:%M}" for at in run] for failed, run in groupby(day, tried.get) if failed)
            hours = ", ".join(" to ".join(dict.fromkeys([spell[0], spell[-1]])) for spell in spells)
            yield f"On {self._at:%Y-%m-%d} it fails in {sum(tried.values())} of the 24 hours: {hours} UTC."

    def days(self) -> Iterator[str]:
        today = self._at.replace(self._now.year, self._now.month, self._now.day)
        coming = [today + n * DAY for n in range(today <= self._now, DAYS)]
        tried = self._each(coming)
        failing = [f"{at:%a %Y-%m-%d}" for at, failed in tried.items() if failed]
        if failing:
            more = ", and later" * (len(failing) > MOST_DAYS_NAMED)
            yield f"It will next fail on {failing[0]}."
            yield (
                f"At {self._at:%H:%M} UTC it fails on {len(failing)} of the next {len(tried)} days: "
                f"{', '.join(failing[:MOST_DAYS_NAMED])}{more}."
            )
        elif self._at > self._now:
            alike = next((at for at in coming if at.day == self._at.day), self._at)
            soonest = alike if alike < self._at and self._fails(alike) else self._at
            passes = f" It passes at that hour on the next {len(tried)} days." * (len(tried) > 1)
            yield f"It will fail on {soonest:%a %Y-%m-%d}, if not before.{passes}"

    def _each(self, times: Iterable[datetime]) -> dict[datetime, bool]:
        """As many as there is time for."""
        tried = {}
        for at in times:
            if not self._time.left:
                break
            tried[at] = self._fails(at)
        return tried

    def _fails(self, at: datetime) -> bool:
        moved = replace(self._moment, at=at)
        variation = tuple(moved if each is self._moment else each for each in self._variation)
        return self._bench.fails(variation, self._signature)
