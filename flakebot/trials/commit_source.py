"""Where the trials of other commits come from."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from flakebot.model.bisection import LoggedCommit
from flakebot.trials.source import TrialSource


@dataclass(frozen=True, slots=True)
class CommitSource:
    line: list[LoggedCommit]
    """Oldest first, each the first parent of the next. The last is head."""
    lineage: Callable[[str, str], list[LoggedCommit]]
    """The same for another commit, back to the first that a second one contains."""
    open: Callable[[str], AbstractContextManager[TrialSource]]
    """Sets a commit up, as the head of a source of its own. Raises `CannotRun`."""
    bounded: bool = False
    """Whether the line starts where a person said that the test was good."""
    shallow: bool = False
    """Whether the clone lacks what came before the line."""
