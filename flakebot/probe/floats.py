"""Reading floats out of whatever a test computes: scalars, containers, arrays and tensors."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

FLOAT32, FLOAT64 = 2.0**-23, 2.0**-52
LONGEST_LIST = 100_000


class FloatValues(NamedTuple):
    values: Any
    """A NumPy array if the project has NumPy loaded, else a flat list."""
    epsilon: float
    """The spacing of the values' type at 1. Zero for integers."""


def read(value: Any) -> FloatValues:
    """Raises if `value` is anything but numbers."""
    numpy = sys.modules.get("numpy")
    if is_tensor(value):
        torch = sys.modules["torch"]
        floating = value.is_floating_point() or value.is_complex()
        plain = value.detach().cpu()
        plain = plain.double() if value.is_floating_point() else plain
        values = plain.numpy() if numpy else plain.flatten().tolist()
        return FloatValues(values, float(torch.finfo(value.dtype).eps) if floating else 0.0)
    if isinstance(value, (list, tuple, Mapping)):
        if len(value) > LONGEST_LIST:
            raise ValueError("too long to watch")
        items = [value[key] for key in sorted(value)] if isinstance(value, Mapping) else value
        parts = [read(item) for item in items]
        epsilon = min((part.epsilon for part in parts if part.epsilon), default=0.0)
        if numpy:
            return FloatValues(numpy.array([part.values for part in parts]), epsilon)
        return FloatValues([number for part in parts for number in part.values], epsilon)
    if type(value) in (int, float, complex):
        return FloatValues(numpy.asarray(value) if numpy else [value], _epsilon_of(value))
    if numpy and hasattr(type(value), "__array__"):
        array = numpy.asarray(value)
        if array.dtype.kind in "iufc":
            return FloatValues(
                array, float(numpy.finfo(array.dtype).eps) if array.dtype.kind in "fc" else 0.0
            )
    raise TypeError("not numbers")


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _epsilon_of(value: complex) -> float:
    """A Python float that came out of a float32 computation still has that type's spacing."""
    if isinstance(value, int):
        return 0.0
    if isinstance(value, float) and abs(value) < 3e38:
        packed = struct.pack("<f", value)
        if struct.unpack("<f", packed)[0] == value and packed[:2] != b"\0\0" and not value.is_integer():
            return FLOAT32
    return FLOAT64


class NumericGap:
    """Two sets of numbers, element by element."""

    def __init__(self, actual: Any, expected: Any) -> None:
        (self._actual, first), (self._expected, second) = read(actual), read(expected)
        self.epsilon = max(first, second)

    def worst(self, measure: Callable[[Any, Any], Any]) -> float:
        """The largest `measure(|actual - expected|, |expected|)`, leaving out pairs that are equal."""
        actual, expected = self._actual, self._expected
        if isinstance(actual, list):
            expected = expected * len(actual) if len(expected) == 1 else expected
            pairs = zip(actual, expected)
            return float(max((measure(abs(a - b), abs(b)) for a, b in pairs if a != b), default=0.0))
        numpy = sys.modules["numpy"]
        wide = numpy.result_type(actual, expected, float)
        actual, expected = numpy.broadcast_arrays(actual.astype(wide), expected.astype(wide))
        with numpy.errstate(all="ignore"):
            differ = (actual != expected) & ~(numpy.isnan(actual) & numpy.isnan(expected))
            errors = measure(abs(actual[differ] - expected[differ]), abs(expected[differ]))
            return float(numpy.max(errors, initial=0.0))

    def scale(self) -> float:
        """The size of the expected values. Against exact zeros, errors are taken relative to 1."""
        return self.largest() or 1.0

    def largest(self) -> float:
        values = self._expected
        return float(
            max(map(abs, values), default=0) if isinstance(values, list) else abs(values).max(initial=0)
        )
