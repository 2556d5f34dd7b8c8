"""Experiments on the failures of one CI run."""

from dataclasses import replace
from typing import ClassVar

from flakebot.ci.commit_status import ONE_OF_MANY, UNTIL_OPEN, blames
from flakebot.ci.environments import ELSEWHERE, environment_named
from flakebot.ci.lifecycle import Occurrence, as_of_base
from flakebot.ci.runs import CiRun
from flakebot.ci.suspects import Suspect, choose, is_mass, suspects
from flakebot.forges.errors import RetryLater
from flakebot.model.errors import UserError
from flakebot.model.failure import Signature
from flakebot.model.profile import Profile
from flakebot.model.quarantine import Quarantine
from flakebot.model.question import Question
from flakebot.model.result import Result, Verdict
from flakebot.server import experiments
from flakebot.server.ci.claims import is_claimed
from flakebot.server.ci.history import CiHistory, passed_on_same_tree
from flakebot.server.ci.report import report
from flakebot.server.context import Bot
from flakebot.server.engines import TrialConfig
from flakebot.server.issues import digest
from flakebot.server.issues.mass import file_mass_failure
from flakebot.server.issues.tracker import IssueTracker
from flakebot.server.jobs.task import Running, Task
from flakebot.server.pulls import current_pull, out_of_date
from flakebot.server.quarantine import quarantine_at
from flakebot.server.queue.ticket import QUICK, TRIALS, Ticket
from flakebot.settings.project import FILE_NAME, Environment

NO_BASE = "There is no base to compare this commit with. Open a pull request into a branch that lacks it."


def request_triage(bot: Bot, run: CiRun, *, again: str = "", approved: str = "") -> None:
    """One job for each environment with failures. `again` and `approved` name the reason, to make a new job.

    `approved` is for a maintainer's command: it lets a fork's code run, and repeats what ended in `error`.
    """
    if (run.from_fork and not approved) or not (run.pull or run.on_default):
        return
    wanted = (each for each in suspects(run) if approved or not _is_held(each))
    for environment in dict.fromkeys(each.environment for each in wanted):
        task = TriageRun(
            repo=run.repo,
            run_id=run.forge_id,
            attempt=run.attempt,
            environment=environment,
            pull=run.pull,
            sha=run.sha if run.pull and not run.queued else None,
            again=again,
            approved=approved,
        )
        bot.queue.submit(task)


class TriageRun(Task):
    kind: ClassVar[str] = "triage"
    run_id: int
    attempt: int
    environment: str | None
    pull: int | None = None
    sha: str | None = None
    again: str = ""
    """Tells a later look from the first: the job has since passed, or the pull request is open again."""
    approved: str = ""
    only: tuple[str, ...] = ()
    """The tests that a command named."""
    profile: Profile | None = None
    """In place of the repository's default one."""

    def ticket(self) -> Ticket:
        return Ticket(
            f"{self.run_id}:{self.attempt}:{self.environment or ''}:{self.again}{self.approved}",
            f"Triage CI run {self.run_id}",
            queue=TRIALS if self.environment else QUICK,
            number=self.pull,
            sha=self.sha,
        )

    def run(self, job: Running) -> None:
        bot, run = job.bot, self._stored(job.bot)
        pull = current_pull(bot, self.repo, run.pull) if run.pull and not run.queued else None
        if pull and (why := out_of_date(pull, run.sha)):
            raise job.cancel(why)
        if run.pull and not run.base:
            run = replace(run, base=bot.repo(self.repo).merge_base(bot.repo(self.repo).pull(run.pull)))
        history = CiHistory(bot, run)
        due = [each for each in self._choose(bot, run) if self._is_due(bot, history, each)]
        if self.environment is None:
            self._fail(job, run, due, "")
        elif not run.on_default and run.base in (None, run.head or run.sha):
            self._fail(job, run, due, NO_BASE)
        elif due:
            asks = self._asks(bot, run, [history.question(each) for each in due])
            project = bot.project(self.repo)
            environment = environment_named(project, self.environment)
            config = self._config(run, environment, self.profile or project.profile("default"))
            answers = experiments.run(job, config, asks)
            if self._stored(bot).base not in (None, run.base):
                raise RetryLater("the pull request has another base now", after=0)
            for each, stored in zip(due, answers, strict=True):
                bot.store.runs.explain(each.ids, stored.id)
        self._publish(job)

    def abandon(self, job: Running, why: str) -> None:
        bot, run = job.bot, self._stored(job.bot)
        waiting = [each for each in self._mine(run) if not (each.first.result or each.first.untried)]
        if job.record.cancel:
            bot.store.runs.set_untried([number for each in waiting for number in each.ids], why)
        else:
            self._fail(job, run, waiting, why)
        report(bot, self.repo, run.sha)
        if run.on_default and not job.record.cancel:
            digest.show_errors(bot, self._stored(bot))

    def _asks(self, bot: Bot, run: CiRun, questions: list[Question]) -> list[experiments.Ask]:
        """The quarantine is base's, so a change cannot list its own failure. A named test has none."""
        listed, notes = Quarantine(), []
        try:
            if run.base and not self.only:
                listed = quarantine_at(bot, self.repo, run.base)
        except UserError as error:
            notes.append(f"No quarantine applied, because base's file has a mistake. {error}")
        entries = (listed.entry_for(each.signature or Signature(each.test)) for each in questions)
        return [
            experiments.Ask("triage", replace(question, quarantine=entry), notes=tuple(notes))
            for question, entry in zip(questions, entries, strict=True)
        ]

    def _stored(self, bot: Bot) -> CiRun:
        if run := bot.store.runs.get(self.repo, self.run_id, self.attempt):
            return run
        raise LookupError(f"run {self.run_id} is no longer stored")

    def _mine(self, run: CiRun) -> list[Suspect]:
        mine = (each for each in suspects(run) if each.environment == self.environment)
        return [each for each in mine if not self.only or each.signature.test in self.only]

    def _choose(self, bot: Bot, run: CiRun) -> list[Suspect]:
        picked = self._mine(run) if self.only else choose(suspects(run), bot.settings.mass_failure)
        sample = {each.ids[0] for each in picked}
        mine = [each for each in self._mine(run) if self.approved or not _is_held(each)]
        chosen = [each for each in mine if each.ids[0] in sample]
        left = [number for each in mine if each.ids[0] not in sample for number in each.ids]
        bot.store.runs.set_untried(left, ONE_OF_MANY)
        if held := [number for each in chosen if each.first.untried for number in each.ids]:
            bot.store.runs.set_untried(held, "")
            report(bot, self.repo, run.sha)
        return chosen

    def _is_due(self, bot: Bot, history: CiHistory, suspect: Suspect) -> bool:
        result = suspect.first.result
        if result is None:
            return True
        if is_claimed(bot, suspect.first):
            return bool(self.approved)
        if self.approved:
            untriaged = bool(self.only and result.quarantine)
            return _is_unsettled(result) or result.verdict is Verdict.ERROR or untriaged
        return bool(self.again) and _is_unsettled(result) and history.shows_intermittent(suspect)

    def _config(self, run: CiRun, environment: Environment, profile: Profile) -> TrialConfig:
        head, name = run.head or run.sha, self.environment or ""
        return TrialConfig(head, run.base, name, environment, profile, run.pull, run.from_fork, run.merge)

    def _fail(self, job: Running, run: CiRun, failed: list[Suspect], why: str) -> None:
        config = self._config(run, Environment(), Profile())
        for each in failed[: job.bot.settings.mass_failure]:
            ask = experiments.Ask("triage", Question(each.signature.test, each.signature))
            reason = why or f"No environment in `{FILE_NAME}` matches the job `{each.jobs[0]}`. {ELSEWHERE}"
            stored = experiments.record(job, config, ask, experiments.cannot_run(ask, reason))
            job.bot.store.runs.explain(each.ids, stored.id)
        rest = [number for each in failed[job.bot.settings.mass_failure :] for number in each.ids]
        job.bot.store.runs.set_untried(rest, ONE_OF_MANY)

    def _publish(self, job: Running) -> None:
        """Issues first, so that the pull request's comment can link to them."""
        bot, run = job.bot, self._stored(job.bot)
        if not is_mass(suspects(run), bot.settings.mass_failure):
            seen = (_occurrence(bot, run, each) for each in self._mine(run))
            IssueTracker(bot, self.repo).record([each for each in seen if each])
        elif run.on_default:
            file_mass_failure(IssueTracker(bot, self.repo), run, [each.first for each in suspects(run)])
        if run.on_default:
            digest.show_errors(bot, run)
        report(bot, self.repo, run.sha)


def _is_held(suspect: Suspect) -> bool:
    """A reason that ends with an open pull request is none: a job runs only if the pull request is open."""
    return suspect.first.untried not in ("", *UNTIL_OPEN)


def _is_unsettled(result: Result) -> bool:
    return result.blocks and not blames(result) and result.verdict is not Verdict.ERROR


def _occurrence(bot: Bot, run: CiRun, suspect: Suspect) -> Occurrence | None:
    first = suspect.first
    result = first.result
    if result is None or suspect.environment is None or (run.from_fork and is_claimed(bot, first)):
        return None
    occurrence = Occurrence(
        first.failure,
        suspect.environment,
        run.ended_at,
        result,
        first.result_id,
        commit=run.sha if run.on_default else None,
        last_green=run.base if run.on_default else None,
        intermittent=run.on_default and passed_on_same_tree(bot, run, suspect),
        run=run.url,
        pull=run.pull,
    )
    on_base = not result.blocks and result.base and result.base.failures
    if run.pull and run.base and on_base and IssueTracker(bot, run.repo).on_default(run.base):
        return replace(occurrence, commit=run.base, result=as_of_base(result))
    return occurrence
