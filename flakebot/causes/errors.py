"""The experiment behind `tolerance`, `tie` and `reduction-order`: how far off is the check that fails?"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from flakebot.causes.evidence import Evidence
from flakebot.causes.samples import Sample, readings
from flakebot.model.interventions import WatchChecks
from flakebot.model.trial import Trial


@dataclass(frozen=True, slots=True)
class Reading:
    parameter: str
    """Empty for a check of exact equality."""
    bound: float
    error: float
    difference: float
    """The largest absolute difference. `error` is the same in the bound's units."""
    scale: float
    """The size of the expected values."""
    epsilon: float

    @property
    def exceeds(self) -> bool:
        return self.error > self.bound or (self.error == self.bound > 0 and self.parameter != "atol")

    @property
    def ulps(self) -> float:
        return self.difference / self.scale / self.epsilon if self.epsilon else math.inf

    @property
    def rounding(self) -> bool:
        return is_rounding(self.difference / self.scale, self.epsilon)


def is_rounding(relative: float, epsilon: float) -> bool:
    """Whether the values agree in the first half of their digits."""
    return relative <= math.sqrt(epsilon)


def at(site: str, trials: Sequence[Trial]) -> list[Reading]:
    return [Reading(**checks[site]) for checks in readings(trials, WatchChecks) if site in checks]


@dataclass(frozen=True, slots=True)
class FailingCheck:
    site: str
    failing: list[Reading]
    passing: list[Reading]
    sample: Sample

    @property
    def typical(self) -> Reading:
        """The median failure."""
        middle = statistics.median_low(reading.error for reading in self.failing)
        return next(reading for reading in self.failing if reading.error == middle)


def failing_check(evidence: Evidence) -> FailingCheck | None:
    """The numerical check that is past its bound exactly when the test fails."""
    if not evidence.trials.can(WatchChecks) or not evidence.passed:
        return None
    condition = evidence.separately().plus(WatchChecks())
    sample = evidence.run(condition, 1) if evidence.certain else evidence.sample(condition, failures=2)
    failure = evidence.witness.failure
    own = f"{failure.file}:{failure.line}" if failure else ""
    sites = [site for checks in readings(sample.failing, WatchChecks) for site in reversed(checks)]
    for site in sorted(dict.fromkeys(sites), key=lambda site: site != own):
        if all(reading.exceeds for reading in at(site, sample.failing)):
            if evidence.certain:
                sample += evidence.run(condition, [evidence.passed.seeds])
            else:
                sample += evidence.sample(condition, failures=10, passes=4, seconds=2)
            failing, passing = at(site, sample.failing), at(site, sample.passing)
            if site == own or (passing and not any(reading.exceeds for reading in passing)):
                return FailingCheck(site, failing, passing, sample)
    return None
