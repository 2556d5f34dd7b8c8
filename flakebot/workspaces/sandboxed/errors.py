"""What can go wrong between a commit and a checkout. No message holds a secret."""

from flakebot.model.errors import CannotRun

IN_SETTINGS = "under `[environments.NAME]` in `.flakebot.toml`"
GIVE_SETUP = (
    f'Give the commands that install the project as `setup = ["..."]` {IN_SETTINGS}. '
    "`flakebot init --print` shows what is guessed without it."
)
CORRECT_SETUP = f"Correct `setup` or `extra_setup` {IN_SETTINGS}."
DO_WITHOUT = (
    f'To do without the job\'s images, set `containers = false` or `executor = "ci"` {IN_SETTINGS}, '
    "or put `flakebot run --` before the job's test command."
)
GIVE_PYTHON = (
    f"Have the operator install it, set `python` {IN_SETTINGS}, "
    "or put `flakebot run --` before the job's test command."
)


class GitFailed(Exception):
    """git refused, or ran out of time."""


class FetchFailed(GitFailed):
    """The forge could not be reached, or refused the token. Worth trying again."""


class UnknownCommit(CannotRun):
    """The repository has no such commit or branch."""


class SetupFailed(CannotRun):
    """The project could not be installed. `log` is the end of what set-up printed."""

    def __init__(self, reason: str, log: str = "", remedy: str = "") -> None:
        super().__init__(reason, log, remedy)
        self.reason = reason
        self.log = log
        self.remedy = remedy

    def __str__(self) -> str:
        return "\n".join(filter(None, (self.reason, self.remedy, self.log))).strip()
