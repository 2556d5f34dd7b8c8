"""Keeping up with a pull request."""

from datetime import UTC, datetime
from typing import ClassVar

from flakebot.bot.context import Bot
from flakebot.bot.issues.fixes import follow_fixes
from flakebot.bot.jobs.task import Running, Task, Ticket
from flakebot.forges.values import Pull

SUPERSEDED = "a newer push replaced this commit"
CLOSED = "the pull request was closed"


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


class FollowPull(Task):
    kind: ClassVar[str] = "pull"
    number: int
    change: str

    def ticket(self) -> Ticket:
        return Ticket(f"{self.number}:{self.change}", f"Follow pull request #{self.number}")

    def run(self, job: Running) -> None:
        bot = job.bot
        # Listed before the head is read, so that work on a push that lands in between is spared.
        others = bot.store.jobs.unfinished(self.repo, self.number)
        pull = current_pull(bot, self.repo, self.number)
        for other in others:
            if other.sha and (why := out_of_date(pull, other.sha)):
                bot.queue.cancel([other], why)
        follow_fixes(bot, self.repo, pull)
