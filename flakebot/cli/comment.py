"""`flakebot comment`"""

from pathlib import Path
from typing import Annotated

import typer

from flakebot.model.errors import UserError


def comment(
    event: Annotated[
        Path | None,
        typer.Option(metavar="FILE", envvar="GITHUB_EVENT_PATH", help="The issue_comment event, in JSON."),
    ] = None,
) -> None:
    """In an Actions job, with no server: answer the /bot comment that started the job."""
    if event is None:
        raise UserError("GITHUB_EVENT_PATH is not set. This works in a job that an issue_comment started")

    from flakebot.forges.errors import ForgeError
    from flakebot.server.serverless.comment import answer, read_event
    from flakebot.server.serverless.job import job_bot
    from flakebot.server.service import start_logging
    from flakebot.store.jobs import JobState

    commented = read_event(event)
    with job_bot() as bot:
        start_logging(bot)
        try:
            jobs = answer(bot, commented) if commented else []
        except ForgeError as error:
            raise UserError(bot.mask(str(error))) from None
    print("\n".join(f"{job.title}: {job.state}" for job in jobs) or "The comment holds no new command.")
    raise typer.Exit(2 if any(job.state is JobState.ERROR for job in jobs) else 0)
