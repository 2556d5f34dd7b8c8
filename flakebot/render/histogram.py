"""A check's errors against its bound, as rows that any view can draw."""

import math
from dataclasses import dataclass

from flakebot.model.result import FLOOR, Bin, ErrorProfile
from flakebot.render.text import bound, number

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
    floor = errors.parameter == FLOOR
    past = [e for e in errors.histogram if (e.low < errors.bound if floor else e.high > errors.bound)]
    return [
        Bar(
            label=_label(each, errors),
            count=each.count,
            length=math.sqrt(each.count / most),
            fails=each in past,
            bound_above=each in past[:1],
        )
        for each in errors.histogram
    ]


def _label(span: Bin, errors: ErrorProfile) -> str:
    if errors.parameter == FLOOR:
        return f"down to {bound(span.low)}"
    # A value that scatters around a level of its own needs more digits than an error does.
    narrow = span.high - span.low < abs(span.high) / 20
    return f"up to {(bound if narrow else number)(span.high)}" if span.low or span.high else "exactly 0"


def drawing(errors: ErrorProfile) -> list[tuple[str, bool]]:
    """The histogram in characters. Each line comes with whether it lies past the bound."""
    rows = bars(errors)
    labels = max(len(label) for label in ("error", *(bar.label for bar in rows)))
    digits = max(len(count) for count in ("trials", *(f"{bar.count:,}" for bar in rows)))
    line = f"── the bound, {bound(errors.bound)} ".ljust(labels + digits + 4 + _BLOCKS, "─")
    heading = "value" if errors.parameter == FLOOR else "error"
    lines = [(f"{heading:<{labels}}  {'trials':>{digits}}  (square-root scale)", False)]
    for bar in rows:
        if bar.bound_above:
            lines.append((line, True))
        blocks = "█" * math.ceil(bar.length * _BLOCKS)
        lines.append((f"{bar.label:<{labels}}  {bar.count:>{digits},}  {blocks}".rstrip(), bar.fails))
    return lines if any(bar.fails for bar in rows) else [*lines, (line, True)]
