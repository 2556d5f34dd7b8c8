"""Records the calls that choose between candidates whose scores are equal, or equal to within rounding.

A method of a NumPy array is read along its last axis, unless the axis is a literal. `list.sort` is read only
with a key that is written in Python.
"""

from __future__ import annotations

import builtins
import collections
import functools
import heapq
import linecache
import math
import re
import sys
import threading
from types import FrameType
from typing import Any

from .floats import read
from .imports import when_imported
from .patching import Function, Instrument

MOST_TIES = 60
MOST_CANDIDATES = 20_000
MOST_IN_ONE_CALL = 16


def noise(epsilon: float) -> float:
    """The relative gap that rounding can close. Half-precision types have few bits to lose."""
    return min(256 * epsilon, max(2 * epsilon, 1e-4))


class Choices(Instrument):
    def install(self) -> None:
        self._reset()
        for module in self.project.modules():
            for name in ("max", "min", "sorted"):
                vars(module).setdefault(name, self._keyed(name, getattr(builtins, name)))
        for name in ("nlargest", "nsmallest"):
            self.context.replace(heapq, name, functools.partial(self._keyed, name))
        self.context.observe(collections.Counter, "most_common", self._most_common, result=True)
        when_imported("numpy", self._watch_numpy)
        when_imported("torch", self._watch_torch)

    def _reset(self) -> None:
        self._steps: collections.Counter[str] = collections.Counter()
        self._ties: list[dict[str, Any]] = []
        self._sort_keys: dict[FrameType, list[tuple[Any, Any]]] = {}

    def start(self) -> None:
        self._reset()
        threading.setprofile(self._profile)
        sys.setprofile(self._profile)

    def finish(self) -> Any:
        sys.setprofile(None)
        threading.setprofile(None)
        return {"ties": self._ties, "calls": sum(self._steps.values())}

    def _keyed(self, name: str, original: Function) -> Function:
        """Scores are taken as the builtin computes them, so that no key is evaluated twice."""

        def wrapper(*args: Any, key: Function | None = None, **kwargs: Any) -> Any:
            if name[0] == "n" and len(args) == 3:
                *rest, key = args
                args = tuple(rest)
            scored: list[tuple[Any, Any]] = []

            def score(item: Any) -> Any:
                value = key(item) if key else item
                scored.append((item, value))
                return value

            result = original(*args, key=score, **kwargs)
            if 1 < len(scored) <= MOST_CANDIDATES:
                descending = name in ("max", "nlargest") or bool(kwargs.get("reverse"))
                count = 1 if name in ("max", "min") else len(result)
                self.context.safely(self._among, name, scored, descending, count)
            return result

        return wrapper

    def _most_common(self, chosen: list[Any], counter: Any, n: int | None = None) -> None:
        self._among("most_common", list(counter.items()), True, len(chosen))

    def _among(self, name: str, scored: list[tuple[Any, Any]], descending: bool, count: int) -> None:
        """Python's sorts are stable, and its `max` and `min` take the first of equals."""
        step = self._step()
        order = sorted(range(len(scored)), key=lambda i: scored[i][1], reverse=descending)[: count + 1]
        for rank, (first, second) in enumerate(zip(order, order[1:])):
            (a, score_a), (b, score_b) = scored[first], scored[second]
            if a is score_a and score_a == score_b:
                continue  # Equal values: there is nothing to choose.
            labels = (first, second) if isinstance(a, (float, complex)) else (_label(a), _label(b))
            score_a, score_b = (s[0] if isinstance(s, tuple) else s for s in (score_a, score_b))
            if not isinstance(score_a, str):
                epsilon, ranks = read([score_a, score_b]).epsilon, (rank, len(scored) - rank - 2)
                self._note(step, name, labels, ranks, float(score_a), float(score_b), epsilon)

    def _watch_numpy(self, numpy: Any) -> None:
        for name in ("argmax", "argmin", "argsort", "nanargmax", "nanargmin"):
            self.context.observe(numpy, name, functools.partial(self._numpy, name), result=True)
        self.context.observe(numpy, "argpartition", self._partition, result=True)

    def _numpy(self, name: str, chosen: Any, a: Any, axis: Any = ..., *_: Any, **__: Any) -> None:
        axis = axis if axis is not ... else -1 if name == "argsort" else None
        self._along(name, a, axis, chosen, descending="max" in name)

    def _partition(self, chosen: Any, a: Any, kth: Any, axis: Any = -1, *_: Any, **__: Any) -> None:
        self._along("argpartition", a, axis, read(a).values.argsort(axis), descending=False)

    def _watch_torch(self, torch: Any) -> None:
        for owner in (torch, torch.Tensor):
            for name in ("argmax", "argmin", "max", "min"):
                self.context.observe(owner, name, functools.partial(self._extreme, name), result=True)
            for name in ("sort", "argsort"):
                self.context.observe(owner, name, functools.partial(self._sort, name), result=True)
            self.context.observe(owner, "topk", self._topk, result=True)

    def _extreme(self, name: str, chosen: Any, scores: Any, dim: Any = None, *_: Any, **given: Any) -> None:
        if name.startswith("arg") or isinstance(chosen, tuple):
            self._along(name, scores, given.get("axis", dim), _indices(chosen), descending="max" in name)

    def _sort(
        self, name: str, chosen: Any, scores: Any, dim: int = -1, descending: bool = False, **_: Any
    ) -> None:
        self._along(name, scores, dim, _indices(chosen), descending)

    def _topk(
        self, chosen: Any, scores: Any, k: int, dim: int = -1, largest: bool = True, *_: Any, **__: Any
    ) -> None:
        self._along("topk", scores, dim, _indices(chosen), largest)

    def _along(self, name: str, scores: Any, axis: Any, chosen: Any, descending: bool) -> None:
        numpy = sys.modules["numpy"]
        step = self._step()
        (values, epsilon), picks = read(scores), read(chosen).values
        if axis is not None:
            picks = numpy.moveaxis(picks, axis, -1) if picks.ndim == values.ndim else picks
            values = numpy.moveaxis(values, axis, -1)
        rows = values.reshape(-1, values.size if axis is None else values.shape[-1]).astype(float)
        picks = picks.reshape(len(rows), -1)
        with numpy.errstate(all="ignore"):
            if picks.shape[1] < rows.shape[1]:
                rest = -rows if descending else rows.copy()
                numpy.put_along_axis(rest, picks, numpy.inf, 1)
                picks = numpy.concatenate([picks, rest.argmin(1)[:, None]], 1)
            ranked = numpy.take_along_axis(rows, picks, 1)
            close = abs(numpy.diff(ranked)) <= noise(epsilon) * abs(ranked[:, 1:])
        # Code keeps one end of a ranking, so the ties that are nearest to an end come first.
        places, last = numpy.argwhere(close), rows.shape[1] - 2
        depths = numpy.minimum(places[:, 1], last - places[:, 1])
        for row, rank in places[depths.argsort(kind="stable")[:MOST_IN_ONE_CALL]].tolist():
            labels = [
                f"{i}" if len(rows) == 1 else f"[{row}, {i}]" for i in picks[row, rank : rank + 2].tolist()
            ]
            first, second = ranked[row, rank : rank + 2].tolist()
            self._note(step, name, labels, (rank, last - rank), first, second, epsilon)

    def _profile(self, frame: FrameType, event: str, arg: Any) -> None:
        """The methods of arrays and lists cannot be patched, but their calls can be seen."""
        if event == "return":
            keys = self._sort_keys.get(frame.f_back) if frame.f_back else None
            if keys is not None and frame.f_code.co_argcount:
                keys.append((frame.f_locals.get(frame.f_code.co_varnames[0]), arg))
        elif event in ("c_call", "c_return") and self.project.owns(frame.f_code.co_filename):
            name = getattr(arg, "__qualname__", "")
            if name == "list.sort" and event == "c_call":
                self._sort_keys[frame] = []
            elif name == "list.sort":
                self.context.safely(self._list_sorted, arg.__self__, self._sort_keys.pop(frame, []))
            elif event == "c_call" and name in ("ndarray.argmax", "ndarray.argmin", "ndarray.argsort"):
                self.context.safely(self._array_method, arg, frame)

    def _array_method(self, method: Any, frame: FrameType) -> None:
        """The call's arguments cannot be seen, so the axis is read from its source."""
        name, line = method.__name__, linecache.getline(frame.f_code.co_filename, frame.f_lineno)
        written = re.search(rf"\.{name}\((?:axis=)?(-?\d+|\))", line)
        axis = (
            -1 if not written else int(written[1]) if written[1] != ")" else -1 if name == "argsort" else None
        )
        self._numpy(name, method(axis=axis), method.__self__, axis)

    def _list_sorted(self, items: list[Any], keys: list[tuple[Any, Any]]) -> None:
        scores = {id(item): score for item, score in keys}
        scored = [(item, scores.get(id(item), item)) for item in items[:MOST_CANDIDATES]]
        self._among("list.sort", scored, scored[0][1] > scored[-1][1], len(scored))

    def _step(self) -> tuple[str, int]:
        frame = self.project.caller()
        assert frame is not None
        site = self.project.site(frame)
        self._steps[site] += 1
        return site, self._steps[site]

    def _note(
        self,
        step: tuple[str, int],
        name: str,
        labels: Any,
        ranks: Any,
        first: float,
        second: float,
        epsilon: float,
    ) -> None:
        tied = math.isfinite(first) and abs(first - second) <= noise(epsilon) * abs(second)
        if tied and len(self._ties) < MOST_TIES:
            self._ties.append(
                {
                    "site": step[0],
                    "step": step[1],
                    "function": name,
                    "chosen": str(labels[0]),
                    "other": str(labels[1]),
                    "ranks": ranks,
                    "scores": [first, second],
                    "epsilon": epsilon,
                }
            )


def _indices(result: Any) -> Any:
    return result[1] if isinstance(result, tuple) else result


def _label(item: Any) -> str:
    """A name for a candidate that leaves out its score, which may differ between trials."""
    if isinstance(item, (tuple, list)):
        return ", ".join(_label(part) for part in item if not isinstance(part, float))
    if isinstance(item, dict):
        return _label(list(item.values()))
    return _label(vars(item)) if hasattr(item, "__dict__") else repr(item)[:60]
