"""Where the charts' points and ticks lie in an SVG picture. `plot.svg` draws them."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from flakebot.render.divergence.charts import Chart, ChartLine
from flakebot.render.html import templates

_HEIGHT = 170
_MOST_TICKS = 6

Point = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Axis:
    low: float
    high: float
    length: int
    linear_below: float | None = None

    def at(self, value: float) -> float:
        """Pixels from the axis's start."""
        low, high = self._scaled(self.low), self._scaled(self.high)
        return round(self.length * ((self._scaled(value) - low) / (high - low) if high > low else 0.5), 1)

    def ticks(self, *, whole: bool = False) -> list[tuple[float, str]]:
        if self.linear_below:
            powers = range(round(math.log10(self.linear_below)), math.floor(math.log10(self.high)) + 1)
            spread = powers[:: -(len(powers) // _MOST_TICKS + 1)]
            # Among many powers of ten, the least would be written over the zero.
            return [(0, "0"), *((at, f"{10.0**n:g}") for n in spread if (at := self.at(10.0**n)) > 12)]
        least = max(self.high / _MOST_TICKS - self.low / _MOST_TICKS, whole)
        if self.low == self.high or least < 1e-300:
            return [(self.at(self.low), f"{self.low:.12g}")]
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * each for each in (1, 2, 5, 10) if power * each >= least)
        values = (n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1))
        return [(self.at(value), f"{value:.12g}") for value in values]

    def _scaled(self, value: float) -> float:
        if not self.linear_below:
            return value / 2  # Two finite numbers may be farther apart than a float can say.
        if value <= self.linear_below:
            return value / self.linear_below
        return 1 + math.log10(value) - math.log10(self.linear_below)


def to_svg(columns: Sequence[Sequence[Chart]], *, in_page: bool = False) -> str:
    """In a page it takes the page's colours."""
    width = 720 if len(columns) == 1 else 360
    placed = [[(chart, _x_axis(column, width), _y_axis(chart)) for chart in column] for column in columns]
    picture = templates().get_template("plot.svg").render(columns=placed, strokes=_strokes, in_page=in_page)
    return re.sub("[\ufffe\uffff]", "\ufffd", picture)  # XML forbids these two.


def _x_axis(column: Sequence[Chart], width: int) -> Axis:
    xs = [x for chart in column for line in chart.lines for x in line.xs] or [0]
    return Axis(min(xs), max(xs), width)


def _y_axis(chart: Chart) -> Axis:
    ys = [y for line in chart.lines for y in line.ys if math.isfinite(y)] or [0]
    return Axis(0 if chart.of_gaps else min(ys), max(ys), _HEIGHT, chart.linear_below)


def _strokes(line: ChartLine, x: Axis, y: Axis) -> Iterator[list[Point]]:
    """The unbroken parts. Of the points that share a pixel's width, only the extremes can be seen."""
    for finite, part in groupby(zip(line.xs, line.ys, strict=True), lambda point: math.isfinite(point[1])):
        if finite:
            points = ((x.at(step), round(y.length - y.at(value), 1)) for step, value in part)
            pixels = (list(each) for _, each in groupby(points, lambda point: round(point[0])))
            yield [p for each in pixels for p in sorted({min(each, key=_down), max(each, key=_down)})]


def _down(point: Point) -> float:
    return point[1]
