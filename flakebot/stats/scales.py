"""From what a check compares to an error: a size that is never negative, and is worse when larger."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from flakebot.model.result import Bin
from flakebot.stats.tails import BINS, histogram, round_up

UP, DOWN = 1, -1
"""The way in which a value has to move to fail: past a ceiling, or through a floor."""


class Scale:
    """For a distance, which is its own error."""

    def error(self, value: float) -> float:
        return value

    def value(self, error: float) -> float:
        return error

    def rounded(self, error: float) -> float:
        """A bound that a person would write, and that allows at least this error."""
        return round_up(error)

    def hides(self, bound: float, noise: float) -> float:
        """A shift this large fails the check even when this much noise works against it."""
        return self.error(bound) + noise

    def histogram(self, values: Sequence[float], bound: float) -> tuple[Bin, ...]:
        """From the best values to the worst. One edge falls on the bound."""
        return histogram(values, bound)


@dataclass(frozen=True)
class Offset(Scale):
    """For a value that scatters around a level of its own, as an accuracy does."""

    typical: float
    way: int

    def error(self, value: float) -> float:
        return max(self.way * (value - self.typical), 0.0)

    def value(self, error: float) -> float:
        return self.typical + self.way * error

    def rounded(self, error: float) -> float:
        unit = 10.0 ** (math.floor(math.log10(max(error, abs(self.typical) * 1e-8))) - 1)
        return _tidy(self.way * math.ceil(self.way * self.value(error) / unit) * unit)

    def histogram(self, values: Sequence[float], bound: float) -> tuple[Bin, ...]:
        width = max(*values, bound) - min(*values, bound)
        step = self.way * round_up(max(width / BINS, abs(bound) * 1e-10) or 1.0)
        counts = Counter(math.ceil((value - bound) / step) for value in values)
        edges = {i: _tidy(bound + i * step) if i else bound for i in range(min(counts) - 1, max(counts) + 1)}
        spans = {i: (edges[i - 1], edges[i]) for i in list(edges)[1:]}
        return tuple(Bin(min(span), max(span), counts[i]) for i, span in spans.items())


@dataclass(frozen=True)
class Reciprocal(Offset):
    """For a positive value that fails by coming near zero, as a p-value does."""

    def error(self, value: float) -> float:
        return 1 / max(value, 1e-300)

    def value(self, error: float) -> float:
        return 1 / error

    def rounded(self, error: float) -> float:
        unit = 10.0 ** math.floor(math.log10(1 / error))
        return _tidy(math.floor(1 / error / unit) * unit)

    def hides(self, bound: float, noise: float) -> float:
        return self.typical - bound


def scale_for(values: Sequence[float], bound: float, way: int) -> Scale:
    typical, positive = statistics.median(values), min(values) >= 0 and bound > 0
    if way == UP and positive and typical < 0.6 * bound:
        return Scale()
    if way == DOWN and min(values) > 0 and 0 < bound < typical / 4:
        return Reciprocal(typical, way)
    # A test that fails in most runs has its median past the bound.
    return Offset(way * min(way * typical, way * bound), way)


def _tidy(value: float) -> float:
    return float(f"{value:.12g}")
