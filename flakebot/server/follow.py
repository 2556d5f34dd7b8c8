"""Keeping up with a pull request."""

from typing import ClassVar

from flakebot.server.ci.report import report
from flakebot.server.ci.review import catch_up, review
from flakebot.server.issues.fixes import follow_fixes
from flakebot.server.jobs.task import Running, Task
from flakebot.server.outdated import mark_outdated
from flakebot.server.pulls import current_pull, out_of_date
from flakebot.server.queue.ticket import Ticket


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
        mark_outdated(bot, self.repo, pull)
        follow_fixes(bot, self.repo, pull)
        if pull.open:
            catch_up(bot, self.repo, pull.head_sha)
        review(bot, self.repo, pull.head_sha)
        if pull.open:
            report(bot, self.repo, pull.head_sha)
