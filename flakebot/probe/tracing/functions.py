"""Traces the arrays that the project's own functions return, which covers NumPy and plain Python.

It finds arrays, tensors, floats and lists of numbers, also inside tuples, dictionaries and dataclasses. A
float from a function that reads the clock is left out. Without PyTorch, a function's nth result is its step
n.
"""

from __future__ import annotations

import functools
import os
from collections import Counter
from types import CodeType, FrameType
from typing import Any

from .arrays import MAX_PARTS, arrays_in, checksum, unobserved
from .sources import classify, source
from .track import Track, current

# A function that returns no array is followed this often. An inner loop would fill the trace with single
# numbers, and a difference in one of them still shows in what the caller returns.
MAX_SCALAR_CALLS = 10_000
_CLOCKS = frozenset({"time", "perf_counter", "monotonic", "process_time", "default_timer", "total_seconds"})


class _Calls:
    def __init__(self) -> None:
        self.returns: Counter[CodeType] = Counter()
        self.scalars: Counter[CodeType] = Counter()


@functools.lru_cache(maxsize=8)
def follower(root: str) -> Any:
    """A function for `sys.settrace`, which unlike a profiler is not called for built-in functions."""
    own: dict[str, bool] = {}

    def on_call(frame: FrameType, _event: str, _arg: object) -> Any:
        path = frame.f_code.co_filename
        if path not in own:
            own[path] = classify(path, root).own
        return _enter(frame) if own[path] else None

    return on_call


def _enter(frame: FrameType) -> Any:
    code, track = frame.f_code, current()
    if not track or code is track.forward or (code.co_name.startswith("<") and code.co_name != "<lambda>"):
        return None
    calls = track.state.get(_Calls) or track.state.setdefault(_Calls, _Calls())
    if calls.scalars[code] >= MAX_SCALAR_CALLS:
        return None
    with unobserved():
        inputs = checksum(_arguments(frame))
    before = track.written

    def on_event(frame: FrameType, event: str, value: Any) -> Any:
        if event == "return":
            with unobserved():
                _leave(track, calls, frame, value, inputs, track.written - before)
        return on_event

    frame.f_trace_lines = False
    return on_event


def _arguments(frame: FrameType) -> list[Any]:
    """On entry the locals are the arguments and what a closure has captured."""
    values = list(frame.f_locals.values())
    if "self" in frame.f_locals:
        try:
            values += list(object.__getattribute__(frame.f_locals["self"], "__dict__").values())[:MAX_PARTS]
        except AttributeError:
            return values
    return values


def _leave(track: Track, calls: _Calls, frame: FrameType, value: Any, inputs: int, inner: int) -> None:
    code, root = frame.f_code, track.options.root
    outputs = list(arrays_in(value))
    if not _CLOCKS.isdisjoint(code.co_names):
        # A lone float from a function that reads the clock is a duration, which never repeats.
        outputs = [output for output in outputs if output.shape or output.dtype != "float64"]
    if all(output.size <= 1 for output in outputs):
        calls.scalars[code] += 1
    if not outputs:
        return
    # Where nothing else counts steps, the nth result of a function is its step n.
    step = track.step if track.uses_torch or track.steps_given else calls.returns[code]
    calls.returns[code] += 1
    where = source(code.co_filename, frame.f_lineno or code.co_firstlineno, root)
    stem = os.path.splitext(os.path.basename(where.file))[0]
    name = f"{stem}.{getattr(code, 'co_qualname', code.co_name)}".replace(".<locals>", "")
    if track.wants(name, track.scopes[-1], step):
        track.emit("function", name, track.scopes[-1], where, outputs, step=step, inputs=inputs, inner=inner)
