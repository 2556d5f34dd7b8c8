"""`verify`: prove or refuse a fix."""

from collections.abc import Sequence
from typing import ClassVar

from flakebot.ci.cases import CaseState
from flakebot.ci.lifecycle import is_proof
from flakebot.model.errors import UserError
from flakebot.server.commands.experiment import Experiment
from flakebot.server.commands.target import Subject, claimed_cases, of_cases
from flakebot.server.context import Bot
from flakebot.server.issues.fixes import close_if_proven
from flakebot.server.issues.tracker import IssueTracker
from flakebot.server.jobs.task import Running
from flakebot.settings.project import ProjectSettings


class Verify(Experiment):
    kind: ClassVar[str] = "command-verify"

    def implied(self, bot: Bot) -> list[Subject]:
        claimed = claimed_cases(bot, self.repo, self.target.pull) if self.target.pull else []
        return of_cases(claimed) or super().implied(bot)

    def base(self, bot: Bot) -> str | None:
        """On an issue, the commit on which its test last failed."""
        if self.target.pull:
            return super().base(bot)
        case = bot.store.cases.by_number(self.repo, self.target.number)
        if not case or not case.tests:
            raise UserError("there is no fix to verify here. Ask on the pull request, or on the test's issue")
        if case.sha == self.target.head:
            raise UserError(
                "the test last failed on the default branch's newest commit, so no fix is there yet. "
                "If it is in a pull request, ask there"
            )
        return case.sha

    def answer(self, job: Running, project: ProjectSettings) -> Sequence[str]:
        bot, base = job.bot, self.base(job.bot)
        subjects, left_out = self.subjects(job, project)
        results = self.ask(job, project, "verify", subjects, base)
        if number := self.target.pull:
            pull = bot.repo(self.repo).pull(number)
            for claimed in claimed_cases(bot, self.repo, number):
                close_if_proven(bot, self.repo, claimed, pull)
        elif (
            (case := bot.store.cases.by_number(self.repo, self.target.number))
            and case.state is CaseState.OPEN
            and case.sha == base  # Or else CI has seen it fail since the trials began.
            and is_proof(case, [(each.environment, each.result) for each in results])
        ):
            said = f"**Closed.** The fix is proven on {self.target.head}, as shown above."
            self.reply(bot).say(*self.shown(bot, results))
            IssueTracker(bot, self.repo).close(case.key, self.target.head, said)
        return [*self.shown(bot, results), left_out]
