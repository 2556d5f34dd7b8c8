"""A CI run as flakebot remembers it: its jobs, and their failures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from flakebot.forges.values import QUEUE_EVENTS
from flakebot.model.failure import Failure, Signature
from flakebot.model.question import Replay
from flakebot.model.result import Result

# Their runs test the commit that they name. One that a comment or another run started names the
# default branch's tip, and may have checked out anything.
BRANCH_EVENTS = ("push", "schedule", "workflow_dispatch")

MERGED = "pull_request"

IGNORED = "ignored"
"""The conclusion of a job that did not pass, and that the status does not count."""


@dataclass(frozen=True, slots=True)
class CiFailure:
    failure: Failure
    replay: Replay = Replay()
    retried: bool = False
    """The job's own retry passed, so this failure did not turn it red."""
    untried: str = ""
    """Why it gets no experiments. With neither this nor a result, it is waiting for them."""
    result: Result | None = None
    result_id: int | None = None
    id: int = 0


@dataclass(frozen=True, slots=True)
class CiJob:
    name: str
    environment: str | None
    conclusion: str
    seconds: float = 0.0
    url: str = ""
    reported: bool = False
    """A report listed the tests that passed, too."""
    infrastructure: str = ""
    cut_short: str = ""
    """How we know that tests went unrun, if they did."""
    failures: tuple[CiFailure, ...] = ()
    passed: Sequence[str] = field(default=(), compare=False)
    """Written by `Runs.add`, and read back only through `Runs.history`."""
    unrun: tuple[str, ...] = ()
    """Each a sentence, about a command, a step or a job that this job's failure kept from running."""

    @property
    def failed(self) -> bool:
        return self.conclusion in ("failure", "timed_out")


@dataclass(frozen=True, slots=True)
class CiRun:
    """One attempt of a workflow run, with the jobs that ran in that attempt."""

    repo: str
    forge_id: int
    attempt: int
    workflow: str
    sha: str
    conclusion: str
    ended_at: datetime
    url: str = ""
    event: str = "push"
    on_default: bool = False
    pull: int | None = None
    from_fork: bool = False
    head: str | None = None
    """What CI checked out. Only for a failed run is it looked up, and `base` with it."""
    base: str | None = None
    merge: bool = False
    """`base` must be merged into `head` to get the tree that CI ran."""
    jobs: tuple[CiJob, ...] = ()

    @property
    def queued(self) -> bool:
        """It tested a merge queue's commit, which is never its pull request's head."""
        return self.event in QUEUE_EVENTS

    @property
    def green(self) -> set[str]:
        """The names of the jobs that passed. Jobs of a matrix may share a name, and then all must have."""
        return {job.name for job in self.jobs} - {
            job.name for job in self.jobs if job.conclusion != "success"
        }

    def same_tree(self, other: "CiRun") -> bool:
        """Two runs for one pull request head may have been merged with different bases."""
        plain = MERGED not in (self.event, other.event)
        return self.forge_id == other.forge_id or (self.sha == other.sha and plain)


def surely_same(one: Signature, other: Signature) -> bool:
    """Without the statement, a match may be any other failure of the test."""
    return one.matches(other) and bool(one.statement and other.statement)
