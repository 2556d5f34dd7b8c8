"""Measures how far apart two recorded arrays are."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakebot.diverge.results import EXACT, ArrayGap, Tolerance
from flakebot.diverge.traces import Output, Stream
from flakebot.model.errors import UserError
from flakebot.probe.tracing.writer import BLOCKS

Numbers = NDArray[Any]

_STORED_AS = {"bfloat16": "uint16", "bool": "uint8"} | {
    f"{kind}{bits}": f"{kind}{bits}"
    for kind in ("float", "int", "uint")
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("float", 8)
}
# The bits of the significand after the point, and the exponent of the smallest normal number.
_FLOATS = {"bfloat16": (7, -126), "float16": (10, -14), "float32": (23, -126), "float64": (52, -1022)}
_CHUNK = 2**20


@dataclass(frozen=True, slots=True)
class StoredArray:
    """An array as a trace holds it: whole, or as every `stride`-th element and sums over runs of elements."""

    numbers: Numbers
    stride: int | None = None
    sums: Numbers | None = None

    def sketched(self, stride: int) -> tuple[Numbers, Numbers]:
        if self.sums is not None:
            return self.numbers, self.sums
        even = len(self.numbers) - len(self.numbers) % BLOCKS
        heads = self.numbers[:even].reshape(BLOCKS, -1).sum(axis=1, dtype=np.float64)
        return self.numbers[::stride], np.append(heads, self.numbers[even:].sum(dtype=np.float64))


def load(stream: Stream, output: Output) -> StoredArray:
    if output.dtype not in _STORED_AS:
        raise UserError(f"{stream.path} holds numbers of the unknown type {output.dtype!r}")
    order: Any = "<" if stream.header.byteorder == "little" else ">"
    stored = np.dtype(_STORED_AS[output.dtype]).newbyteorder(order)
    count = -(-output.size // (output.stride or 1))
    data = stream.read(output.offset, count * stored.itemsize + (8 * (BLOCKS + 1) if output.stride else 0))
    numbers: Numbers = np.frombuffer(data, stored, count)
    if output.dtype == "bfloat16":
        numbers = (numbers.astype(np.uint32) << 16).view(np.float32)
    if not output.stride:
        return StoredArray(numbers)
    return StoredArray(
        numbers, output.stride, np.frombuffer(data, order + "f8", offset=count * stored.itemsize)
    )


def between(a: StoredArray, b: StoredArray, dtypes: tuple[str, str], tolerance: Tolerance) -> ArrayGap | None:
    """For arrays of one shape whose bytes differ. None if they agree within the tolerance."""
    dtype = min(dtypes, key=lambda name: _FLOATS.get(name, (math.inf,))[0])
    with np.errstate(all="ignore"):
        stride = a.stride or b.stride
        if not stride:
            gap, beyond = measure(a.numbers, b.numbers, dtype, tolerance)
            return gap if beyond else None
        (sample_a, sums_a), (sample_b, sums_b) = a.sketched(stride), b.sketched(stride)
        if len(sample_a) != len(sample_b):
            raise UserError("the two traces sample the same array differently, so one of them is damaged")
        gap, beyond = measure(sample_a, sample_b, dtype, tolerance)
        if beyond:
            return ArrayGap(gap.max_abs, gap.max_rel, gap.ulps, False, gap.detail + " in a sample")
        if (np.isfinite(sums_a) != np.isfinite(sums_b)).any():
            return ArrayGap(exact=False, detail="only one side holds NaN or infinity")
        if gap.max_abs:
            return None
        return _unsampled(sample_a, sums_a - sums_b, dtype, tolerance, retyped=dtypes[0] != dtypes[1])


def _unsampled(
    sample: Numbers, moved: Numbers, dtype: str, tolerance: Tolerance, retyped: bool
) -> ArrayGap | None:
    """So few elements differ that the sample met none. Then a sum moves by about what one element did."""
    size = _largest(np.abs(moved))
    scale = max(_largest(np.abs(sample.astype(np.float64))), size)
    if not size:
        if retyped or tolerance != EXACT:
            return None
        return ArrayGap(exact=False, detail="the bytes differ, but neither the sample nor the sums do")
    if size <= tolerance.atol + tolerance.rtol * scale:
        return None
    return ArrayGap(
        size, size / scale, max(1, ulps(scale, scale - size, dtype)), False, "a few elements differ"
    )


def _largest(numbers: Numbers) -> float:
    return float(numbers[np.isfinite(numbers)].max(initial=0))


def measure(a: Numbers, b: Numbers, dtype: str, tolerance: Tolerance) -> tuple[ArrayGap, bool]:
    """The gap, and whether any element is beyond the tolerance. NaN equals NaN."""
    max_abs = max_rel = 0.0
    farthest = (0.0, 0.0)
    differing, beyond, odd = 0, False, ""
    for start in range(0, len(a), _CHUNK):
        left, right = a[start : start + _CHUNK], b[start : start + _CHUNK]
        unequal = (left != right) & ((left == left) | (right == right))
        left, right = left[unequal], right[unequal]
        differing += len(left)
        x, y = left.astype(np.float64), right.astype(np.float64)
        gaps = np.abs(x - y)
        if left.dtype == right.dtype and left.dtype.kind in "iu":
            # Neighbouring integers above 2**53 are one and the same float.
            gaps = (
                np.maximum(left, right).astype(np.uint64) - np.minimum(left, right).astype(np.uint64)
            ) * 1.0
        finite = np.isfinite(gaps)
        if not finite.all():
            odd = odd or f"{x[~finite][0]:.9g} against {y[~finite][0]:.9g}"
            x, y, gaps = x[finite], y[finite], gaps[finite]
        if len(gaps):
            scale, at = np.maximum(np.abs(x), np.abs(y)), gaps.argmax()
            beyond |= bool((gaps > tolerance.atol + tolerance.rtol * scale).any())
            max_rel = max(max_rel, float((gaps / scale).max()))
            if gaps[at] > max_abs:
                max_abs, farthest = float(gaps[at]), (float(x[at]), float(y[at]))
    digits = 17 if dtype == "float64" else 9
    detail = odd or f"{farthest[0]:.{digits}g} against {farthest[1]:.{digits}g}"
    if len(a) > 1:
        detail += f"; {differing:,} of {len(a):,} elements differ"
    if odd and not max_abs:
        return ArrayGap(detail=detail), True
    return ArrayGap(max_abs, max_rel, ulps(*farthest, dtype), True, detail), beyond or bool(odd)


def ulps(a: float, b: float, dtype: str) -> int:
    """The steps from one finite number to another among those that `dtype` can represent."""
    if dtype not in _FLOATS:
        return round(abs(a - b))
    return abs(_ordinal(a, *_FLOATS[dtype]) - _ordinal(b, *_FLOATS[dtype]))


def _ordinal(value: float, bits: int, lowest: int) -> int:
    exponent = max(math.frexp(value)[1] - 1, lowest) if value else lowest
    count = ((exponent - lowest) << bits) + round(math.ldexp(abs(value), bits - exponent))
    return count if value > 0 else -count
