"""Which tests a night soaks, in what order, and for how long. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from flakebot.model.result import Result
from flakebot.server.engines import StoredScan

SCAN_SHARE = 1 / 2
# A shorter soak is mostly start-up. Better to soak fewer tests, and the others on the next night.
SHORTEST_STEP = 20.0


class Why(StrEnum):
    """From the strongest reason to the weakest."""

    SWEPT = "failed in tonight's sweep"
    OPEN = "open issue"
    FAILED = "failed lately"
    NEAR = "near its bound"
    CHANGED = "changed lately"


@dataclass(frozen=True, slots=True)
class NightCandidate:
    test: str
    environment: str
    why: Why
    lost: float = 0.0
    """Seconds of CI that it has turned red."""
    soaked_at: float = 0.0
    """When it was last soaked, as a timestamp."""


@dataclass(frozen=True, slots=True)
class Row:
    candidate: NightCandidate
    soak: Result | None = None
    triage: Result | None = None
    issue: int | None = None


@dataclass
class Log:
    """A night so far. It is stored after each step, so that one that was put aside goes on where it was."""

    job: str
    tip: str
    environment: str
    """The one that is scanned."""
    began: datetime
    budget: float
    spent: float = 0.0
    sweep: StoredScan | None = None
    """The night's scan."""
    problem: str = ""
    """Why the suite could not be scanned."""
    waiting: list[NightCandidate] | None = None
    """None until the scan is over."""
    rows: list[Row] = field(default_factory=list)
    to_patch: list[int] | None = None
    """Issues. None until they are chosen."""
    proposed: list[int] = field(default_factory=list)
    """The pull requests that it has opened."""
    gave_way_to: list[str] = field(default_factory=list)
    version: int = 1

    @property
    def left(self) -> float:
        return self.budget - self.spent


def rank(candidates: Iterable[NightCandidate]) -> list[NightCandidate]:
    """What has just failed, then by CI time lost. Among equals, the longest unsoaked: all get a turn."""
    reasons = list(Why)
    best: dict[tuple[str, str], NightCandidate] = {}
    for each in sorted(candidates, key=lambda each: reasons.index(each.why)):
        best.setdefault((each.test, each.environment), each)
    return sorted(
        best.values(),
        key=lambda c: (c.why is not Why.SWEPT, -c.lost, c.soaked_at, reasons.index(c.why), c.test),
    )


def share(left: float, waiting: int, most: float) -> float:
    """Seconds for the next of `waiting` tests. What one does not use goes to the rest."""
    return min(max(left / waiting, SHORTEST_STEP), most, left)
