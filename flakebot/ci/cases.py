"""A failure that has an issue, or is waiting for one."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from flakebot.model.failure import Signature
from flakebot.model.result import Cause, Verdict


class CaseState(StrEnum):
    WAITING = "waiting"
    """The daily cap kept it from an issue of its own, so it is in the digest."""
    OPEN = "open"
    CLOSED = "closed"
    DELETED = "deleted"
    """Closed because its tests no longer exist."""
    DISMISSED = "dismissed"
    """Closed by a person as not planned or as a duplicate. It is never reopened."""


@dataclass(frozen=True, slots=True)
class IssueCase:
    """One fault, which may show in several tests. Its issue's marker holds a copy."""

    key: str
    first_seen: datetime
    last_seen: datetime
    signatures: tuple[Signature, ...] = ()
    """Empty for a mass failure, whose key names the workflow."""
    file: str = ""
    culprits: tuple[str, ...] = ()
    environments: tuple[str, ...] = ()
    verdict: Verdict = Verdict.INCONCLUSIVE
    causes: tuple[Cause, ...] = ()
    sha: str = ""
    """The default branch's commit on which it was last seen."""
    since_sha: str | None = None
    """For a regression or a new flake: the last green commit before it."""
    until_sha: str | None = None
    """And the first commit on which it was seen."""
    runs: tuple[str, ...] = ()
    """Addresses of the latest CI runs that it failed."""
    pulls: tuple[int, ...] = ()
    """Pull requests that it blocked."""
    result_id: int | None = None
    """The result that the issue shows."""
    state: CaseState = CaseState.WAITING
    number: int | None = None
    url: str = ""
    opened_at: datetime | None = None
    closed_at: datetime | None = None
    fix: str | None = None
    """Once closed: a failure counts again only on a commit that contains this one."""
    fixed_at: datetime | None = None

    @property
    def tests(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(signature.test for signature in self.signatures))
