"""What the queue needs to know of a job."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

QUICK = "quick"
"""Work that only talks to the forge, and must not wait behind a soak."""
TRIALS = "trials"
"""Work that runs a repository's code."""
REMOTE = "remote"
"""Work that waits for the repository's own runners, and so needs no core."""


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


class JobArguments(BaseModel):
    """The fields are stored as JSON. A later release may add one with a default."""

    model_config = ConfigDict(frozen=True)

    kind: ClassVar[str]
    repo: str

    @abstractmethod
    def ticket(self) -> Ticket: ...

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.repo}:{self.ticket().key}"
