"""Forecasting how often an error exceeds a bound that it has seldom or never reached."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from flakebot.model.result import Bin
from flakebot.model.trial import Tally
from flakebot.model.words import plural
from flakebot.stats.intervals import upper_bound

FEWEST_IN_TAIL = 30
FEWEST_DISTINCT = 15
FEWEST_STEPS = 4
# A rate is estimated from this many errors past a bound, or from a curve that was fitted to this many trials.
ENOUGH_SEEN, ENOUGH_TRIALS = 10, 1000
# Above this shape the tail has no variance, and a fit says little about what lies beyond the sample.
HEAVIEST_SHAPE = 0.5
# The curve is fitted to logarithms if the worst tenth of the tail is this many times its start.
WIDE = 5
BINS = 12


@dataclass(frozen=True, slots=True)
class Tail:
    """A generalised Pareto fit to the largest errors or, with no `scale`, the bare sample."""

    errors: Sequence[float]
    """Sorted."""
    threshold: float = 0.0
    share: float = 0.0
    """Of the errors, those above the threshold."""
    scale: float = 0.0
    shape: float = 0.0
    logarithmic: bool = False
    """Whether an excess is the logarithm of a ratio to the threshold, and not a difference from it."""
    caveat: str = ""

    def estimates(self, bound: float) -> bool:
        """Whether `rate_above` is an estimate. Otherwise it is a 95% upper limit."""
        return self._above(bound).failures >= ENOUGH_SEEN or self._extends_to(bound)

    def rate_above(self, bound: float) -> float:
        if (seen := self._above(bound)).failures >= ENOUGH_SEEN:
            return seen.rate
        if not self._extends_to(bound):
            return upper_bound(seen)
        excess = _excess(bound, self.threshold, self.logarithmic) / self.scale
        beyond = (1 + self.shape * excess) ** (-1 / self.shape) if self.shape else math.exp(-excess)
        return float(self.share * beyond)

    def bound_for(self, rate: float) -> float:
        """Never below the worst error seen. With no fit, twice that error, or more if they lie far apart."""
        worst = self.errors[-1]
        if not self.scale:
            spread = worst / (self.quantile(0.5) or worst or 1)
            return worst * (math.sqrt(spread) if spread > WIDE**2 else 2)
        ratio = max(self.share / rate, 1)
        excess = self.scale * ((ratio**self.shape - 1) / self.shape if self.shape else math.log(ratio))
        fitted = self.threshold * math.exp(min(excess, 200)) if self.logarithmic else self.threshold + excess
        return float(max(fitted, (3 if self.logarithmic else 1.05) * worst))

    def quantile(self, share: float) -> float:
        return self.errors[min(int(share * len(self.errors)), len(self.errors) - 1)]

    def _above(self, bound: float) -> Tally:
        return Tally(len(self.errors) - bisect.bisect_right(self.errors, bound), len(self.errors))

    def _extends_to(self, bound: float) -> bool:
        return not self.caveat and len(self.errors) >= ENOUGH_TRIALS and bound >= self.threshold


def fit_tail(sample: Sequence[float], counted: bool = False) -> Tail:
    """`counted` says that steps between errors come from counting, as in an accuracy."""
    errors = sorted(sample)
    count = max(len(errors) // 10, FEWEST_IN_TAIL)
    if len(errors) < 3 * FEWEST_IN_TAIL:
        return Tail(errors, caveat=f"a tail cannot be fitted to {plural(len(errors), 'trial')}")
    smooth = _smoothed(errors) if counted else errors
    threshold = smooth[-count - 1]
    largest = [error for error in smooth[-count:] if error > threshold]
    if len({f"{error - threshold:.2e}" for error in largest}) < FEWEST_DISTINCT:
        values = len({f"{error:.2e}" for error in errors})
        return Tail(
            errors, caveat=f"the error takes only {values} distinct values, so no curve fits its tail"
        )
    return _fit(errors, threshold, largest)


def fit_beyond(sample: Sequence[float], bound: float) -> Tail:
    """For errors that are known only where they are past the bound."""
    errors = sorted(sample)
    largest = [error for error in errors if error > bound]
    if len(largest) < ENOUGH_SEEN:
        return Tail(errors, caveat=f"a tail cannot be fitted to {plural(len(largest), 'failure')}")
    return _fit(errors, bound, largest)


def _fit(errors: Sequence[float], threshold: float, largest: Sequence[float]) -> Tail:
    """By probability-weighted moments. The shape errs toward a wider bound."""
    count, share = len(largest), len(largest) / len(errors)
    wide = largest[-count // 10] > WIDE * threshold > 0
    excesses = [_excess(error, threshold, wide) for error in largest]
    mean = math.fsum(excesses) / count
    weighted = math.fsum(x * (1 - (i + 0.65) / count) for i, x in enumerate(excesses)) / count
    shape = min(2 - mean / (mean - 2 * weighted), 0.95) if mean > 2 * weighted else 0.0
    chance = 1.2 / math.sqrt(count)  # About the shape's standard error.
    if wide:
        # Logarithms thin out faster than an exponential. To deny it would cost orders of magnitude.
        shape = min(shape + 1.6 * chance, 0.0)
        caveat = "the tail is heavy: errors spread over orders of magnitude, so the suggested bound is rough"
        return Tail(errors, threshold, share, mean * (1 - shape), shape, True, caveat)
    shape = shape if shape > chance else 0.0
    heavy = "the tail is so heavy that errors far beyond those seen are likely" * (shape > HEAVIEST_SHAPE)
    return Tail(errors, threshold, share, mean * (1 - shape), shape, False, heavy)


def _excess(error: float, threshold: float, logarithmic: bool) -> float:
    return math.log(error / threshold) if logarithmic else error - threshold


def _smoothed(errors: Sequence[float]) -> Sequence[float]:
    """Equal errors are spread evenly up to the next step."""
    counts = Counter(float(f"{error:.6g}") for error in errors if error)
    if not FEWEST_STEPS <= len(counts) <= counts.total() / 2:
        return errors
    step = min(high - low for low, high in itertools.pairwise(counts))
    spread = [error + step * i / count for error, count in counts.items() for i in range(count)]
    return [0.0] * (len(errors) - len(spread)) + spread


def round_up(value: float) -> float:
    """To two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / unit - 1e-9) * unit:.1e}")


def histogram(errors: Sequence[float], bound: float) -> tuple[Bin, ...]:
    """One edge falls on the bound. Errors that span orders of magnitude get bins of a constant ratio."""
    positive = sorted(error for error in errors if error > 0)
    bins = [Bin(0.0, 0.0, len(errors) - len(positive))] if len(positive) < len(errors) else []
    if not positive:
        return tuple(bins)
    worst = max(positive[-1], bound)
    if worst > 30 * positive[len(positive) // 2] or worst > 4 * bound:
        ratio = max(2.0, math.ceil((worst / min(positive[len(positive) // 20], bound)) ** (1 / BINS)))
        top = math.ceil(math.log(worst / bound, ratio) - 1e-9)
        first = min(max(top - BINS, math.floor(math.log(positive[0] / bound, ratio))), 0)
        edges = [0.0, *(bound * ratio**power for power in range(first, top + 1))]
    else:
        steps = max(1, round(BINS * bound / worst))
        edges = [bound * (i / steps) for i in range(math.ceil(worst * steps / bound - 1e-9) + 1)]
    counts = Counter(min(bisect.bisect_left(edges, error), len(edges) - 1) for error in positive)
    return (*bins, *(Bin(edges[i - 1], edges[i], counts[i]) for i in range(1, len(edges))))
