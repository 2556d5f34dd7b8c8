"""A report on two runs as headings, prose and tables. In the prose, `backticks` mark code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from flakebot.diverge.results import (
    AddedError,
    ArrayGap,
    Divergence,
    Origin,
    RunComparison,
    ValueDifference,
    ValuePlace,
)
from flakebot.render.text import clip, number, plural
from flakebot.stats.intervals import percent, upper_bound

MAX_STEPS = 12
_ORIGINS = {
    Origin.MADE: "makes it",
    Origin.CHANGED: "changed",
    Origin.INHERITED: "inherits",
    Origin.MISSING: "missing",
    Origin.UNKNOWN: "",
}
_TAGS = {
    "random": "It draws random numbers, so the generator was in another state: look for a missing seed, "
    "or for another thread that draws.",
    "collective": "It is a collective, so the cause may be another rank, or the order of its sum.",
    "custom": "It is a custom kernel, which `torch.use_deterministic_algorithms` does not govern.",
}


@dataclass(frozen=True, slots=True)
class OutlineSection:
    heading: str = ""
    prose: Sequence[str] = ()
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    """With no `columns`, each row is a label and a value."""


@dataclass(frozen=True, slots=True)
class ReportOutline:
    title: str
    differs: bool
    answer: str
    sections: Sequence[OutlineSection]

    @property
    def badge(self) -> str:
        return "differs" if self.differs else "agrees"


def of_divergence(result: Divergence) -> ReportOutline:
    comparison, pairs = result.comparison, result.pairs
    runs = "Base and head" if result.against_base else "Two runs with the same seeds"
    if result.first:
        answer = f"{runs} part at {_name(result.first.place)}."
        answer += f" {pairs.failures:,} of {_pairs(pairs.runs)} differed."
    else:
        values = plural(comparison.compared, "traced value")
        answer = f"No difference: {_pairs(pairs.runs)} agreed, on {values} each."
        if pairs.runs > 2:
            answer += f" One that shows in over {percent(upper_bound(pairs))} of pairs is ruled out (95%)."
    verdicts = {True: "removes it", False: "does not remove it", None: "too few pairs to tell"}
    remedies = OutlineSection(
        "What removes it",
        columns=("With", "Pairs that differed", "Result"),
        rows=[(remedy.label, str(remedy.pairs), verdicts[remedy.removes]) for remedy in result.remedies],
    )
    notes = [*result.notes, *comparison.notes, *["Interrupted: this is what was known."] * result.interrupted]
    sections = [
        *_sections(comparison),
        remedies,
        _errors(result.errors, result.reference),
        OutlineSection(prose=notes),
    ]
    return ReportOutline(result.test, bool(result.first), answer, _filled(sections))


def of_comparison(comparison: RunComparison, errors: Sequence[AddedError] = ()) -> ReportOutline:
    atol, rtol = comparison.tolerance.atol, comparison.tolerance.rtol
    bound = f"atol {number(atol)} and rtol {number(rtol)}"
    compared = plural(comparison.compared, "value")
    if comparison.first:
        count = f"{comparison.mismatches:,} mismatch{'es' * (comparison.mismatches != 1)}"
        answer = f"{count} in {plural(len(comparison.growth), 'step')}; {compared} compared under {bound}."
    else:
        answer = f"No mismatch: {compared} compared under {bound}."
    sections = [*_sections(comparison), _errors(errors, None), OutlineSection(prose=comparison.notes)]
    return ReportOutline(" and ".join(comparison.sides), bool(comparison.first), answer, _filled(sections))


def _filled(sections: Sequence[OutlineSection]) -> list[OutlineSection]:
    return [section for section in sections if section.prose or section.rows]


def _sections(comparison: RunComparison) -> Iterator[OutlineSection]:
    first, worst = comparison.first, comparison.worst
    if first:
        yield OutlineSection("First difference", _explanation(first), rows=_facts(first))
    if worst and worst != first:
        yield OutlineSection("Worst difference", rows=_facts(worst))
    yield OutlineSection(
        "Not finite",
        [
            f"The first {'NaN' if flaw.value == 'nan' else 'infinity'} of {flaw.side} is from "
            f"{_name(flaw.place)}, at {_moment(flaw.place)}"
            + (f", {_code(flaw.place.source)}." if flaw.place.source else ".")
            for flaw in comparison.flaws
        ],
    )
    yield OutlineSection(
        "What follows",
        columns=("Value", "When", "Role", "Absolute", "Relative"),
        rows=[
            (_name(each.place), _moment(each.place), _ORIGINS[each.origin], *_sizes(each.gap))
            for each in comparison.trail
        ],
    )
    if len(comparison.makers) > 1:
        yield OutlineSection(
            "Places that make a difference",
            columns=("Value", "Phase", "Source", "Times", "Absolute"),
            rows=[
                (
                    _name(place),
                    place.phase or "",
                    _code(place.source),
                    f"{maker.times:,}",
                    _sizes(maker.first.gap)[0],
                )
                for maker in comparison.makers
                for place in [maker.first.place]
            ],
        )
    if len(growth := comparison.growth) > 1:
        shown = sorted({round(at * (len(growth) - 1) / (MAX_STEPS - 1)) for at in range(MAX_STEPS)})
        yield OutlineSection(
            "How it grows"
            + (f" ({len(shown)} of {len(growth):,} steps)" if len(shown) < len(growth) else ""),
            columns=("Step", "Mismatches", "Absolute", "Relative", "Largest at"),
            rows=[
                (str(step.step), f"{step.mismatches:,}", *_sizes(step.largest.gap), _name(step.largest.place))
                for step in map(growth.__getitem__, shown)
            ],
        )


def _explanation(first: ValueDifference) -> list[str]:
    if first.origin is Origin.MADE:
        known = first.place.kind not in ("gradient", "parameter")
        said = "It makes the difference: its inputs are equal and its outputs are not."
        said = said if known else "Everything that was traced before it is equal."
    elif first.origin is Origin.INHERITED:
        said = "It inherits the difference, from something that was not traced or was within the tolerance."
        if first.place.kind == "parameter" and first.place.phase == "forward":
            said = "The weights differ before the model first runs."
    else:
        said = "The code differs here." if first.origin is Origin.CHANGED else ""
    tags = [_TAGS[tag] for tag in first.place.tags if tag in _TAGS and first.origin is not Origin.CHANGED]
    return [line] if (line := " ".join(filter(None, (said, first.why, *tags)))) else []


def _facts(difference: ValueDifference) -> list[tuple[str, str]]:
    place, gap = difference.place, difference.gap
    absolute, relative = _sizes(gap)
    size = "" if gap.max_abs is None else f"{absolute} absolute, {relative} relative"
    if gap.ulps is not None:
        size += f", {plural(gap.ulps, 'ULP')}"
    facts = [
        (place.kind.capitalize(), _name(place)),
        ("When", _moment(place)),
        ("Source", _code(place.source)),
        ("Code", _code(place.code)),
        ("Size", size + ("" if gap.exact or not size else " (estimated)")),
        ("Values", gap.detail),
    ]
    return [(label, value) for label, value in facts if value]


def _errors(errors: Sequence[AddedError], reference: str | None) -> OutlineSection:
    return OutlineSection(
        f"Error added, against {reference or 'the reference'}",
        columns=("Operation", "Phase", "Source", "Type", "Absolute", "Relative"),
        rows=[
            (
                _name(e.place),
                e.place.phase or "",
                _code(e.place.source),
                e.dtype,
                number(e.max_abs),
                number(e.share),
            )
            for e in errors
        ],
    )


def _sizes(gap: ArrayGap) -> tuple[str, str]:
    if gap.max_abs is None or gap.max_rel is None:
        return "–", "–"
    about = "" if gap.exact else "~"
    return about + number(gap.max_abs), about + number(gap.max_rel)


def _moment(place: ValuePlace) -> str:
    return ", ".join(filter(None, (f"step {place.step}", place.phase, f"rank {place.rank}")))


def _pairs(count: int) -> str:
    return f"{plural(count, 'pair')} of runs"


def _name(place: ValuePlace) -> str:
    return _code(place.title)


def _code(text: str) -> str:
    return f"`{clip(text, 200).replace('`', chr(39))}`" if text else ""
