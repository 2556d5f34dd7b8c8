"""How a pull request stands now."""

from datetime import UTC, datetime

from flakebot.ci.commit_status import CLOSED, SUPERSEDED
from flakebot.forges.values import Pull
from flakebot.server.context import Bot


def current_pull(bot: Bot, repo: str, number: int) -> Pull:
    """Ask the forge, since deliveries come out of order, and note the head for the fork rules."""
    pull = bot.repo(repo).pull(number)
    bot.store.heads.saw(repo, number, pull.head_sha, datetime.now(UTC))
    return pull


def out_of_date(pull: Pull, sha: str) -> str:
    """Why work on this head is no longer wanted, if it is not."""
    if pull.head_sha != sha:
        return SUPERSEDED
    return "" if pull.open or pull.merged_as else CLOSED
