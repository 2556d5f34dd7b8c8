"""Checks that have not failed yet, and whose values say that they will."""

import contextlib
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from flakebot.causes.errors import Reading
from flakebot.causes.measures import DURATION, WatchThresholds, is_statistic
from flakebot.model.interventions import WatchChecks
from flakebot.model.result import CEILING, FLOOR
from flakebot.model.scan import Margin
from flakebot.model.trial import Outcome, Trial
from flakebot.stats.scales import DOWN, UP

WATCHERS = (WatchChecks(), WatchThresholds())
# A check is near its bound if its worst value left no more than so many standard deviations.
NEAR = 2.0


class Check(NamedTuple):
    test: str
    site: str
    parameter: str
    """Empty for a plain inequality, of which either side may be the bound."""
    text: str = ""


class Margins:
    def __init__(self) -> None:
        self._sides: defaultdict[Check, list[tuple[float, float]]] = defaultdict(list)
        """For each run, what had to be the smaller and the larger."""

    def add(self, test: str, trial: Trial) -> None:
        # Instruments run beside the project's code, so their records can be anything.
        with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
            for check, small, large in _read(test, trial) if trial.outcome is Outcome.PASSED else ():
                if 0 <= large - small < math.inf:
                    self._sides[check].append((small, large))

    def varying(self) -> set[str]:
        return {check.test for check, sides in self._sides.items() if len(set(sides)) > 1}

    def near(self) -> list[Margin]:
        """The nearest first."""
        found = []
        for check, sides in self._sides.items():
            room = [large - small for small, large in sides]
            spread = statistics.pstdev(room) if len(set(room)) > 1 else 0.0
            if spread and min(room) <= NEAR * spread and (margin := _margin(check, sides)):
                found.append((min(room) / spread, margin))
        return [margin for _, margin in sorted(found, key=lambda each: each[0])]


def _read(test: str, trial: Trial) -> Iterator[tuple[Check, float, float]]:
    for site, said in (trial.seen.get(WatchChecks.instrument) or {}).items():
        if (reading := Reading(**said)).parameter not in ("", CEILING):
            yield Check(test, site, str(reading.parameter)), float(reading.error), float(reading.bound)
    for said in (trial.seen.get(WatchThresholds.instrument) or {}).values():
        if not DURATION.search(said["text"]):
            yield Check(test, str(said["site"]), "", said["text"]), float(said["small"]), float(said["large"])


def _margin(check: Check, sides: list[tuple[float, float]]) -> Margin | None:
    """None for an inequality that is a rule to keep to, and makes no allowance for noise."""
    small, large = min(sides, key=lambda pair: pair[1] - pair[0])
    smalls, larges = zip(*sides, strict=True)
    if check.parameter:
        return Margin(check.test, check.site, check.parameter, small, large, len(sides))
    if len(set(larges)) == 1 and is_statistic(smalls, large, UP, check.text, source_known=False):
        return Margin(check.test, check.site, CEILING, small, large, len(sides))
    if len(set(smalls)) == 1 and is_statistic(larges, small, DOWN, check.text, source_known=False):
        return Margin(check.test, check.site, FLOOR, large, small, len(sides))
    return None
