"""The two numbers in a failed comparison, for runners in which flakebot cannot watch the check itself."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal

from flakebot.causes.errors import is_rounding
from flakebot.causes.evidence import Evidence

SINGLE, DOUBLE = 2.0**-23, 2.0**-52
NUMBER = r"(?<![\w.:])-?\d{1,40}(?:\.\d{1,60})?(?:[eE][-+]?\d{1,3})?(?!\w|\.\d)"
SIDES = re.compile(r"^\s*(?:left|expected)\s*[:=](.*)\n\s*(?:right|actual)\s*[:=](.*)", re.MULTILINE)
BETWEEN = r"vs\.?|versus|!=|and|but got|got|want(?:ed)?|expected|but was|then"
JOINED = re.compile(rf"({NUMBER})[,;)]?\s+(?:{BETWEEN})[:=]?\s*({NUMBER})")


@dataclass(frozen=True, slots=True)
class Numbers:
    left: str
    right: str
    size: float
    rounding: bool

    def __str__(self) -> str:
        verdict = "which rounding can explain" if self.rounding else "which is too large for rounding"
        return f"{self.left} and {self.right} differ by {self.size:.3g}, {verdict}"


def read_numbers(message: str) -> Numbers | None:
    """The widest one, where the sides are lists. Two whole numbers are counts, and give none."""
    if revisions := SIDES.search(message):
        left, right = (re.findall(NUMBER, side) for side in revisions.groups())
        pairs = list(zip(left, right, strict=True)) if len(left) == len(right) else []
    elif not (pairs := JOINED.findall(message)[:1]):
        floats = [number for number in re.findall(NUMBER, message) if _is_float(number)]
        pairs = [(floats[0], floats[1])] if len(floats) == 2 else []
    gaps = [_gap(a, b) for a, b in pairs if _is_float(a + b) and 0 < abs(float(a) - float(b)) < math.inf]
    return max(gaps, key=lambda gap: (not gap.rounding, gap.size), default=None)


def failing_numbers(evidence: Evidence) -> Numbers | None:
    return read_numbers(evidence.witness.failure.message) if evidence.witness.failure else None


def _is_float(text: str) -> bool:
    return bool(re.search("[.eE]", text))


def _gap(left: str, right: str) -> Numbers:
    a, b = float(left), float(right)
    digits = max(len(Decimal(number).as_tuple().digits) for number in (left, right))
    # Nine digits tell any two single-precision numbers apart, so more mean double precision.
    epsilon = SINGLE if digits <= 9 else DOUBLE
    # What is left of a sum that cancels says nothing of the size of its terms.
    scale = max(abs(a), abs(b)) if a and b else max(abs(a), abs(b), 1.0)
    return Numbers(left, right, abs(a - b), is_rounding(abs(a - b) / scale, epsilon))
