"""What can go wrong between a commit and a checkout. No message holds a secret."""

from flakebot.model.errors import CannotRun


class GitFailed(Exception):
    """git refused, or ran out of time."""


class FetchFailed(GitFailed):
    """The forge could not be reached, or refused the token. Worth trying again."""


class UnknownCommit(CannotRun):
    """The repository has no such commit or branch."""


class SetupFailed(CannotRun):
    """The project could not be installed. `log` is the end of what set-up printed."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason, log)
        self.reason = reason
        self.log = log

    def __str__(self) -> str:
        return f"{self.reason}\n{self.log}".strip()
