"""`bisect`: the commit that made a test flaky, or flakier."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from flakebot.model.errors import UserError
from flakebot.model.profile import Profile, for_bisection
from flakebot.server.bisection import bisected, report, show_in_issue
from flakebot.server.commands.experiment import Experiment
from flakebot.server.commands.grammar import MOST_SECONDS
from flakebot.server.jobs.task import Running
from flakebot.settings.project import ProjectSettings


class Bisect(Experiment):
    kind: ClassVar[str] = "command-bisect"

    def profile(self, project: ProjectSettings, tests: int = 1) -> Profile:
        profile = super().profile(project, tests)
        if self.command.budget:
            return profile
        return replace(profile, budget=min(for_bisection(profile).budget or MOST_SECONDS, MOST_SECONDS))

    def answer(self, job: Running, project: ProjectSettings) -> Sequence[str]:
        if self.target.fork:
            raise UserError(
                "`bisect` would run the fork's earlier commits, and only its head is approved. "
                "Ask on the test's issue, or on a pull request from a branch of this repository"
            )
        good = self._good(job)
        (subject,), left_out = self.subjects(job, project)
        case = job.bot.store.cases.by_number(self.repo, self.target.number)
        own = next((each for each in case.signatures if each.test == subject.test), None) if case else None
        result = bisected(job, self.config(project, subject.environment, good), subject.test, own)
        if own:
            show_in_issue(job, self.target.number, result)
        return [report(result, self.place(job.bot)), left_out]

    def _good(self, job: Running) -> str | None:
        """Only an ancestor: the mirror also holds the commits of forks."""
        if not (named := self.command.good):
            return None
        mirror = job.bot.mirror(self.repo)
        mirror.fetch(self.target.head)
        good = mirror.resolve(named)
        if good == self.target.head or not mirror.is_ancestor(good, self.target.head):
            raise UserError(f"`--good {named}` must be a commit from before {self.target.head[:10]}")
        return good
