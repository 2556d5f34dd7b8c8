"""What flakebot asks of a forge.

Any call may raise a `ForgeError`. Nothing here retries or waits out a limit: that is the job queue's work.
Objects are safe to share between threads.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Protocol

from flakebot.forges.renames import Renames
from flakebot.forges.values import (
    Artifact,
    Check,
    CloseReason,
    Comment,
    GitAccess,
    Hook,
    Identity,
    Issue,
    Job,
    Kind,
    Label,
    Pull,
    Reaction,
    RepoInfo,
    Run,
    Status,
    Tested,
)


class Code(Protocol):
    def info(self) -> RepoInfo: ...

    def git_access(self) -> GitAccess:
        """Ask again for each fetch: an App's token lasts an hour."""

    def tip(self, branch: str) -> str: ...

    def file(self, path: str, ref: str) -> bytes | None:
        """None if there is no such file. Raises `TooLarge` past 1 MB."""

    def pull(self, number: int) -> Pull: ...

    def open_pulls(self) -> list[Pull]: ...

    def merged_in(self, commit: str) -> int | None:
        """The number of the pull request that landed as this commit. GitHub also knows its other commits."""

    def merge_base(self, pull: Pull) -> str: ...


class Actions(Protocol):
    def run(self, run_id: int) -> Run: ...

    def runs(self, since: datetime) -> Iterator[Run]:
        """Runs that ended at or after `since`, newest run first, fetched as they are asked for."""

    def run_ids_on(self, sha: str) -> list[int]:
        """The runs of a commit, ended or not. On Gitea, only those of pushes and pull requests."""

    def dispatched(self, workflow: str, since: datetime) -> list[Run]:
        """Runs dispatched since then, ended or not; on Gitea, once started. The title is the `run-name`."""

    def jobs(self, run: Run) -> list[Job]:
        """The jobs of `run.attempt`. One that was not rerun is listed with its earlier result."""

    def artifacts(self, run: Run) -> list[Artifact]:
        """The newest artifact of each name that has not expired."""

    def save_log(self, job: Job, to: Path, limit: int) -> None:
        """Past `limit` bytes the end is kept, since that is where runners sum up."""

    def save_artifact(self, artifact: Artifact, to: Path, limit: int) -> None:
        """Saves its zip file, or its one file if not zipped. Raises `TooLarge` past `limit` bytes."""

    def tested(self, run: Run) -> Tested:
        """Base is a pull request's merge base or the merge's first parent, else the last green commit."""

    def last_green(self, run: Run) -> str | None:
        """The newest other commit on which this workflow passed, on this branch, before this run."""


class Tracker(Protocol):
    def can_write(self, login: str) -> bool:
        """Whether this person may command the bot. Prefer `Commented.can_write` where it is given."""

    def issue(self, number: int) -> Issue: ...

    def is_own(self, login: str, *, vouched: bool = False) -> bool:
        """Whether this account's markers are believed: the bot's own, and the one that CI jobs speak as.

        For text that is `vouched` for, so are Apps and people who can write. A server may be either,
        and they could edit the bot's own text anyway.
        """

    def own_issues(self, since: datetime | None = None) -> list[Issue]:
        """Issues that the bot opened, open or closed, changed since then. Listed, never searched for.

        The bot's label vouches for those that it opened under another account.
        """

    def own_pulls(self) -> list[Issue]:
        """Pull requests that the bot opened, open or closed, oldest first."""

    def closing_commit(self, issue: Issue) -> str | None:
        """The commit, or the merged pull request's commit, that last closed it. None if closed by hand."""

    def comments(self, number: int) -> list[Comment]:
        """On one issue or pull request, oldest first."""

    def recent_comments(self, since: datetime) -> list[Comment]:
        """Written anywhere in the repository at or after `since`, oldest first."""

    def statuses(self, sha: str) -> list[Status]:
        """The latest for each context."""

    def hooks(self) -> list[Hook]:
        """Raises `Refused` unless the token is a repository admin's."""


class Writes(Protocol):
    """Every call that changes something. Text past a `values.MAX_*` limit is cut, and ends in an ellipsis."""

    def open_issue(self, title: str, body: str, labels: Sequence[Label] = ()) -> Issue:
        """Labels that the repository lacks are created, here and in `relabel`."""

    def edit_issue(self, number: int, *, title: str | None = None, body: str | None = None) -> None: ...

    def close_issue(self, number: int, reason: CloseReason = "completed") -> None: ...

    def reopen_issue(self, number: int) -> None: ...

    def relabel(self, number: int, add: Sequence[Label] = (), remove: Sequence[str] = ()) -> None: ...

    def assign(self, number: int, logins: Sequence[str]) -> None:
        """In place of whoever was assigned."""

    def create_branch(self, branch: str, commit: str) -> None:
        """Raises `Refused` if it exists."""

    def commit_file(self, branch: str, path: str, content: bytes, message: str) -> None:
        """One commit that adds or replaces the file."""

    def open_pull(self, branch: str, base: str, title: str, body: str) -> Pull: ...

    def create_labels(self, labels: Sequence[Label]) -> None:
        """Those that exist are left as they are."""

    def comment(self, number: int, body: str) -> Comment: ...

    def edit_comment(self, comment_id: int, body: str) -> None: ...

    def delete_comment(self, comment_id: int) -> None: ...

    def react(self, comment_id: int, reaction: Reaction) -> None: ...

    def set_status(self, sha: str, status: Status) -> None: ...

    def set_check(self, sha: str, check: Check) -> None:
        """Replaces the check of that name. Raises `Unsupported` unless the bot is a GitHub App."""

    def rerun_failed(self, run_id: int) -> None:
        """Raises `Unsupported` on a Gitea without a rerun API. Save the run's reports first."""

    def dispatch(self, workflow: str, branch: str, inputs: Mapping[str, str]) -> None: ...

    def create_hook(self, url: str, secret: str) -> Hook:
        """Subscribed to every event that flakebot reads. Takes a repository admin's token."""


class Repo(Code, Actions, Tracker, Writes, Protocol):
    name: str


class Forge(Protocol):
    kind: Kind
    url: str
    renames: Renames

    def check(self) -> None:
        """Raises `Unsupported` for a server that the bot cannot work with."""

    def limits_job_tokens(self) -> bool:
        """Whether a workflow's `permissions` are enforced."""

    def rejects_us(self) -> bool:
        """Whether its latest answer to a credential was a 401. Makes no request."""

    def me(self) -> Identity:
        """Asked once, then remembered."""

    def repo(self, name: str) -> Repo:
        """Makes no request."""

    def close(self) -> None: ...
