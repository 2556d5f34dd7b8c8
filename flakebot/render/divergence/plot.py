"""The charts as PNG or PDF. This is the one module that needs matplotlib."""

import io
import warnings
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from flakebot.render.divergence.charts import Chart


def to_image(columns: Sequence[Sequence[Chart]], kind: str) -> bytes:
    rows = len(columns[0])
    figure = Figure(figsize=(max(7.5, 4.8 * len(columns)), 0.5 + 2.5 * rows), layout="constrained")
    grid = figure.subplots(rows, len(columns), sharex="col", squeeze=False)
    for across, column in enumerate(columns):
        for down, chart in enumerate(column):
            _draw(grid[down][across], chart)
    image = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # About letters that the font lacks.
        figure.savefig(image, format=kind, dpi=130)
    return image.getvalue()


def _draw(axes: Axes, chart: Chart) -> None:
    for line in chart.lines:
        axes.plot(line.xs, line.ys, color=line.colour, linestyle=line.style, marker="." * line.marked)
    if len(chart.lines) > 1:
        axes.legend(axes.lines, [_as_text(line.label) for line in chart.lines], frameon=False)
    if chart.linear_below:
        axes.set_yscale("symlog", linthresh=chart.linear_below)
    axes.set_title(_as_text(chart.title), loc="left")
    axes.set_xlabel(chart.x_label)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _as_text(label: str) -> str:
    """Between dollar signs, it would be read as a formula."""
    return label.replace("$", r"\$")
