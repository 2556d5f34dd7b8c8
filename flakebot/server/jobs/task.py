"""One piece of work, as plain data."""

import threading
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from pydantic import BaseModel, ConfigDict

from flakebot.model.result import Progress
from flakebot.store.jobs import JobRecord

if TYPE_CHECKING:
    from flakebot.server.context import Bot

QUICK = "quick"
"""Work that only talks to the forge, and must not wait behind a soak."""
TRIALS = "trials"
"""Work that runs a repository's code."""
REMOTE = "remote"
"""Work that waits for the repository's own runners, and so needs no core."""


class Stopped(Exception):
    """The job was cancelled, or its process is shutting down."""


class Moved(Exception):
    """The job must start again in another queue."""

    def __init__(self, queue: str, note: str) -> None:
        self.queue, self.note = queue, note


@dataclass(frozen=True, slots=True)
class Ticket:
    key: str
    """With the kind and the repository it makes the job's id. Submitting the same id again does nothing."""
    title: str
    queue: str = QUICK
    priority: int = 10
    """Lower goes first."""
    number: int | None = None
    """The pull request or issue that the work is for."""
    sha: str | None = None
    """The pull request's head that the work is for. A push of another head cancels it."""


@dataclass
class Running:
    """A task's view of its own job."""

    bot: "Bot"
    record: JobRecord
    stop: threading.Event = field(default_factory=threading.Event)
    progress: Progress | None = None

    def check(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def cancel(self, why: str) -> Stopped:
        """For a task that finds itself out of date: `raise job.cancel(why)`."""
        self.bot.store.jobs.cancel([self.record.id], why)
        return Stopped()


class Task(BaseModel):
    """The fields are a job's arguments, stored as JSON. A later release may add one with a default.

    A job starts again from the top after a crash or an outage, so `run` must be safe to repeat.
    The publisher and `experiments.run` see to that for writes and trials.
    """

    model_config = ConfigDict(frozen=True)

    kind: ClassVar[str]
    repo: str

    @abstractmethod
    def ticket(self) -> Ticket: ...

    @abstractmethod
    def run(self, job: Running) -> None:
        """Raise `RetryLater` to wait, and `UserError` to fail at once."""

    def abandon(self, job: Running, why: str) -> None:
        """The job was cancelled (`job.record.cancel` is set) or has failed for good: tell whoever waits."""

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.repo}:{self.ticket().key}"
