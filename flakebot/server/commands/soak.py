"""`soak`: counts under a profile."""

from collections.abc import Sequence
from typing import ClassVar

from flakebot.server.commands.experiment import Experiment
from flakebot.server.issues.tracker import IssueTracker
from flakebot.server.jobs.task import Running
from flakebot.settings.project import ProjectSettings


class Soak(Experiment):
    kind: ClassVar[str] = "command-soak"

    def answer(self, job: Running, project: ProjectSettings) -> Sequence[str]:
        subjects, left_out = self.subjects(job, project)
        results = self.ask(job, project, "soak", subjects)
        if case := job.bot.store.cases.by_number(self.repo, self.target.number):
            IssueTracker(job.bot, self.repo).refresh(case.key)
        return [*self.shown(job.bot, results), left_out]
