"""Both runs' curves, and below each the gap between them."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

from flakebot.diverge.results import Curve, RunComparison
from flakebot.render.text import clip, one_line

MAX_PANELS = 3
_BLUE, _ORANGE, _RED, _GREY = "#1f5cc4", "#e08a1e", "#b92f1f", "#5d6675"


def draw(comparison: RunComparison, kind: str) -> bytes:
    from matplotlib.figure import Figure

    curves = sorted(comparison.curves, key=lambda curve: curve.a == curve.b)[:MAX_PANELS]
    columns = max(1, len(curves))
    figure = Figure(figsize=(max(7.5, 4.8 * columns), 5.5 if curves else 3), layout="constrained")
    axes = figure.subplots(2 if curves else 1, columns, sharex="col", squeeze=False)
    for column, curve in enumerate(curves):
        _curve(axes[0][column], axes[1][column], curve, comparison)
    if not curves:
        steps = [step.step for step in comparison.growth]
        _gaps(axes[0][0], steps, [step.largest.gap.max_abs or 0.0 for step in comparison.growth])
        axes[0][0].set_title("Largest difference in each step", loc="left")
    for each in axes.flat:
        each.spines[["top", "right"]].set_visible(False)
        each.grid(alpha=0.25)
    image = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # About letters that the font lacks.
        figure.savefig(image, format=kind, dpi=130)
    return image.getvalue()


def _curve(top: Any, bottom: Any, curve: Curve, comparison: RunComparison) -> None:
    # Steps that start over in every epoch would draw over each other.
    in_order = list(curve.steps) == sorted(curve.steps)
    steps = curve.steps if in_order else range(len(curve.steps))
    a, b = ([math.nan if value is None else value for value in side] for side in (curve.a, curve.b))
    marker = "." if len(steps) < 40 else ""
    lines = top.plot(steps, a, color=_BLUE, marker=marker) + top.plot(
        steps, b, "--", color=_ORANGE, marker=marker
    )
    top.legend(lines, [_label(side) for side in comparison.sides], frameon=False)
    top.set_title(_label(curve.name), loc="left")
    _gaps(bottom, steps, [abs(x - y) for x, y in zip(a, b, strict=True)])
    if comparison.worst and comparison.worst.place.phase:
        # In a trace, the loss may still agree long after something else has parted.
        largest = [step.largest.gap.max_abs or 0.0 for step in comparison.growth]
        _gaps(bottom, [step.step for step in comparison.growth], largest, _GREY)
        bottom.lines[0].set_label("this value")
        bottom.lines[1].set_label("largest of any traced value")
    if not in_order:
        bottom.set_xlabel("reading")
    atol, rtol = comparison.tolerance.atol, comparison.tolerance.rtol
    if atol or rtol:
        bounds = [atol + rtol * max(abs(x), abs(y)) for x, y in zip(a, b, strict=True)]
        bottom.plot(steps, bounds, ":", color=_GREY, label="tolerance")
    if len(bottom.lines) > 1:
        bottom.legend(frameon=False)


def _gaps(axes: Any, steps: Sequence[int], gaps: Sequence[float], colour: str = _RED) -> None:
    axes.plot(steps, gaps, color=colour, marker="." if len(steps) < 200 else "")
    if positive := [gap for gap in gaps if 0 < gap < math.inf]:
        # Logarithmic, but with a place for the steps that agree.
        axes.set_yscale("symlog", linthresh=10.0 ** math.floor(math.log10(max(min(positive), 1e-300))))
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set(xlabel="step", ylabel="absolute gap")


def _label(untrusted: str) -> str:
    """Between dollar signs, text would be read as a formula."""
    return clip(one_line(untrusted), 60).replace("$", r"\$")
