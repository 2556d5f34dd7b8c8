"""Forecasting how often an error exceeds a bound that it has seldom or never reached."""

import bisect
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from flakebot.model.result import Bin

FEWEST_IN_TAIL = 30
FEWEST_DISTINCT = 15
# Above this shape the tail has no variance, and a fit says little about what lies beyond the sample.
HEAVIEST_SHAPE = 0.5
BINS = 12


@dataclass(frozen=True, slots=True)
class Tail:
    """A generalised Pareto fit to the largest errors, or with a `caveat` the bare sample."""

    errors: Sequence[float]
    """Sorted."""
    threshold: float = 0.0
    scale: float = 0.0
    shape: float = 0.0
    caveat: str = ""

    def rate_above(self, bound: float) -> float:
        n = len(self.errors)
        seen = (n - bisect.bisect_right(self.errors, bound)) / n
        if not self.scale:
            return seen or min(3 / n, 1.0)  # The rule of three: a 95% upper bound.
        if seen * n >= 10:
            return seen
        excess = (bound - self.threshold) / self.scale
        beyond = (1 + self.shape * excess) ** (-1 / self.shape) if self.shape else math.exp(-excess)
        return float(self._share * beyond)

    def bound_for(self, rate: float) -> float:
        """Never below the worst error seen. With no fit, twice that error."""
        if not self.scale:
            return 2 * self.errors[-1]
        ratio = self._share / rate
        excess = (ratio**self.shape - 1) / self.shape if self.shape else math.log(ratio)
        return float(max(self.threshold + self.scale * excess, 1.05 * self.errors[-1]))

    def quantile(self, share: float) -> float:
        return self.errors[min(int(share * len(self.errors)), len(self.errors) - 1)]

    @property
    def _share(self) -> float:
        return 1 - bisect.bisect_right(self.errors, self.threshold) / len(self.errors)


def fit_tail(sample: Sequence[float]) -> Tail:
    """By probability-weighted moments. The shape is kept at 0 or more, which errs toward a wider bound."""
    errors = sorted(sample)
    count = max(len(errors) // 10, FEWEST_IN_TAIL)
    if len(errors) < 3 * FEWEST_IN_TAIL:
        return Tail(errors, caveat=f"{len(errors)} trials are too few to fit a tail")
    threshold = errors[-count - 1]
    excesses = [error - threshold for error in errors[-count:] if error > threshold]
    if len({f"{excess:.2e}" for excess in excesses}) < FEWEST_DISTINCT:
        values = len({f"{error:.2e}" for error in errors})
        return Tail(
            errors, caveat=f"the error takes only {values} distinct values, so no curve fits its tail"
        )
    mean = math.fsum(excesses) / len(excesses)
    weighted = math.fsum(x * (1 - (i + 0.65) / len(excesses)) for i, x in enumerate(excesses)) / len(excesses)
    shape = min(2 - mean / (mean - 2 * weighted), 0.95) if mean > 2 * weighted else 0.0
    shape = shape if shape > 0.01 else 0.0
    heavy = (
        "the tail is so heavy that errors far beyond those seen are likely" if shape > HEAVIEST_SHAPE else ""
    )
    return Tail(errors, threshold, mean * (1 - shape), shape, heavy)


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
        edges = [bound * i / steps for i in range(math.ceil(worst * steps / bound - 1e-9) + 1)]
    counts = Counter(min(bisect.bisect_left(edges, error), len(edges) - 1) for error in positive)
    return (*bins, *(Bin(edges[i - 1], edges[i], counts[i]) for i in range(1, len(edges))))
