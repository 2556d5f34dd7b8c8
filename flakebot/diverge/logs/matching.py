"""Holds the readings of two runs against each other.

A file, a rank or a step on one side only is a mismatch. So is NaN or infinity on one side; on both it agrees,
and is reported. A loss, accuracy or norm that only one run logs is a mismatch, and any other such metric is
named in a note.

A step that comes again, as in each epoch, is matched in order. With no steps, readings are matched by epoch,
or else by line. In folders a file's suffix is ignored, so `run.csv` meets `run.jsonl`. Logs with nothing in
common are an error.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from flakebot.diverge.logs import names
from flakebot.diverge.logs.readings import LoggedValue, Slot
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
from flakebot.diverge.summary import Summary
from flakebot.model.errors import UserError

Log = Mapping[Slot, LoggedValue]

MAX_CURVES = 64
# Printed decimals are not exact in binary: 2.32 - 2.31 is a little over 0.01.
_ROUNDING = 2**-51


def compare_logs(
    a: Log, b: Log, sides: tuple[str, str], tolerance: Tolerance = EXACT, metrics: Sequence[str] = ()
) -> RunComparison:
    """`metrics` are patterns. With none, all is compared but what measures the machine."""
    chosen, notes = _choose(a, b, sides, metrics)
    either = {slot: reading for slot, reading in {**a, **b}.items() if slot.metric in chosen}
    slots = sorted(
        either,
        key=lambda slot: (
            either[slot].lap,
            slot.step,
            either[slot].rank,
            not names.is_about_learning(slot.metric),
        ),
    )
    summary, first = Summary(), None
    present = [{part for slot in log for part in _parts(slot)} for log in (a, b)]
    for slot in slots:
        if slot in a and slot in b:
            summary.compared += 1
            gap, origin = _gap(a[slot].value, b[slot].value, tolerance), Origin.UNKNOWN
        else:
            side = int(slot in a)
            gap, origin = (
                ArrayGap(detail=_lack(slot, either[slot], sides[side], present[side])),
                Origin.MISSING,
            )
        if gap:
            difference = ValueDifference(_place(slot, either[slot]), origin, gap)
            summary.add(difference)
            first = first or difference
    if not summary.compared:
        raise UserError(
            f"{sides[0]} and {sides[1]} have nothing to compare: they share no file, rank, step and metric"
        )
    return RunComparison(
        sides,
        summary.compared,
        summary.mismatches,
        first,
        summary.worst,
        growth=summary.growth,
        flaws=(*_flaws(a, slots, sides[0]), *_flaws(b, slots, sides[1])),
        curves=_curves(a, b, slots, either),
        notes=notes,
        tolerance=tolerance,
    )


def _choose(
    a: Log, b: Log, sides: tuple[str, str], patterns: Sequence[str]
) -> tuple[set[str], tuple[str, ...]]:
    logged = [{slot.metric for slot in log} for log in (a, b)]
    for side, found in zip(sides, logged, strict=True):
        if not found:
            raise UserError(
                f"{side} has nothing to compare: it is no trace, and has no line such as "
                "`step 10 loss 2.31`, no table with a header and no JSON records"
            )
    every = logged[0] | logged[1]
    if patterns:
        chosen = set()
        for pattern in patterns:
            matched = {
                name for name in every if name == names.normal(pattern) or fnmatchcase(name, pattern.lower())
            }
            if not matched:
                raise UserError(f"no metric matches {pattern!r}; the logs have {_listed(every)}")
            chosen |= matched
        return chosen, ()
    machine = set(filter(names.is_about_machine, every))
    # One run may log more. But one that lacks the other's loss is not shown to agree.
    extra = {name for name in logged[0] ^ logged[1] if not names.is_about_learning(name)} - machine
    if not (logged[0] & logged[1]) - machine:
        raise UserError(
            f"nothing to compare: {sides[0]} has {_listed(logged[0])}, "
            f"and {sides[1]} has {_listed(logged[1])}"
            + ("; times are compared only if --metric names them" if machine else "")
        )
    notes = [f"Not compared, as measures of time or memory: {_listed(machine)}."] if machine else []
    notes += [f"Not compared, as only one run logs them: {_listed(extra)}."] if extra else []
    return every - machine - extra, tuple(notes)


def _listed(metrics: set[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(metrics)[:12]) + (", …" if len(metrics) > 12 else "")


def _gap(a: float, b: float, tolerance: Tolerance) -> ArrayGap | None:
    if a == b or (math.isnan(a) and math.isnan(b)):
        return None
    size, scale, detail = abs(a - b), max(abs(a), abs(b)), f"{a!r} against {b!r}"
    if not math.isfinite(size):
        return ArrayGap(detail=detail)
    bound = tolerance.atol + tolerance.rtol * scale
    return (
        None if bound and size <= bound + _ROUNDING * scale else ArrayGap(size, size / scale, detail=detail)
    )


def _parts(slot: Slot) -> tuple[tuple[object, ...], ...]:
    return (slot.file,), (slot.file, slot.rank), (slot.file, slot.rank, slot.step, slot.repeat)


def _lack(slot: Slot, reading: LoggedValue, side: str, present: set[tuple[object, ...]]) -> str:
    step = f"step {slot.step}" + (" for this pass over the steps" if slot.repeat else "")
    words = (f"readings in {reading.file}", f"rank {reading.rank}", step)
    lacking = (word for word, part in zip(words, _parts(slot), strict=True) if part not in present)
    return f"{side} has no {next(lacking, f'{slot.metric} at {step}')}"


def _place(slot: Slot, reading: LoggedValue) -> ValuePlace:
    return ValuePlace(slot.metric, slot.step, reading.rank, file=reading.file, line=reading.line)


def _flaws(log: Log, slots: Iterable[Slot], side: str) -> Iterator[Flaw]:
    seen = set()
    for slot in slots:
        if slot in log and not math.isfinite(log[slot].value):
            value = "nan" if math.isnan(log[slot].value) else "inf"
            if value not in seen:
                seen.add(value)
                yield Flaw(side, value, _place(slot, log[slot]))


def _curves(a: Log, b: Log, slots: Iterable[Slot], either: Log) -> tuple[Curve, ...]:
    series: defaultdict[tuple[str, str, int], list[Slot]] = defaultdict(list)
    for slot in slots:
        series[slot.metric, slot.file, either[slot].rank].append(slot)
    ranked = any(rank for _, _, rank in series)

    def values(log: Log, points: Sequence[Slot]) -> tuple[float | None, ...]:
        return tuple(log[at].value if at in log and math.isfinite(log[at].value) else None for at in points)

    curves = []
    for metric, file, rank in sorted(series, key=lambda key: ("loss" not in key[0], key))[:MAX_CURVES]:
        points = series[metric, file, rank]
        name = ", ".join(filter(None, (metric, file, f"rank {rank}" if ranked else "")))
        curves.append(Curve(name, tuple(slot.step for slot in points), values(a, points), values(b, points)))
    return tuple(curves)
