"""Recomputes one operation in higher precision, from the same inputs, to measure the error that it adds.

Random, custom and collective operations are left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from .arrays import readable


def recompute(operation: Any, args: Any, kwargs: Any, dtype: Any) -> tuple[Any, Any, Any] | None:
    """The result and the arguments as the operation left them. It runs on copies, so the run is unchanged."""

    def narrow(kind: Any) -> bool:
        return isinstance(kind, torch.dtype) and kind.is_floating_point and kind.itemsize < dtype.itemsize

    def widen(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.detach().to(dtype if narrow(value.dtype) else value.dtype, copy=True)
        return dtype if narrow(value) else value

    leaves = tree_leaves((args, kwargs))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    if any(readable(tensor) is not tensor for tensor in tensors):
        return None
    if not any(narrow(getattr(leaf, "dtype", leaf)) for leaf in leaves):
        return None
    args, kwargs = tree_map(widen, (args, kwargs))
    try:
        return operation(*args, **kwargs), args, kwargs
    except (RuntimeError, IndexError, ValueError):
        return None  # Not every kernel exists in every precision, and bad input is the real call's to report.


def error_against(outputs: Sequence[Any], references: Sequence[Any]) -> tuple[float, float] | None:
    """The largest absolute error, and that as a share of the largest exact value.

    Element by element, a result that happens to be near zero would outrank every real loss of precision.
    """
    errors = []
    for output, exact in zip(outputs, references):
        if not exact.is_floating_point() or exact.layout is not torch.strided or output.shape != exact.shape:
            continue
        finite = exact.isfinite()
        if finite.any():
            # A result that overflowed, where the exact one did not, is wholly wrong.
            gap = (
                (output.detach().to(exact.dtype).nan_to_num(0.0, 0.0, 0.0) - exact)[finite].abs().max().item()
            )
            scale = exact[finite].abs().max().item()
            errors.append((gap, gap / scale if scale else float(gap > 0)))
    return max(errors, key=lambda error: error[1], default=None)
