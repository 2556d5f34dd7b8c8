"""The value that a failing check holds to a bound, and how to read it from more trials."""

import math
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flakebot.causes.errors import Reading, at, failing_check
from flakebot.causes.evidence import Evidence
from flakebot.causes.samples import Sample, readings
from flakebot.model.condition import Intervention
from flakebot.model.interventions import WatchChecks
from flakebot.model.result import CEILING, FLOOR, Cause
from flakebot.model.trial import Trial
from flakebot.probe.project import DISTANCE
from flakebot.stats.scales import DOWN, UP

SCORE = re.compile(
    r"(?<![a-z])(?:acc|auc|f1|r2|r_?squared|ppl|p|p_?val(?:ue)?s?|fun|cost|iou|dice|psnr|ssim|bleu)(?![a-z])"
    r"|accura|score|precision|recall|reward|perplexity|corr|similar|fitness|likelihood|elbo|coverage",
    re.IGNORECASE,
)
DURATION = re.compile(r"elapsed|duration|seconds|latency|took|\btime\b|perf_counter|monotonic", re.IGNORECASE)
LENGTH = re.compile(r"(?:^|[<>=] |(?:Less|Greater)\w*\()len\(", re.MULTILINE)
# Fewer events than this are an index or a size, and no statistic.
FEWEST_COUNTED = 10
# How much thinner than at their middle values must lie near the bound. For normal noise it is 2.3.
THINNING, ENOUGH_FOR_A_SHAPE = 1.4, 100


@dataclass(frozen=True)
class WatchThresholds(Intervention):
    """Record both sides of each inequality that the test asserts."""

    instrument = "thresholds"


@dataclass(frozen=True, slots=True)
class Measure:
    site: str
    parameter: str
    bound: float
    failing: list[float]
    """Its value in some trials that failed."""
    read: Callable[[Sample], list[float]]
    """Its value in each trial that ran under `watch`."""
    watch: Intervention | None = None
    """With none, only failures show their value, and a pass is read as lying on the bound."""
    rounding: bool = False
    is_noise: Callable[[Sequence[float]], bool] = lambda _: True

    @property
    def way(self) -> int:
        return DOWN if self.parameter == FLOOR else UP

    def beyond(self, value: float, bound: float | None = None) -> bool:
        return self.way * value > self.way * (self.bound if bound is None else bound)


def watched_measure(evidence: Evidence) -> Measure | None:
    check = evidence.once(failing_check)
    plain = not check or check.typical.parameter == CEILING
    if plain and (threshold := _threshold(evidence, bool(check and check.typical.rounding))):
        return threshold
    if not check or not check.typical.parameter or not math.isfinite(check.typical.error):
        return None
    typical = check.typical

    def read(sample: Sample) -> list[float]:
        return [_scaled(reading, typical) for reading in at(check.site, sample.failing + sample.passing)]

    failing = [_scaled(reading, typical) for reading in check.failing]
    return Measure(
        check.site, typical.parameter, typical.bound, failing, read, WatchChecks(), typical.rounding
    )


def _scaled(reading: Reading, like: Reading) -> float:
    """A bound may be computed from the data. The error is then kept in proportion to it."""
    return (
        reading.error * like.bound / reading.bound if reading.bound not in (0, like.bound) else reading.error
    )


def _threshold(evidence: Evidence, rounding: bool) -> Measure | None:
    """An inequality that fails with the test, and has one side that stays the same."""
    if not evidence.passed:
        return None
    condition = evidence.separately().plus(WatchThresholds())
    sample = evidence.run(condition, 1) if evidence.certain else evidence.sample(condition, failures=1)
    broken = [
        (key, seen)
        for checks in readings(sample.failing[:1], WatchThresholds)
        for key, seen in reversed(checks.items())
        if seen["small"] > seen["large"] or (seen["strict"] and seen["small"] == seen["large"])
    ]
    if broken and not sample.passing:
        certain, passed = evidence.certain, [evidence.passed.seeds]
        sample += evidence.run(condition, passed) if certain else evidence.sample(condition, 0, passes=1)
    for key, failed in broken:
        passes = [checks[key] for checks in readings(sample.passing, WatchThresholds) if key in checks]
        fixed = [side for side in ("small", "large") if all(seen[side] == failed[side] for seen in passes)]
        if len(fixed) == 1 and not DURATION.search(failed["text"]):
            measure = _of_threshold(evidence, key, failed, fixed[0], rounding)
            if not any(map(measure.beyond, measure.read(Sample(passing=sample.passing)))):
                return measure
    return None


def _of_threshold(
    evidence: Evidence, key: str, failed: Mapping[str, Any], fixed: str, rounding: bool
) -> Measure:
    parameter, varying, way = (FLOOR, "large", DOWN) if fixed == "small" else (CEILING, "small", UP)
    bound, text = float(failed[fixed]), str(failed["text"])

    def value(seen: Mapping[str, Any]) -> float:
        """One that fails a strict comparison by being equal is moved just past the bound."""
        touches = bool(seen["strict"] and seen[varying] == bound)
        return float(seen[varying]) + touches * way * 1e-12 * (abs(bound) or 1)

    def values(trials: Sequence[Trial]) -> list[float]:
        seen = (checks.get(key) for checks in readings(trials, WatchThresholds))
        return [value(each) for each in seen if each and each[fixed] == bound]

    def read(sample: Sample) -> list[float]:
        """Without the trials that fail on the statement's other bound."""
        return [each for each in values(sample.failing) if way * each > way * bound] + values(sample.passing)

    def is_noise(values: Sequence[float]) -> bool:
        return is_statistic(
            values, bound, way, text, evidence.found(Cause.UNSEEDED_RNG, Cause.REDUCTION_ORDER)
        )

    site = str(failed["site"])
    return Measure(site, parameter, bound, [value(failed)], read, WatchThresholds(), rounding, is_noise)


def is_statistic(values: Sequence[float], bound: float, way: int, text: str, source_known: bool) -> bool:
    """Whether an inequality allows for noise, as `accuracy > 0.86` does, and `age >= 18` does not."""
    if way == UP and DISTANCE.search(text):
        return True
    if all(abs(value - round(value)) < 1e-6 for value in values):
        # A count of independent events varies by no more than its mean. A length is a limit to keep to.
        mean = statistics.fmean(values)
        if LENGTH.search(text) or mean < FEWEST_COUNTED or statistics.pvariance(values) > 1.5 * mean:
            return False
    if SCORE.search(text):
        return True
    if not source_known or not bound:
        return False
    if len(values) < ENOUGH_FOR_A_SHAPE:
        return True
    cuts = statistics.quantiles([way * value for value in values], n=100)
    return (cuts[96] - cuts[79]) / 17 > THINNING * (cuts[69] - cuts[29]) / 40
