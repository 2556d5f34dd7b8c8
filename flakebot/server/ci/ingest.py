"""Storing a run that has ended, at once: a rerun replaces its logs and artifacts."""

from typing import ClassVar

from flakebot.ci.attribution import FAILED
from flakebot.ci.runs import CiRun
from flakebot.forges.errors import RetryLater
from flakebot.server.ci.report import report, report_unread
from flakebot.server.ci.review import catch_up, review
from flakebot.server.ci.storing import ingest
from flakebot.server.ci.triage import request_triage
from flakebot.server.issues.mass import close_if_green
from flakebot.server.jobs.task import Running, Task
from flakebot.server.queue.ticket import Ticket


class IngestRun(Task):
    kind: ClassVar[str] = "run"
    run_id: int
    ended: int
    """Tells a rerun from a repeated delivery."""

    def ticket(self) -> Ticket:
        return Ticket(f"{self.run_id}:{self.ended}", f"Read CI run {self.run_id}", priority=5)

    def run(self, job: Running) -> None:
        bot = job.bot
        live = bot.repo(self.repo).run(self.run_id)
        if live.conclusion is None:
            raise RetryLater(f"run {self.run_id} is running again")
        if not (run := ingest(bot, self.repo, live)):
            return
        for other in bot.store.runs.on_commit(self.repo, run.sha):
            if other.forge_id == run.forge_id:
                request_triage(bot, other)
            if _now_passed(other, run):
                request_triage(bot, other, again=f"passed:{run.forge_id}:{run.attempt}")
        if not run.on_default:
            catch_up(bot, self.repo, run.sha)
            review(bot, self.repo, run.sha)
        close_if_green(bot, run)
        report(bot, self.repo, run.sha)

    def abandon(self, job: Running, why: str) -> None:
        live = job.bot.repo(self.repo).run(self.run_id)
        if live.conclusion in FAILED:
            report_unread(job.bot, self.repo, live, why)


def _now_passed(failed: CiRun, later: CiRun) -> bool:
    same = failed.workflow == later.workflow and failed.same_tree(later)
    return same and any(job.failed and job.failures and job.name in later.green for job in failed.jobs)
