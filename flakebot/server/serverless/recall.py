"""Filling an empty database with what the forge still knows."""

import logging

from flakebot.forges.errors import ForgeError
from flakebot.server import markers
from flakebot.server.ci.storing import ingest
from flakebot.server.context import Bot
from flakebot.server.issues.tracker import IssueTracker

log = logging.getLogger(__name__)


def recall_issues(bot: Bot, repo: str) -> None:
    IssueTracker(bot, repo).sync()
    # A quiet night replaces its section only in a digest that it knows of.
    if digest := next((each for each in bot.repo(repo).own_issues() if markers.DIGEST in each.body), None):
        bot.store.notes.set(repo, "digest", digest.number)


def recall_runs(bot: Bot, repo: str, pull: int) -> None:
    """So that a command with no test named finds those that failed. One that names a test does without."""
    reader = bot.repo(repo)
    try:
        for run_id in sorted(reader.run_ids_on(reader.pull(pull).head_sha)):
            ingest(bot, repo, reader.run(run_id))
    except ForgeError as error:
        log.warning("cannot read the CI runs of #%d: %s", pull, error)
