"""Which of a trial's draws the outcome follows: give one place other values, and see whether it passes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from flakebot.causes.evidence import SHARE, Evidence
from flakebot.causes.samples import SIGNIFICANT_AT_LAST, Sample, readings
from flakebot.causes.seeds import Dependence
from flakebot.model.interventions import WatchDraws
from flakebot.probe.draws import AT_IMPORT, EARLIER
from flakebot.probe.seeding import CHILDREN
from flakebot.stats.compare import p_higher

MOST_SITES = 6
SALTS = 6
# Where the seeds only make the failure likelier, one pass says nothing.
RUNS_PER_SALT = 4


class Draw(NamedTuple):
    generator: str
    site: str
    when: str

    @property
    def pin(self) -> str:
        return self.generator + (" at import" if self.when == AT_IMPORT else "")


@dataclass(frozen=True, slots=True)
class Drawn:
    decisive: list[Draw]
    """The places whose values the outcome was shown to follow."""
    needed: list[Draw]
    """One place for each generator that matters, or that there was no time to clear."""
    pins: frozenset[str] = frozenset()
    """Every unseeded generator that the failing trial drew from, and those that it had loaded."""


@dataclass(frozen=True)
class Redraw(WatchDraws):
    """Give these places other values, and leave every other draw as it was."""

    draws: tuple[Draw, ...]
    salt: int

    @property
    def options(self) -> Any:
        return {"redraw": [list(draw) for draw in self.draws], "salt": self.salt}


def trace(evidence: Evidence, found: Dependence) -> Drawn:
    if not evidence.trials.can(WatchDraws):
        return Drawn([], [])
    search = _Search(evidence, found)
    groups: dict[str, list[Draw]] = {}
    for draw in search.draws():
        groups.setdefault(draw.pin, []).append(draw)
    decisive, needed = [], []
    for group in sorted(groups.values(), key=lambda group: group[0].when == AT_IMPORT):
        follows = search.follows(group)
        if follows is not False:
            needed.append(group[0])
        if follows:
            # An earlier test moves a generator on, which is no reason to blame it for this test's draw.
            own = [draw for draw in group if draw.when != EARLIER]
            decisive += list(search.among(own if own == group or search.follows(own) else group))
    # Seeding child processes makes a repro long, so that is left out unless it matters.
    pins = {pin for pin in groups if not pin.startswith(CHILDREN)} | {draw.pin for draw in needed}
    return Drawn(decisive[:MOST_SITES], needed, frozenset({*pins, *search.loaded}))


class _Search:
    def __init__(self, evidence: Evidence, found: Dependence) -> None:
        self._inquiry, self._found = evidence, found
        self._condition = evidence.separately()
        if found.part == "startup":
            self._condition = self._condition.fresh()
        self._reserve = evidence.left * (1 - SHARE)
        self._named = 0
        self._trusted = True
        self.loaded: set[str] = set()

    def draws(self) -> list[Draw]:
        evidence = self._inquiry
        sample = evidence.run(self._condition.plus(WatchDraws()), [evidence.witness.seeds])
        # If watching alone makes it pass, a pass with other values shows nothing.
        self._trusted = bool(sample.failing) or not evidence.certain
        seen = readings(sample.failing + sample.passing, WatchDraws)
        if not seen and self._found.other:
            # A trial that hangs or crashes leaves no record, but one that passes draws in the same places.
            seen = readings(
                evidence.run(self._condition.plus(WatchDraws()), [self._found.other]).passing, WatchDraws
            )
        self.loaded = {f"import {name}" for reading in seen for name in reading["loaded"]}
        unseeded = (draw for reading in seen for draw in reading["draws"] if not draw["seeded"])
        return [Draw(str(draw["generator"]), str(draw["site"]), str(draw["when"])) for draw in unseeded]

    def follows(self, draws: Sequence[Draw]) -> bool | None:
        """None if that could not be settled."""
        evidence, sample = self._inquiry, Sample()
        if not draws or not self._trusted:
            return None
        seeds = [evidence.witness.seeds] * (1 if evidence.certain else RUNS_PER_SALT)
        for salt in range(SALTS):
            if evidence.left <= self._reserve:
                return None
            sample += evidence.run(self._condition.plus(Redraw(tuple(draws), salt)), seeds)
            if sample.passing and (
                evidence.certain or p_higher(self._found.replayed, sample.tally) < SIGNIFICANT_AT_LAST / SALTS
            ):
                return True
        return False if len(sample.failing) == SALTS * len(seeds) else None

    def among(self, draws: Sequence[Draw]) -> Iterator[Draw]:
        """Bisects places that the outcome follows as a group."""
        if len(draws) == 1:
            self._named += 1
            yield draws[0]
            return
        for half in draws[: len(draws) // 2], draws[len(draws) // 2 :]:
            if self._named < MOST_SITES and self.follows(half):
                yield from self.among(half)
