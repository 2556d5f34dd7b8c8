"""The bot for the length of one CI job, with the job's token and a database that is thrown away."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from flakebot.model.errors import UserError
from flakebot.server.context import Bot, open_bot
from flakebot.settings.bot import BotSettings
from flakebot.settings.project import ProjectSettings


@contextmanager
def one_off_bot(
    environ: Mapping[str, str], token: str, *, project: ProjectSettings | None = None, **settings: Any
) -> Iterator[Bot]:
    """For the repository that the Actions variables name, which is `bot.settings.repos[0]`.

    It makes no request and runs no job. `IssueTracker` fills its record from the issues' markers.
    `project` stands in for the default branch's settings, and `settings` are an operator's.
    """
    for name in ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY"):
        if not environ.get(name):
            raise UserError(f"{name} is not set. This works in a job of GitHub Actions or Gitea Actions.")
    with tempfile.TemporaryDirectory(prefix="flakebot-", ignore_cleanup_errors=True) as folder:
        own: dict[str, Any] = {
            "forge": "gitea" if environ.get("GITEA_ACTIONS") else "github",
            "url": environ["GITHUB_SERVER_URL"],
            "repos": environ["GITHUB_REPOSITORY"],
            "token": token,
            "data": folder,
            "database_url": None,
            "app_id": None,
            "app_key": None,
        }
        try:
            chosen = BotSettings(**(own | settings))
        except ValidationError as error:
            problems = (" ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())
            raise UserError(f"The job's variables do not fit: {'; '.join(problems)}") from None
        with closing(open_bot(chosen, in_job=True)) as bot:
            yield replace(bot, given_project=project)
