"""The interventions that need an instrument, where more than one cause or runner uses them.

What an instrument recorded comes back in `Trial.seen`, under its name.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from flakebot.model.condition import Intervention


@dataclass(frozen=True)
class WatchChecks(Intervention):
    """Record each numerical check's error and bound."""

    instrument = "checks"


@dataclass(frozen=True)
class WatchDraws(Intervention):
    """Record who seeds and draws from the global generators."""

    instrument = "draws"


@dataclass(frozen=True)
class SlowClock(Intervention):
    """Give the test this many times as long. At 1 it only records where a clock is read."""

    instrument = "slow_clock"
    factor: int = 1

    @property
    def options(self) -> int:
        return self.factor


@dataclass(frozen=True)
class Traced(Intervention):
    instrument = "trace"
    settings: Mapping[str, Any]

    @property
    def options(self) -> Mapping[str, Any]:
        return self.settings


@dataclass(frozen=True)
class WholeSuite(Intervention):
    """Run many tests in one trial, and report on each in `Trial.parts`."""

    instrument = "suite"
    orders: Mapping[int, tuple[str, ...]]
    """For each trial's seed, its tests. Only a runner that is `serial` keeps to their order."""

    @property
    def options(self) -> Any:
        return self.orders


@dataclass(frozen=True)
class Resume(Intervention):
    """Run the earlier tests once, from this seed, for all the trials of a request."""

    instrument = "resume"
    seed: int

    @property
    def options(self) -> int:
        return self.seed


@dataclass(frozen=True)
class Pause(Intervention):
    """In Rust and Go: wait after each call of these functions or, with none, after each statement."""

    instrument = "pause"
    after: tuple[str, ...]
    seconds: float
    within: tuple[str, ...] = ()
    """The siblings that wait. With none, the test itself does."""

    @property
    def words(self) -> str:
        return "with the interleaving forced"


@dataclass(frozen=True)
class SeededMaps(Intervention):
    """In Rust and Go: walk maps in an order that follows the trial's hash seed."""

    instrument = "maps"


@dataclass(frozen=True)
class RaceDetector(Intervention):
    instrument = "race"
    on: bool = True

    @property
    def words(self) -> str:
        return "with `-race`" if self.on else "without `-race`"
