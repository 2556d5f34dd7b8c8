"""One piece of work, as plain data.

A task is one DBOS step that starts from the top when repeated, so no release has to replay another's steps. A
new kind of job is a `Task` and one line in `routing.KINDS`.
"""

import threading
from abc import abstractmethod
from dataclasses import dataclass, field

from flakebot.model.result import Progress
from flakebot.server.context import Bot
from flakebot.server.queue.ticket import JobArguments
from flakebot.store.jobs import JobRecord


class Stopped(Exception):
    """The job was cancelled, or its process is shutting down."""


class Moved(Exception):
    """The job must start again in another queue."""

    def __init__(self, queue: str, note: str) -> None:
        self.queue, self.note = queue, note


@dataclass
class Running:
    """A task's view of its own job."""

    bot: Bot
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


class Task(JobArguments):
    """A job starts again from the top after a crash or an outage, so `run` must be safe to repeat.

    The publisher and `experiments.run` see to that for writes and trials.
    """

    @abstractmethod
    def run(self, job: Running) -> None:
        """Raise `RetryLater` to wait, and `UserError` to fail at once."""

    def abandon(self, job: Running, why: str) -> None:
        """The job was cancelled (`job.record.cancel` is set) or has failed for good: tell whoever waits."""
