"""What a search of the history concludes."""

from dataclasses import dataclass
from enum import StrEnum

from flakebot.model.trial import Tally


@dataclass(frozen=True, slots=True)
class LoggedCommit:
    """A commit or, with no id, what the checkout has not committed."""

    sha: str
    parents: tuple[str, ...] = ()
    author: str = ""
    subject: str = ""

    @property
    def name(self) -> str:
        return f"`{self.sha[:10]}`" if self.sha else "the uncommitted changes"


class Onset(StrEnum):
    FOUND = "found"
    ONE_OF = "one-of"
    """The rate rose within a few commits, which could not be told apart."""
    UNCOMMITTED = "uncommitted"
    ALWAYS = "always-flaky"
    """It fails as often on the commit that was given as good, or on the first that has the test."""
    OUT_OF_REACH = "out-of-reach"
    """It fails as often on the oldest commit that could be tried, and there are older ones."""
    UNSETTLED = "unsettled"
    NOT_REPRODUCED = "not-reproduced"

    @property
    def settled(self) -> bool:
        return self in (Onset.FOUND, Onset.UNCOMMITTED, Onset.ALWAYS)


@dataclass(frozen=True, slots=True)
class CommitChance:
    commit: LoggedCommit
    probability: float


@dataclass(frozen=True, slots=True)
class Visit:
    commit: LoggedCommit
    tally: Tally
    skipped: str = ""
    """Why it says nothing about the failure."""


@dataclass(frozen=True, slots=True)
class Bisection:
    onset: Onset
    candidates: tuple[CommitChance, ...] = ()
    """The likeliest first."""
    before: LoggedCommit | None = None
    """The commit on which the result's `base` was counted."""
    after: LoggedCommit | None = None
    """The same for its `head`."""
    merge: LoggedCommit | None = None
    """The merge that brought the candidates into the branch that was searched."""
    pull: int | None = None
    """The pull request that did so. Only the bot knows it."""
    visits: tuple[Visit, ...] = ()
    """Newest first."""

    @property
    def first_bad(self) -> str | None:
        return self.candidates[0].commit.sha if self.onset is Onset.FOUND else None

    @property
    def probability(self) -> float | None:
        return self.candidates[0].probability if self.first_bad else None
