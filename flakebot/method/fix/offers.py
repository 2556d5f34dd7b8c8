"""Which patches to try for which cause, the best first, and which failures no patch may hide.

- `test-order`, `leftover-state`: a narrower scope for the fixture; a copy of the data; `monkeypatch`,
  `mock.patch` or a cleanup where the state is changed; a temporary folder; a reset before the victim.
- A test that needs another: a reset, or the other test's statements that set up what it needs.
- `unseeded-rng`: a seeded generator in the test, or a fixture that seeds the global one and restores it.
  Draws in a child process get no patch.
- `rng-race`: a generator of the thread's own.
- `hash-order`, `file-order`, `row-order`: `sorted`, `dict.fromkeys` or `ORDER BY` at the source, or else a
  comparison without order.
- `clock`: a step by calendar months; one read of the clock; a check between two reads; a fixed date.
- `timezone`, `locale`: UTC for the test; an encoding where the file is opened.
- `shared-resource`: port 0, or a path under `tmp_path`.
- `tie`, `reduction-order`: results in the order of their tasks; deterministic algorithms; a stable sort.
- `tolerance`: the patch for the noise's cause, or else the checked bound.
"""

import builtins
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import libcst

from flakebot.causes.counterexample import HEALTH_CHECKS, SearchSeed
from flakebot.method.fix.faults import Fault
from flakebot.model.beside import Beside
from flakebot.model.failure import CRASH, HANG
from flakebot.model.patch import FileChange
from flakebot.model.result import Cause, Weakness
from flakebot.patches import clocks, generators, numerics, orders, pollution, prerequisites, surroundings
from flakebot.patches.candidate import Candidate, Clues
from flakebot.patches.source import Sources

Family = Callable[[Clues], Iterator[Candidate]]

# Removing the noise comes before fixing its seed, and that before allowing for it.
FAMILIES: tuple[tuple[Cause | Weakness, Family], ...] = (
    (Cause.TEST_ORDER, pollution.candidates),
    (Weakness.LEFTOVER_STATE, pollution.candidates),
    (Cause.SHARED_RESOURCE, surroundings.own_resource),
    (Cause.RNG_RACE, generators.unshared),
    (Cause.HASH_ORDER, orders.sets),
    (Cause.FILE_ORDER, orders.listings),
    (Cause.ROW_ORDER, orders.rows),
    (Cause.CLOCK, clocks.candidates),
    (Cause.TIMEZONE, surroundings.fixed_zone),
    (Cause.LOCALE, surroundings.named_encoding),
    (Cause.REDUCTION_ORDER, numerics.fixed_order),
    (Cause.TIE, numerics.fixed_order),
    (Cause.TIE, numerics.stable_sorts),
    (Cause.UNSEEDED_RNG, generators.seeded),
    (Cause.TOLERANCE, numerics.wider_bound),
)


def why_not_hide(fault: Fault) -> str | None:
    """A seed would make the test pass, and leave the input on which the code breaks."""
    kind, origin = fault.failure.signature.kind, fault.failure.origin
    if Cause.UNSEEDED_RNG not in fault.causes or kind in HEALTH_CHECKS:
        return None
    if any(isinstance(each, SearchSeed) for each in fault.evidence.replays):
        return "The property is false for some input. A seed would hide that, and so it is for a person."
    if kind in (CRASH, HANG) or (hasattr(builtins, kind) and (origin or kind != "AssertionError")):
        where = f" at `{origin}`" if origin else ""
        return (
            f"Some random inputs end in `{kind}`{where}. That may be a real fault, and a seed would hide it."
        )
    return None


def candidates(
    sources: Sources, root: str, faults: Sequence[Fault], ran: Mapping[str, Collection[int]]
) -> Iterator[tuple[Candidate, tuple[FileChange, ...]]]:
    seen: set[tuple[FileChange, ...]] = {()}
    for fault in faults:
        clues = _clues(sources, fault, ran)
        for candidate in (each for family in _families(fault) for each in _written(family, clues)):
            changes = tuple(
                FileChange(posixpath.normpath(f"{root}/{source.path}"), source.text, text, source.encoding)
                for source, text in candidate.texts().items()
            )
            if changes not in seen:
                seen.add(changes)
                yield candidate, changes


def _families(fault: Fault) -> list[Family]:
    if fault.needs_another:
        return [prerequisites.candidates]
    if fault.failure.signature.kind in HEALTH_CHECKS:
        return [generators.bounded_strategies]
    return [family for cause, family in FAMILIES if cause in fault.causes]


def _written(family: Family, clues: Clues) -> Iterator[Candidate]:
    """Code that a family cannot rewrite into valid Python ends that family, and not the others."""
    try:
        for candidate in family(clues):
            for source, text in candidate.texts().items():
                text.encode(source.encoding)
            yield candidate
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, UnicodeEncodeError):
        return


def _clues(sources: Sources, fault: Fault, ran: Mapping[str, Collection[int]]) -> Clues:
    findings, beside = fault.evidence.findings, fault.condition.get(Beside)
    return Clues(
        sources,
        fault.evidence.trials.test,
        fault.failure,
        sites=tuple(site for finding in findings for site in finding.sites),
        generators=tuple(name for finding in findings for name in finding.generators),
        others=fault.others,
        state=fault.state,
        resources=tuple(each.name for each in beside.resources) if beside else (),
        errors=next((finding.errors for finding in findings if finding.errors), None),
        ran=ran,
    )
