"""Records both sides of every inequality that a test asserts, whether it holds or not."""

from __future__ import annotations

import ast
import functools
import unittest
from typing import Any

from .comparisons import on_comparison
from .examples import property_of
from .floats import read
from .imports import when_imported
from .patching import Instrument
from .project import checked_text, first_line, statement_at

METHODS = {"assertLess": "<", "assertLessEqual": "<=", "assertGreater": ">", "assertGreaterEqual": ">="}
LONGEST_TEXT = 400


class Thresholds(Instrument):
    """Keeps, for each comparison, the time that it came nearest to failing.

    One trial cannot tell which side is the bound, so both are kept.
    """

    def install(self) -> None:
        self._worst: dict[str, dict[str, Any]] = {}
        on_comparison(functools.partial(self.context.safely, self._record))
        for name, symbol in METHODS.items():
            self.context.observe(unittest.TestCase, name, functools.partial(self._method, symbol))
        when_imported("numpy.testing", self._watch_numpy)

    def start(self) -> None:
        self._worst = {}

    def finish(self) -> Any:
        # What Hypothesis finds is a counterexample, and no noise.
        return None if property_of(self.context.item) else self._worst

    def _watch_numpy(self, testing: Any) -> None:
        self.context.observe(testing, "assert_array_less", lambda x, y, *_, **__: self._record("<", x, y))

    def _method(self, symbol: str, _: Any, a: Any, b: Any, msg: Any = None) -> None:
        self._record(symbol, a, b)

    def _record(self, symbol: str, left: Any, right: Any) -> None:
        frame = self.project.direct_caller()
        name = frame.f_code.co_filename
        if symbol == "==" or not _asserts(name, frame.f_lineno):
            return
        sides = (read(left), read(right)) if "<" in symbol else (read(right), read(left))
        lower, upper = (s.values if isinstance(s.values, list) else s.values.ravel() for s in sides)
        if min(len(lower), len(upper)) != 1:
            return
        small = float(max(lower) if isinstance(lower, list) else lower.max())
        large = float(min(upper) if isinstance(upper, list) else upper.min())
        site = f"{self.project.relative(name)}:{first_line(name, frame.f_lineno)[0]}"
        key = f"{site}@{frame.f_lasti}"
        known = self._worst.get(key)
        if known is None or small - large > known["small"] - known["large"]:
            self._worst[key] = {
                "site": site,
                "small": small,
                "large": large,
                "strict": "=" not in symbol,
                "text": checked_text(name, frame.f_lineno)[:LONGEST_TEXT],
            }


@functools.cache
def _asserts(filename: str, line: int) -> bool:
    """A comparison that only chooses a branch is no check."""
    statement = statement_at(filename, line)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return "assert" in ast.unparse(statement.value.func)
    return isinstance(statement, ast.Assert)
