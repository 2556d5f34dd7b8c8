"""A check's errors against its bound, as rows that any view can draw."""

import math
from dataclasses import dataclass

from flakebot.model.result import ErrorProfile
from flakebot.render.text import number

_BLOCKS = 28


@dataclass(frozen=True, slots=True)
class Bar:
    label: str
    count: int
    length: float
    """From 0 to 1. It grows with the root of the count, so that the rare failures stay visible."""
    fails: bool
    """Whether the bin reaches past the bound."""
    bound_above: bool
    """Whether the bound is drawn just before this bar."""


def bars(errors: ErrorProfile) -> list[Bar]:
    most = max((each.count for each in errors.histogram), default=0) or 1
    first_past = next((each for each in errors.histogram if each.high > errors.bound), None)
    return [
        Bar(
            label=f"up to {number(each.high)}" if each.high else "exactly 0",
            count=each.count,
            length=math.sqrt(each.count / most),
            fails=each.high > errors.bound,
            bound_above=each is first_past,
        )
        for each in errors.histogram
    ]


def drawing(errors: ErrorProfile) -> list[tuple[str, bool]]:
    """The histogram in characters. Each line comes with whether it lies past the bound."""
    rows = bars(errors)
    labels = max(len(label) for label in ("error", *(bar.label for bar in rows)))
    digits = max(len(count) for count in ("trials", *(f"{bar.count:,}" for bar in rows)))
    bound = f"── the bound, {number(errors.bound)} ".ljust(labels + digits + 4 + _BLOCKS, "─")
    lines = [(f"{'error':<{labels}}  {'trials':>{digits}}", False)]
    for bar in rows:
        if bar.bound_above:
            lines.append((bound, True))
        blocks = "█" * math.ceil(bar.length * _BLOCKS)
        lines.append((f"{bar.label:<{labels}}  {bar.count:>{digits},}  {blocks}".rstrip(), bar.fails))
    return lines if any(bar.fails for bar in rows) else [*lines, (bound, True)]
