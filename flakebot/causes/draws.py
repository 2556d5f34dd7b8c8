"""Which of a trial's draws the outcome follows: give one place other values, and see whether it passes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from flakebot.causes.inquiry import SHARE, SIGNIFICANT_AT_LAST, Inquiry, Sample, readings
from flakebot.causes.seeds import Dependence
from flakebot.model.trial import Isolation
from flakebot.probe.draws import AT_IMPORT, EARLIER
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


def trace(inquiry: Inquiry, found: Dependence) -> Drawn:
    """Also pins every unseeded generator that the failing trial drew from."""
    if not inquiry.offers("draws"):
        return Drawn([], [])
    search = _Search(inquiry, found)
    groups: dict[str, list[Draw]] = {}
    for draw in search.draws():
        groups.setdefault(draw.pin, []).append(draw)
    inquiry.pins |= set(groups)
    decisive, needed = [], []
    for group in sorted(groups.values(), key=lambda group: group[0].when == AT_IMPORT):
        follows = search.follows(group)
        if follows is not False:
            needed.append(group[0])
        if follows:
            # An earlier test moves a generator on, which is no reason to blame it for this test's draw.
            own = [draw for draw in group if draw.when != EARLIER]
            decisive += list(search.among(own if own == group or search.follows(own) else group))
    return Drawn(decisive[:MOST_SITES], needed)


class _Search:
    def __init__(self, inquiry: Inquiry, found: Dependence) -> None:
        self._inquiry, self._found = inquiry, found
        self._condition = inquiry.separately()
        if found.part == "startup":
            self._condition = replace(self._condition, isolation=Isolation.PROCESS)
        self._reserve = inquiry.left * (1 - SHARE)
        self._named = 0
        self._trusted = True

    def draws(self) -> list[Draw]:
        inquiry = self._inquiry
        sample = inquiry.run(self._condition.probed(draws={}), [inquiry.witness.seeds])
        # If watching alone makes it pass, a pass with other values shows nothing.
        self._trusted = bool(sample.failing) or not inquiry.certain
        seen = readings(sample.failing + sample.passing, "draws")
        if not seen and self._found.other:
            # A trial that hangs or crashes leaves no record, but one that passes draws in the same places.
            seen = readings(
                inquiry.run(self._condition.probed(draws={}), [self._found.other]).passing, "draws"
            )
        inquiry.pins |= {f"import {name}" for reading in seen for name in reading["loaded"]}
        unseeded = (draw for reading in seen for draw in reading["draws"] if not draw["seeded"])
        return [Draw(str(draw["generator"]), str(draw["site"]), str(draw["when"])) for draw in unseeded]

    def follows(self, draws: Sequence[Draw]) -> bool | None:
        """None if that could not be settled."""
        inquiry, sample = self._inquiry, Sample()
        if not draws or not self._trusted:
            return None
        seeds = [inquiry.witness.seeds] * (1 if inquiry.certain else RUNS_PER_SALT)
        for salt in range(SALTS):
            if inquiry.left <= self._reserve:
                return None
            options = {"redraw": [list(draw) for draw in draws], "salt": salt}
            sample += inquiry.run(self._condition.probed(draws=options), seeds)
            if sample.passing and (
                inquiry.certain or p_higher(self._found.replayed, sample.tally) < SIGNIFICANT_AT_LAST / SALTS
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
