"""`fix`: a proven patch. On an issue it becomes a pull request, and on a pull request it is shown."""

from collections.abc import Sequence
from typing import ClassVar

from flakebot.ci.cases import CaseState, IssueCase
from flakebot.model.errors import UserError
from flakebot.model.question import Question
from flakebot.render import escape
from flakebot.render.text import sentence
from flakebot.server.commands.experiment import Experiment
from flakebot.server.commands.target import Subject
from flakebot.server.context import Bot
from flakebot.server.issues.patches import propose_patch, why_not
from flakebot.server.jobs.task import Running
from flakebot.settings.project import ProjectSettings


class Fix(Experiment):
    kind: ClassVar[str] = "command-fix"

    def answer(self, job: Running, project: ProjectSettings) -> Sequence[str]:
        bot, (subjects, left_out) = job.bot, self.subjects(job, project)
        case = self._case(bot, subjects[0].test)
        issue = case.number if case and case.number else self.target.number
        if refusal := why_not(bot, self.repo, issue, case):
            return [refusal]
        results = self.ask(job, project, "fix", subjects, self.base(bot))
        try:
            opened = None if self.target.pull else propose_patch(bot, self.repo, issue, case, results[0])
        except UserError as error:
            why = escape.prose(sentence(str(error).partition("\n")[0]))
            return [f"**No pull request was opened.** {why}", *self.shown(bot, results), left_out]
        if opened:
            return [f"**#{opened} proposes a patch**, with its proof.", left_out]
        return [*self.shown(bot, results), left_out]

    def question(self, bot: Bot, subject: Subject) -> Question:
        case = self._case(bot, subject.test)
        signatures = (each for each in (case.signatures if case else ()) if each.test == subject.test)
        return Question(subject.test, next(signatures, None))

    def _case(self, bot: Bot, test: str) -> IssueCase | None:
        """The test's own issue, wherever the command was given."""
        here = bot.store.cases.by_number(self.repo, self.target.number)
        cases = filter(None, [here, *bot.store.cases.all(self.repo, CaseState.OPEN)])
        return next((case for case in cases if test in case.tests), None)
