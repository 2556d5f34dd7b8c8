"""Pairs the events of two runs whose code may differ, in one pass and with bounded memory."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from flakebot.diverge.traces import Event

WINDOW = 2000
"""The longest run of added or removed events that is looked past."""


class Pair(NamedTuple):
    """One side is None for an event that only the other run has."""

    a: Event | None
    b: Event | None
    rewritten: bool = False
    """The two come from different code, and are paired because each is the result of it."""


def align(a: Iterable[Event], b: Iterable[Event]) -> Iterator[Pair]:
    rest_a, rest_b = iter(a), iter(b)
    ahead_a: deque[Event] = deque()
    ahead_b: deque[Event] = deque()
    while True:
        ahead_a.extend(islice(rest_a, WINDOW - len(ahead_a)))
        ahead_b.extend(islice(rest_b, WINDOW - len(ahead_b)))
        if not ahead_a and not ahead_b:
            return
        if ahead_a and ahead_b and _identity(ahead_a[0]) == _identity(ahead_b[0]):
            yield Pair(ahead_a.popleft(), ahead_b.popleft())
        else:
            skip_a, skip_b = _rejoin(ahead_a, ahead_b)
            yield from _bridge(
                [ahead_a.popleft() for _ in range(skip_a)], [ahead_b.popleft() for _ in range(skip_b)]
            )


def _identity(event: Event) -> Hashable:
    """Operations go by their statement, as line numbers move. A function's step may only count calls."""
    if event.kind == "function":
        return event.name, event.module
    return event.name, event.module, event.phase, event.step, event.kind == "operation" and event.code


def _rejoin(a: deque[Event], b: deque[Event]) -> tuple[int, int]:
    """How many events to pass over on each side to reach the nearest that both runs share."""
    seen: tuple[dict[Hashable, int], ...] = ({}, {})
    sides = (iter(a), iter(b))
    for distance in range(max(len(a), len(b))):
        for side, events in enumerate(sides):
            if event := next(events, None):
                identity = _identity(event)
                seen[side].setdefault(identity, distance)
                if identity in seen[1 - side]:
                    return seen[0][identity], seen[1][identity]
    # Nothing is shared. If one run is behind, as after a step that the other lacks, it catches up.
    if a and b and a[0].step != b[0].step:
        ahead = max(a[0].step, b[0].step)
        return sum(event.step < ahead for event in a), sum(event.step < ahead for event in b)
    return len(a), len(b)


def _bridge(a: Sequence[Event], b: Sequence[Event]) -> Iterator[Pair]:
    """Different code has different intermediate values. Only equal ones and the last are comparable."""
    unmatched: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, event in enumerate(a):
        unmatched[event.step, event.result].append(index)
    only_b = []
    for event in b:
        if same := unmatched[event.step, event.result]:
            yield Pair(a[same.popleft()], event)
        else:
            only_b.append(event)
    only_a = [a[index] for index in sorted(index for indices in unmatched.values() for index in indices)]
    last = None
    if only_a and only_b and _alike(only_a[-1], only_b[-1]):
        last = Pair(only_a.pop(), only_b.pop(), rewritten=True)
    yield from (Pair(event, None) for event in only_a)
    yield from (Pair(None, event) for event in only_b)
    if last:
        yield last


def _alike(a: Event, b: Event) -> bool:
    shapes = [[output.shape for output in event.outputs] for event in (a, b)]
    return (
        a.kind == "operation"
        and shapes[0] == shapes[1]
        and (a.kind, a.phase, a.step) == (b.kind, b.phase, b.step)
    )
