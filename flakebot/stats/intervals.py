"""Exact intervals for a failure rate."""

import functools
import math
from collections.abc import Callable

from flakebot.model.trial import Tally


def interval(tally: Tally, confidence: float = 0.95) -> tuple[float, float]:
    """The Clopper-Pearson interval, which covers the true rate at least as often as it claims."""
    tail = (1 - confidence) / 2
    return 1 - upper_bound(Tally(tally.passes, tally.runs), 1 - tail), upper_bound(tally, 1 - tail)


@functools.lru_cache(maxsize=4096)
def upper_bound(tally: Tally, confidence: float = 0.95) -> float:
    """The highest rate under which so few failures are still plausible."""
    if tally.passes == 0:
        return 1.0
    return solve(lambda rate: _at_most(tally, rate) > 1 - confidence, tally.rate, 1.0)


def lower_bound(tally: Tally, confidence: float = 0.95) -> float:
    return 1 - upper_bound(Tally(tally.passes, tally.runs), confidence)


def runs_to_see(rate: float, certainty: float) -> int:
    """How many runs show at least one failure with this certainty."""
    return 1 if rate >= 1 else math.ceil(math.log1p(-certainty) / math.log1p(-rate))


def percent(rate: float) -> str:
    """Two digits, and more near the ends: only never is 0% and only always is 100%."""
    if 0.995 <= rate < 1:
        return f"{min(rate, 0.999):.1%}"
    if 0 < rate < 1e-6:
        return "under 0.0001%"
    return f"{float(f'{rate * 100:.2g}'):g}%"


def solve(holds: Callable[[float], bool], low: float, high: float) -> float:
    """The point at which `holds`, true at `low`, stops being true."""
    for _ in range(48):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return high


def log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _at_most(tally: Tally, rate: float) -> float:
    """The binomial distribution function, for a rate above the observed one: its terms then shrink."""
    k, n = tally.failures, tally.runs
    if rate >= 1:
        return 0.0
    term = total = math.exp(log_choose(n, k) + k * math.log(rate) + (n - k) * math.log1p(-rate))
    while k and term > total * 1e-12:
        term *= k * (1 - rate) / ((n - k + 1) * rate)
        total += term
        k -= 1
    return total
