"""Finds where two traces part, and tells the places that make a difference from those that inherit one."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from flakebot.diverge import gaps
from flakebot.diverge.alignment import Pair, align
from flakebot.diverge.results import (
    EXACT,
    ArrayGap,
    Curve,
    Flaw,
    Origin,
    RunComparison,
    Tolerance,
    ValueDifference,
    ValuePlace,
)
from flakebot.diverge.summary import Summary, size
from flakebot.diverge.traces import Event, Key, StoredTrace, Stream
from flakebot.model.errors import UserError
from flakebot.probe.tracing.track import MAIN

TRAIL = 5


class NothingToCompare(UserError):
    """Two runs share no value, which must never read as agreement."""


def compare_traces(
    a: StoredTrace, b: StoredTrace, sides: tuple[str, str], tolerance: Tolerance = EXACT
) -> RunComparison:
    shared = _Shared(sides, tolerance, (a, b))
    walks = [
        _Walk(shared, key, a.streams.get(key), b.streams.get(key)) for key in sorted({*a.streams, *b.streams})
    ]
    for walk in walks:
        walk.run()
    summary = shared.summary
    if not summary.compared:
        empty = [side for side, trace in zip(sides, (a, b), strict=True) if not trace.streams]
        why = f"{empty[0]} recorded no values" if empty else "they share no rank, step and name"
        raise NothingToCompare(f"{sides[0]} and {sides[1]} have nothing to compare: {why}")

    earliest = _earliest([walk for walk in walks if walk.found])
    first, *trail = earliest.found if earliest else [None]
    for missing in _missing(shared):
        summary.add(missing)
        if not first or _step(missing) < _step(first):
            first, trail = missing, []
    return RunComparison(
        sides,
        summary.compared,
        summary.mismatches,
        first,
        summary.worst,
        tuple(filter(None, trail)),
        summary.makers,
        summary.growth,
        tuple(flaw for _, flaw in sorted(shared.flaws.values(), key=lambda found: found[0])),
        next((curves for walk in walks if (curves := walk.curves())), ()),
        tuple(_notes(shared)),
        tolerance,
    )


@dataclass(slots=True)
class _Shared:
    """What the walks over all threads add to."""

    sides: tuple[str, str]
    tolerance: Tolerance
    traces: tuple[StoredTrace, StoredTrace]
    summary: Summary = field(default_factory=Summary)
    steps: tuple[defaultdict[int, set[int]], ...] = field(
        default_factory=lambda: (defaultdict(set), defaultdict(set))
    )
    flaws: dict[tuple[int, str], tuple[int, Flaw]] = field(default_factory=dict)
    unpaired: list[int] = field(default_factory=lambda: [0, 0])
    sampled: bool = False
    _work: set[Hashable] | None = None

    def done_elsewhere(self, event: Event) -> bool:
        """Workers that share a queue take its items in any order, and still compute the same."""
        if self._work is None:
            self._work = {
                hash((other.name, other.inputs, other.result))
                for key, stream in self.traces[0].streams.items()
                if key.task != MAIN
                for other in stream.events()
            }
        return hash((event.name, event.inputs, event.result)) in self._work


class _Walk:
    """Goes through one thread of both runs."""

    def __init__(self, shared: _Shared, key: Key, a: Stream | None, b: Stream | None) -> None:
        self.shared, self.key, self.streams = shared, key, (a, b)
        self.found: list[ValueDifference] = []
        self.time = 0
        self.ranked = any(stream and stream.header.rank is not None for stream in self.streams)
        self._position = 0
        self._first_result: Hashable = None
        self._differed_at = -math.inf
        self._weights_differ = False
        self._lone: tuple[int, Event] | None = None
        self._scalars: dict[int, tuple[Event, Event]] = {}

    def run(self) -> None:
        for pair in align(*(stream.events() if stream else () for stream in self.streams)):
            for side, event in enumerate((pair.a, pair.b)):
                if event:
                    self._notice(side, event)
            self._position += pair.b is not None
            if pair.a and pair.b:
                self._compare(pair, pair.a, pair.b)
            elif event := pair.a or pair.b:
                self.shared.unpaired[pair.a is None] += 1
                self._lone = (int(pair.a is None), event)

    def _notice(self, side: int, event: Event) -> None:
        shared = self.shared
        steps = shared.steps[side][self.key.rank]
        if self.key.task == MAIN or (self.ranked and event.kind != "function") or not steps:
            steps.add(event.step)
        if event.flaw and event.time < shared.flaws.get((side, event.flaw), (math.inf,))[0]:
            flaw = Flaw(shared.sides[side], event.flaw, event.place(self.key.rank))
            shared.flaws[side, event.flaw] = (event.time, flaw)

    def _compare(self, pair: Pair, a: Event, b: Event) -> None:
        self.shared.summary.compared += 1
        if b.phase == "forward" and all(
            not e.outputs[0].shape and "float" in e.outputs[0].dtype for e in (a, b)
        ):
            self._scalars[b.step] = (a, b)
        if a.result == b.result:
            return
        if (
            self.key.task != MAIN
            and not self.ranked
            and a.inputs != b.inputs
            and self.shared.done_elsewhere(b)
        ):
            return
        if gap := self._gap(a, b):
            difference = self._explain(pair.rewritten, a, b, gap)
            self.shared.summary.add(difference)
            if not self.found:
                self.time, self._first_result = b.time, b.result
            if len(self.found) <= TRAIL:
                self.found.append(difference)
            if b.kind == "parameter" and b.phase == "forward" and b.result == self._first_result:
                self._name_weights(b.name)
        self._differed_at = self._position
        self._weights_differ |= b.kind == "parameter"

    def _name_weights(self, parameter: str) -> None:
        """An operation that sets weights runs outside any module, but a reader looks for the layer."""
        first = self.found[0]
        if first.place.kind == "operation" and not first.place.module:
            self.found[0] = replace(first, place=replace(first.place, module=parameter))

    def _gap(self, a: Event, b: Event) -> ArrayGap | None:
        stream_a, stream_b = self.streams
        assert stream_a and stream_b
        shapes = [" and ".join(str(list(output.shape)) for output in event.outputs[:4]) for event in (a, b)]
        if [output.shape for output in a.outputs] != [output.shape for output in b.outputs]:
            return ArrayGap(detail=f"shape {shapes[0]} against {shapes[1]}")
        found = []
        for x, y in zip(a.outputs, b.outputs, strict=True):
            if x.crc != y.crc:
                self.shared.sampled |= bool(x.stride or y.stride)
                values = gaps.load(stream_a, x), gaps.load(stream_b, y)
                found.append(gaps.between(*values, (x.dtype, y.dtype), self.shared.tolerance))
        return max(filter(None, found), key=lambda gap: gap.max_abs or math.inf, default=None)

    def _explain(self, rewritten: bool, a: Event, b: Event, gap: ArrayGap) -> ValueDifference:
        place, sides = b.place(self.key.rank), self.shared.sides
        first = self._differed_at < 0
        same_inputs = b.inputs is not None and a.inputs == b.inputs
        if rewritten and (first or same_inputs):
            return ValueDifference(place, Origin.CHANGED, gap, f"In {sides[0]} it is `{a.code or a.name}`.")
        if first and self._lone and not (same_inputs and b.kind == "operation"):
            side, lone = self._lone
            if lone.step == b.step:
                why = f"Only {sides[side]} runs it. The sizes are those of the next value, `{place.title}`."
                return ValueDifference(lone.place(self.key.rank), Origin.CHANGED, gap, why, place)
        if same_inputs and a.args != b.args:
            why = f"Its arguments are `{a.args}` in {sides[0]} and `{b.args}` in {sides[1]}."
            return ValueDifference(place, Origin.CHANGED if first else Origin.INHERITED, gap, why)
        if b.inputs is None:
            initial = b.kind == "parameter" and b.phase == "forward"
            made = first and not initial
        elif b.kind == "operation":
            made = same_inputs
        else:
            # A module or a function also reads what its inner calls return, and its weights.
            made = same_inputs and self._differed_at < self._position - b.inner and not self._weights_differ
        return ValueDifference(place, Origin.MADE if made else Origin.INHERITED, gap)

    def curves(self) -> tuple[Curve, ...]:
        """The last single number that each step's forward pass computes, which is as a rule its loss."""
        stream_a, stream_b = self.streams
        if not (stream_a and stream_b and self._scalars):
            return ()

        def value(stream: Stream, event: Event) -> float | None:
            number = float(gaps.load(stream, event.outputs[0]).numbers[0])
            return number if math.isfinite(number) else None

        steps = tuple(sorted(self._scalars))
        a = tuple(value(stream_a, self._scalars[step][0]) for step in steps)
        b = tuple(value(stream_b, self._scalars[step][1]) for step in steps)
        return (Curve(self._scalars[steps[0]][1].place(self.key.rank).title, steps, a, b),)


def _step(difference: ValueDifference) -> float:
    return -math.inf if difference.place.step is None else difference.place.step


def _earliest(walks: list[_Walk]) -> _Walk | None:
    """A cause precedes its effects on the clock, whichever thread or rank they reach."""
    if not walks:
        return None
    # Ranks on several machines have several clocks, but they count the same steps.
    by_step = all(walk.ranked for walk in walks)
    earliest = min(walks, key=lambda walk: (_step(walk.found[0]) if by_step else 0, walk.time))
    first = earliest.found[0]
    # Where ranks part at the same place, which of them got there first is chance.
    tied = [
        walk
        for walk in walks
        if walk.found[0].origin is first.origin
        and replace(walk.found[0].place, rank=first.place.rank) == first.place
    ]
    return min(tied, key=lambda walk: (walk.key.rank, -size(walk.found[0])))


def _missing(shared: _Shared) -> Iterator[ValueDifference]:
    for side, (own, other) in enumerate((shared.steps, shared.steps[::-1])):
        lacking, cut = shared.sides[1 - side], shared.traces[1 - side].full
        for rank in sorted(own.keys() - cut):
            if rank not in other:
                place = ValuePlace(f"rank {rank}", min(own[rank]), rank, kind="rank")
                yield ValueDifference(place, Origin.MISSING, ArrayGap(detail=f"{lacking} has no rank {rank}"))
                continue
            for step in sorted(own[rank] - other[rank]):
                place = ValuePlace(f"step {step}", step, rank, kind="step")
                yield ValueDifference(place, Origin.MISSING, ArrayGap(detail=f"{lacking} has no step {step}"))


def _notes(shared: _Shared) -> Iterator[str]:
    for side, trace, count in zip(shared.sides, shared.traces, shared.unpaired, strict=True):
        if trace.full:
            yield f"The trace of {side} reached its cap on size, so what ran later was not compared."
        if count:
            yield f"Values that only {side} computes, and that were not compared: {count:,}."
    if shared.sampled and shared.tolerance != EXACT:
        yield "Large arrays were held against the tolerance by a sample of their elements."
