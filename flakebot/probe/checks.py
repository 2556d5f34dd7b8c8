"""Records error and bound at every numerical check, whether it passes or fails."""

from __future__ import annotations

import cmath
import functools
import math
import unittest
from typing import Any

from .comparisons import on_comparison
from .floats import FLOAT32, NumericGap, is_tensor, read
from .imports import when_imported
from .patching import Instrument
from .project import DISTANCE, checked_text, first_line

# What torch.testing.assert_close allows when the test names no bound, as (rtol, atol).
TORCH_DEFAULTS = {
    "torch.float16": (1e-3, 1e-5),
    "torch.bfloat16": (1.6e-2, 1e-5),
    "torch.float32": (1.3e-6, 1e-5),
}
TINY = 1e-300


class Checks(Instrument):
    """Keeps, for each statement, the call that came nearest to its bound. An exact check has a bound of 0."""

    def install(self) -> None:
        self._worst: dict[str, dict[str, Any]] = {}
        observe = self.context.observe
        observe(math, "isclose", self._isclose)
        observe(cmath, "isclose", self._isclose)
        when_imported("pytest", lambda pytest: observe(type(pytest.approx(0.0)), "__eq__", self._approx))
        observe(unittest.TestCase, "assertAlmostEqual", self._almost_equal)
        for name in ("assertLess", "assertLessEqual"):
            observe(unittest.TestCase, name, lambda _, a, b, msg=None: self._below(a, b))
        for name in ("assertEqual", "assertListEqual"):
            observe(unittest.TestCase, name, lambda _, a, b, msg=None: self._exact(a, b))
        on_comparison(self._compare)
        when_imported("numpy", self._watch_numpy)
        when_imported("numpy.testing", self._watch_numpy_testing)
        when_imported("torch", self._watch_torch)

    def start(self) -> None:
        self._worst = {}

    def finish(self) -> Any:
        return self._worst

    def _watch_numpy(self, numpy: Any) -> None:
        for name in ("allclose", "isclose"):
            self.context.observe(numpy, name, self._allclose)
        self.context.observe(numpy, "array_equal", self._exact)

    def _watch_numpy_testing(self, testing: Any) -> None:
        observe = self.context.observe
        observe(testing, "assert_allclose", self._assert_allclose)
        observe(testing, "assert_almost_equal", functools.partial(self._decimal, 7))
        observe(testing, "assert_array_almost_equal", functools.partial(self._decimal, 6))
        observe(testing, "assert_array_less", lambda x, y, *_, **__: self._below(x, y))
        for name in ("assert_equal", "assert_array_equal"):
            observe(testing, name, self._exact)

    def _watch_torch(self, torch: Any) -> None:
        for owner in (torch, torch.Tensor):
            for name in ("allclose", "isclose"):
                self.context.observe(owner, name, self._allclose)
            self.context.observe(owner, "equal", self._exact)
        self.context.observe(torch.testing, "assert_close", self._assert_close)

    def _allclose(
        self, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, *_: Any, **given: Any
    ) -> None:
        self._mixed(a, b, rtol, atol, wrote_rtol=rtol != 1e-5, wrote_atol=atol != 1e-8)

    def _assert_allclose(
        self, actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 0, *_: Any, **__: Any
    ) -> None:
        self._mixed(actual, desired, rtol, atol, wrote_rtol=rtol != 1e-7, wrote_atol=atol != 0)

    def _assert_close(
        self, actual: Any, expected: Any, *, rtol: Any = None, atol: Any = None, **_: Any
    ) -> None:
        if rtol is None:
            rtol, atol = TORCH_DEFAULTS.get(str(actual.dtype) if is_tensor(actual) else "", (1e-7, 1e-7))
        self._mixed(actual, expected, rtol, atol, wrote_rtol=True, wrote_atol=True)

    def _mixed(self, a: Any, b: Any, rtol: float, atol: float, wrote_rtol: bool, wrote_atol: bool) -> None:
        """`|a - b| <= atol + rtol * |b|`, solved for the term that the test wrote, or else the larger."""
        pair, rtol, atol = NumericGap(a, b), float(rtol), float(atol)
        wrote_rtol, wrote_atol = wrote_rtol and rtol > 0, wrote_atol and atol > 0
        relative = wrote_rtol if wrote_rtol != wrote_atol else rtol * pair.scale() > atol * 10
        # Against zero a relative bound allows nothing, so it is the default `atol` that decides.
        relative = relative and rtol * pair.largest() > atol
        if not rtol and not atol:
            self._record("", 0.0, pair.worst(lambda error, _: error), pair)
        elif rtol and (relative or not atol):
            self._record("rtol", rtol, pair.worst(lambda error, size: (error - atol) / (size + TINY)), pair)
        else:
            self._record("atol", atol, pair.worst(lambda error, size: error - rtol * size), pair)

    def _isclose(self, a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> None:
        self._either(a, b, max(abs(a), abs(b)), ("rel_tol", rel_tol), ("abs_tol", abs_tol))

    def _approx(self, approx: Any, actual: Any) -> None:
        rel = approx.rel if approx.rel is not None else 1e-6 if approx.abs is None else 0.0
        absolute = 1e-12 if approx.abs is None else approx.abs
        self._either(actual, approx.expected, abs(approx.expected), ("rel", rel), ("abs", absolute))

    def _either(
        self, a: Any, b: Any, size: float, rel: tuple[str, float], absolute: tuple[str, float]
    ) -> None:
        """A check that passes within the larger of a relative and an absolute bound."""
        pair = NumericGap(a, b)
        error = pair.worst(lambda error, _: error)
        if rel[1] * size > absolute[1]:
            self._record(*rel, error / float(size), pair)
        else:
            self._record(*absolute, error, pair)

    def _almost_equal(
        self, _: Any, first: Any, second: Any, places: Any = None, msg: Any = None, delta: Any = None
    ) -> None:
        pair = NumericGap(first, second)
        bound = (
            ("places", 0.5 * 10.0 ** -(7 if places is None else places))
            if delta is None
            else ("delta", delta)
        )
        self._record(bound[0], bound[1], pair.worst(lambda error, _: error), pair)

    def _decimal(
        self, default: int, actual: Any, desired: Any, decimal: Any = None, *_: Any, **__: Any
    ) -> None:
        pair = NumericGap(actual, desired)
        bound = 1.5 * 10.0 ** -(default if decimal is None else decimal)
        self._record("decimal", bound, pair.worst(lambda error, _: error), pair)

    def _exact(self, a: Any, b: Any, *_: Any, **__: Any) -> None:
        pair = NumericGap(a, b)
        if pair.epsilon:
            self._record("", 0.0, pair.worst(lambda error, _: error), pair)

    def _below(self, small: Any, large: Any) -> None:
        """A plain comparison is a tolerance if what it bounds is a distance."""
        frame = self.project.direct_caller()
        if DISTANCE.search(checked_text(frame.f_code.co_filename, frame.f_lineno)):
            values = read(large).values
            bound = float(min(values) if isinstance(values, list) else values.min())
            pair = NumericGap(small, 0)
            error = pair.worst(lambda error, _: error)
            # The difference of two close float32 values is a small multiple of a power of two.
            if 1e-10 < error < 1e-3 and (math.frexp(error)[0] * 4096).is_integer():
                pair.epsilon = max(pair.epsilon, FLOAT32)
            self._record("bound", bound, error, pair)

    def _compare(self, symbol: str, left: Any, right: Any) -> None:
        record = self._exact if symbol == "==" else self._below
        self.context.safely(record, *((right, left) if ">" in symbol else (left, right)))

    def _record(self, parameter: str, bound: float, error: float, pair: NumericGap) -> None:
        frame = self.project.caller() or self.project.direct_caller()
        name = frame.f_code.co_filename
        site = f"{self.project.relative(name)}:{first_line(name, frame.f_lineno)[0]}"
        bound, error = float(bound), math.inf if math.isnan(error) else max(error, 0.0)
        known = self._worst.get(site)
        if known is None or error / (bound or 1) > known["error"] / (known["bound"] or 1):
            self._worst[site] = {
                "parameter": parameter if bound else "",
                "bound": bound,
                "error": error,
                "difference": pair.worst(lambda error, _: error),
                "scale": pair.scale(),
                "epsilon": pair.epsilon,
            }
