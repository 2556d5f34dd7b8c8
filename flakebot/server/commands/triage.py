"""`triage`: the verdict, the cause and the repro."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import ClassVar

from flakebot.ci.lifecycle import Occurrence
from flakebot.ci.suspects import suspects
from flakebot.model.profile import Profile
from flakebot.model.question import Question
from flakebot.render.text import plural
from flakebot.server.ci.triage import TriageRun
from flakebot.server.commands.experiment import Experiment
from flakebot.server.commands.target import Subject, failed_in_ci
from flakebot.server.context import Bot
from flakebot.server.issues.tracker import IssueTracker
from flakebot.server.jobs.task import Running
from flakebot.settings.project import ProjectSettings
from flakebot.store.results import StoredResult


class Triage(Experiment):
    """What failed in a pull request's CI is triaged as CI's failure, so that the status follows."""

    kind: ClassVar[str] = "command-triage"

    def answer(self, job: Running, project: ProjectSettings) -> Sequence[str]:
        bot, failed = job.bot, self._failed(job.bot)
        if failed and not self.command.tests:
            subjects, left_out = failed, ""
        else:
            subjects, left_out = self.subjects(job, project)
        of_ci = [each for each in subjects if each in failed]
        only = tuple(each.test for each in of_ci) if self.command.tests else ()
        for task in self._ci_tasks(bot, of_ci, only, self.profile(project)):
            task.run(job)
        results = self._explained(bot, of_ci)
        if untried := len(set(of_ci) - {Subject(each.environment, each.result.test) for each in results}):
            left_out = (
                f"Many tests failed at once, so {plural(untried, 'test')} went untried. Name one to try it."
            )
        if others := [each for each in subjects if each not in failed]:
            results += self.ask(job, project, "triage", others, self.base(bot))
        self._update_issue(bot, results)
        return [*self.shown(bot, results), left_out]

    def abandon(self, job: Running, why: str) -> None:
        """A status that this job made pending must not stay so, unless CI's own triage is still to come."""
        others = job.bot.store.jobs.unfinished(self.repo, self.target.number)
        coming = {
            (other.arguments["run_id"], other.arguments["attempt"], other.arguments["environment"])
            for other in others
            if other.kind == TriageRun.kind
        }
        for task in self._ci_tasks(job.bot, self._failed(job.bot), ()) if job.record.started_at else ():
            if (task.run_id, task.attempt, task.environment) not in coming:
                task.abandon(job, why)
        super().abandon(job, why)

    def question(self, bot: Bot, subject: Subject) -> Question:
        case = bot.store.cases.by_number(self.repo, self.target.number)
        signature = next((s for s in case.signatures if s.test == subject.test), None) if case else None
        return Question(subject.test, signature)

    def _failed(self, bot: Bot) -> list[Subject]:
        failed = failed_in_ci(bot, self.repo, self.target.head) if self.target.pull else []
        return [each for each in failed if self.command.environment in (None, each.environment)]

    def _ci_tasks(
        self, bot: Bot, wanted: Sequence[Subject], only: tuple[str, ...], profile: Profile | None = None
    ) -> list[TriageRun]:
        return [
            TriageRun(
                repo=self.repo,
                run_id=run.forge_id,
                attempt=run.attempt,
                environment=name,
                approved=f"comment:{self.comment}",
                only=only,
                profile=profile,
            )
            for run in bot.store.runs.on_commit(self.repo, self.target.head)
            for name in dict.fromkeys(each.environment for each in suspects(run))
            if any(each.environment == name for each in wanted)
        ]

    def _explained(self, bot: Bot, wanted: Sequence[Subject]) -> list[StoredResult]:
        latest = {
            (each.environment, each.signature): each.first.result_id
            for run in bot.store.runs.on_commit(self.repo, self.target.head)
            for each in suspects(run)
            if each.first.result_id and Subject(each.environment or "", each.signature.test) in wanted
        }
        return [stored for number in latest.values() if (stored := bot.store.results.get(number))]

    def _update_issue(self, bot: Bot, results: Sequence[StoredResult]) -> None:
        if case := bot.store.cases.by_number(self.repo, self.target.number):
            seen = [
                Occurrence(failure, each.environment, datetime.now(UTC), each.result, each.id, each.head)
                for each in results
                if (failure := each.result.failure) and each.result.head.failures
                if each.result.test in case.tests
            ]
            IssueTracker(bot, self.repo).record(seen)
