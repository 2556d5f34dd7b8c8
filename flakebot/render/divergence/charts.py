"""What a plot shows: both runs' curves, and below each the gap between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from flakebot.diverge.results import Curve, RunComparison
from flakebot.render.text import clip, one_line

MAX_COLUMNS = 3
_BLUE, _ORANGE, _RED, _GREY = "#3573d9", "#e08a1e", "#d0422f", "#7a8494"


@dataclass(frozen=True, slots=True)
class ChartLine:
    label: str
    xs: Sequence[int]
    ys: Sequence[float]
    """The line breaks at one that is not finite."""
    colour: str
    style: Literal["solid", "dashed", "dotted"] = "solid"

    @property
    def marked(self) -> bool:
        return len(self.xs) < 40


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    lines: Sequence[ChartLine]
    x_label: str = ""
    of_gaps: bool = False

    @property
    def linear_below(self) -> float | None:
        """Gaps get a logarithmic scale, but with a place for the steps that agree. None if it is linear."""
        positive = [y for line in self.lines for y in line.ys if self.of_gaps and 0 < y < math.inf]
        return 10.0 ** math.floor(math.log10(max(min(positive), 1e-300))) if positive else None


def chart_columns(comparison: RunComparison) -> list[list[Chart]]:
    """The charts of one column share their steps."""
    steps = [each.step for each in comparison.growth]
    gaps = [each.largest.gap.max_abs or 0.0 for each in comparison.growth]
    if curves := sorted(comparison.curves, key=lambda curve: curve.a == curve.b)[:MAX_COLUMNS]:
        largest = ChartLine("largest of any traced value", steps, gaps, _GREY)
        return [_column(curve, comparison, largest) for curve in curves]
    return [[Chart("Largest difference in each step", [ChartLine("", steps, gaps, _RED)], "step", True)]]


def _column(curve: Curve, comparison: RunComparison, largest: ChartLine) -> list[Chart]:
    # Steps that start over in every epoch would draw over each other.
    in_order = list(curve.steps) == sorted(curve.steps)
    steps = curve.steps if in_order else range(len(curve.steps))
    a, b = ([math.nan if value is None else value for value in side] for side in (curve.a, curve.b))
    name, first, second = (clip(one_line(each), 60) for each in (curve.name, *comparison.sides))
    runs = [ChartLine(first, steps, a, _BLUE), ChartLine(second, steps, b, _ORANGE, "dashed")]
    gaps = [ChartLine("this value", steps, [abs(x - y) for x, y in zip(a, b, strict=True)], _RED)]
    if comparison.worst and comparison.worst.place.phase:
        # In a trace, the loss may still agree long after something else has parted.
        gaps.append(largest)
    atol, rtol = comparison.tolerance.atol, comparison.tolerance.rtol
    if atol or rtol:
        bounds = [atol + rtol * max(abs(x), abs(y)) for x, y in zip(a, b, strict=True)]
        gaps.append(ChartLine("tolerance", steps, bounds, _GREY, "dotted"))
    return [Chart(name, runs), Chart("Absolute gap", gaps, "step" if in_order else "reading", True)]
