"""Records one number for each float or array that the project's code holds, line by line.

The number is a weighted sum, so it moves a little when the last bits move, and a lot when values
change or swap places.
"""

from __future__ import annotations

import collections
import math
import sys
import time
from types import FrameType
from typing import Any

from .floats import read
from .patching import Instrument

MOST_LINES = 4000
MOST_VALUES = 600
LARGEST_ARRAY = 200_000
HITS_OF_A_LINE = 12


class ValueRecording(Instrument):
    def start(self) -> None:
        self._values: dict[str, tuple[float, float]] = {}
        self._latest: dict[tuple[Any, str], float] = {}
        self._hits: collections.Counter[str] = collections.Counter()
        self._lines = 0
        sys.settrace(self._enter)

    def finish(self) -> Any:
        sys.settrace(None)
        return self._values

    def _enter(self, frame: FrameType, event: str, arg: Any) -> Any:
        if not self.project.owns(frame.f_code.co_filename):
            return None
        ran = [""]

        def step(frame: FrameType, event: str, arg: Any) -> Any:
            if self._lines >= MOST_LINES or len(self._values) >= MOST_VALUES:
                return None
            if (ran[0] and self._hits[ran[0]] < HITS_OF_A_LINE) or event == "return":
                self.context.safely(self._look, frame, ran[0], arg if event == "return" else None)
            ran[0] = self.project.site(frame)
            return step

        return step

    def _look(self, frame: FrameType, site: str, returned: Any) -> None:
        self._lines += 1
        self._hits[site] += 1
        names = {**frame.f_locals, "return value": returned}
        names.update({f"self.{k}": v for k, v in getattr(names.get("self"), "__dict__", {}).items()})
        for name, value in names.items():
            digest = None if name[0] == "@" else _digest(value)
            if digest and self._latest.get((frame.f_code, name)) != digest[0]:
                self._latest[frame.f_code, name] = digest[0]
                self._values[f"{name}|{site}|{self._hits[site]}"] = digest


def _digest(value: Any) -> tuple[float, float] | None:
    if isinstance(value, float) and any(abs(value - c()) < 600 for c in (time.time, time.monotonic)):
        return None  # A reading of a clock differs in its last digits too.
    if not isinstance(value, (float, list, tuple)) and not hasattr(type(value), "dtype"):
        return None
    try:
        if (
            len(value) * 100 if isinstance(value, (list, tuple)) else math.prod(getattr(value, "shape", ()))
        ) > LARGEST_ARRAY:
            return None
        values, epsilon = read(value)
    except (TypeError, ValueError):
        return None
    flat = values if isinstance(values, list) else abs(values.ravel()).astype(float)
    if isinstance(flat, list):
        total = math.fsum(abs(v) * (1 + i / len(flat)) for i, v in enumerate(flat))
    else:
        total = float((flat * sys.modules["numpy"].linspace(1, 2, len(flat))).sum())
    return (total, epsilon) if epsilon and math.isfinite(total) else None
