"""Where trials come from. The method knows nothing else of where or how they run."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from flakebot.model.condition import Condition
from flakebot.model.profile import Profile
from flakebot.model.trial import Seeds, Trial
from flakebot.runners.launcher import Finished
from flakebot.runners.protocol import Checkout, Runner
from flakebot.trials.dice import Dice

MOST_WATCHED = 200
"""Of the changed paths. A source records which of them a trial reads."""


class Revision(StrEnum):
    HEAD = "head"
    BASE = "base"


@dataclass(frozen=True, slots=True)
class Batch:
    """The same seeds on each revision, interleaved. Times are on the source's clock."""

    test: str
    revisions: Sequence[Revision]
    condition: Condition
    seeds: Sequence[Seeds]
    ends: float
    """No trial starts later."""
    deadline: float
    """A trial that is still running then is dropped."""
    last: float
    """The end of the whole budget, by which preparations must end too."""
    turn: float
    """The most trials that a revision runs at a stretch."""
    timeout: Callable[[], float]
    """Asked anew for each turn, since trials teach it."""
    on_trial: Callable[[Trial], bool]
    """Returns whether the batch is to stop."""
    on_tick: Callable[[], None]
    set_up_timeout: float = 0.0
    """A longer limit, if any, for each fixture that is wider than the test."""


class TrialSource(Protocol):
    profile: Profile
    checkouts: Mapping[Revision, Checkout]
    """With no base, head is itself the base."""
    changed: Sequence[str]
    jobs: int
    """Trials at the same time."""
    dice: Dice
    stop: threading.Event

    def now(self) -> float: ...

    def runner(self, revision: Revision) -> Runner: ...

    def run(self, batch: Batch) -> list[list[Trial]]:
        """For each revision. Fewer come back if the batch is stopped or its time ends."""

    def side_by_side(self, work: Callable[["TrialSource"], None]) -> None:
        """Call `work` in a thread for each job, with a source that has only that job. Wait for them all."""

    def edited(self, files: Mapping[str, bytes]) -> AbstractContextManager["TrialSource"]:
        """A source for a copy of head in which these files, by their paths in the tree, are replaced."""

    def shell(self, revision: Revision, command: str, env: Mapping[str, str], seconds: float) -> Finished:
        """Run a command as a user would, at the checkout's root."""
