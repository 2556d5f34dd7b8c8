"""What a delivery means. They come late, twice and out of order, so ask the forge how things stand now."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from flakebot.forges.values import Comment, Pull


@dataclass(frozen=True)
class RunEnded:
    """Gitea does not say which attempt ended, so `(run_id, ended_at)` tells a rerun from a repeat."""

    repo: str
    run_id: int
    sha: str
    ended_at: datetime | None


@dataclass(frozen=True)
class Commented:
    """A new comment. Edits and deletions make no event."""

    repo: str
    comment: Comment
    can_write: bool | None
    """The author's right, where the signed delivery states it. If None, ask `Repo.can_write`."""


@dataclass(frozen=True)
class PullChanged:
    repo: str
    action: Literal["opened", "pushed", "edited", "closed", "reopened"]
    pull: Pull


@dataclass(frozen=True)
class IssueChanged:
    repo: str
    action: Literal["closed", "reopened"]
    number: int
    sender: str


@dataclass(frozen=True)
class Pushed:
    repo: str
    branch: str
    before: str
    after: str


Event = RunEnded | Commented | PullChanged | IssueChanged | Pushed
