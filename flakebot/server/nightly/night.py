"""One night: scan the suite, soak the candidates, triage what fails, and write the digest.

Set-up counts against the budget but is never cut short by it, so a night can run over by one set-up.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from math import inf
from typing import ClassVar

from pydantic import TypeAdapter

from flakebot.ci.cases import CaseState
from flakebot.ci.environments import environment_named, first_environment
from flakebot.ci.lifecycle import Occurrence
from flakebot.model.errors import CannotRun, UserError
from flakebot.model.failure import Failure
from flakebot.model.question import Question
from flakebot.model.result import Result, Verdict
from flakebot.server import experiments
from flakebot.server.changed_tests import changed_tests
from flakebot.server.engines import TrialConfig, Watch
from flakebot.server.issues.patches import propose_patch
from flakebot.server.issues.tracker import IssueTracker
from flakebot.server.jobs.task import Running, Task
from flakebot.server.nightly import digest, patches
from flakebot.server.nightly.candidates import LATELY, candidates, is_crowd
from flakebot.server.nightly.last_scan import LastScan, keep_scan
from flakebot.server.nightly.plan import SCAN_SHARE, SHORTEST_STEP, Log, NightCandidate, Row, Why, share
from flakebot.server.queue.order import URGENT, USUAL, queues_served
from flakebot.server.queue.ticket import QUICK, REMOTE, TRIALS, Ticket
from flakebot.server.ticker import meanwhile
from flakebot.store.jobs import JobState

PRIORITY = 30
"""Behind all else."""
SOAKS_SHARE = 0.25
"""Of the budget. No patch is begun with less than this left."""
LOOK_INTERVAL = 2.0
# An idle worker would have taken the other job by then.
GIVE_WAY_AFTER = timedelta(seconds=3)

_LOG = TypeAdapter(Log)


class Night(Task):
    kind: ClassVar[str] = "nightly"
    slot: str
    budget: float | None = None
    """In place of the repository's."""

    def ticket(self) -> Ticket:
        return Ticket(self.slot, "Nightly triage", TRIALS, PRIORITY)

    def run(self, job: Running) -> None:
        NightTurn(job, self.budget).work()

    def abandon(self, job: Running, why: str) -> None:
        if not job.record.cancel:
            job.bot.publisher(self.repo).digest(digest.SECTION, digest.failed(why))


class NightTurn:
    """One turn at a night. It ends early, and goes back to the queue, when other work is waiting."""

    def __init__(self, job: Running, budget: float | None = None, watch: Watch | None = None) -> None:
        self._job, self._bot, self._repo, self._watch = job, job.bot, job.record.repo, watch
        self._project = self._bot.project(self._repo)
        self._profile = self._project.profile("nightly")
        self._note = f"job:{job.record.id}:night"
        stored = self._bot.store.notes.get(self._repo, self._note)
        self.log = _LOG.validate_python(stored) if stored else self._begin(budget)

    def work(self) -> Log:
        log = self.log
        if log.waiting is None:
            with self._step():
                log.waiting = candidates(self._bot, self._repo, log, self._scan())
        most = self._project.nightly.fixes
        if log.to_patch is None:
            log.to_patch = patches.to_patch(self._bot, self._repo, most)
        while log.to_patch and len(log.proposed) < most and log.left > log.budget * SOAKS_SHARE:
            with self._step():
                log.proposed += filter(None, [self._patch(log.to_patch[0])])
                del log.to_patch[0]
        while log.waiting and log.left >= min(SHORTEST_STEP, log.budget / 10):
            with self._step():
                log.rows.append(self._examine(log.waiting[0], len(log.waiting)))
                del log.waiting[0]
        publisher = self._bot.publisher(self._repo)
        # A repository with nothing to tell is spared the issue.
        if digest.has_news(log) or self._bot.store.notes.get(self._repo, "digest"):
            publisher.digest(digest.SECTION, digest.night(log), reopen=digest.has_news(log))
        return log

    def _begin(self, budget: float | None) -> Log:
        now, tip = datetime.now(UTC), self._bot.repo(self._repo).tip(self._bot.default_branch(self._repo))
        # Environments take turns: a share of the budget for each would scan none of them to its end.
        names = list(self._project.environments) or [first_environment(self._project)]
        swept = names[now.toordinal() % len(names)]
        return Log(self._job.record.id, tip, swept, now, budget or self._project.nightly.budget)

    @contextmanager
    def _step(self) -> Iterator[None]:
        """A step that is cut short is done again, but its time is spent, so that a busy night ends too."""
        started = time.monotonic()
        try:
            self._give_way(USUAL)
            self._job.check()
            with meanwhile(self._give_way, LOOK_INTERVAL):
                yield
        finally:
            self.log.spent += time.monotonic() - started
            self._bot.store.notes.set(self._repo, self._note, asdict(self.log))

    def _give_way(self, to_priority: int = URGENT) -> float:
        """A person's command does not wait for the step to end, and CI's triage only for that.

        Once for each job, since one that no worker takes must not keep the night from ending.
        """
        jobs, settings, mine = self._bot.store.jobs, self._bot.settings, self._job.record
        if mine.queue == REMOTE:  # It holds no worker's slot.
            return LOOK_INTERVAL
        served = set(queues_served(settings.labels, settings.concurrency)) - {QUICK, REMOTE}
        ahead = [
            other.id
            for other in jobs.unfinished()
            if other.state is JobState.QUEUED and other.queue in served and other.priority <= to_priority
            if other.created_at < datetime.now(UTC) - GIVE_WAY_AFTER and other.id not in self.log.gave_way_to
        ]
        if ahead:
            self.log.gave_way_to += ahead
            self._job.stop.set()
        return LOOK_INTERVAL

    def _config(self, name: str, budget: float) -> TrialConfig:
        environment = environment_named(self._project, name)
        return TrialConfig(self.log.tip, None, name, environment, replace(self._profile, budget=budget))

    def _scan(self) -> list[str]:
        """Returns the tests that changed lately, which the same engine can list."""
        log, mirror, changed = self.log, self._bot.mirror(self._repo), []
        # Attempts that were cut short come out of the scan's share, and not out of the soaks'.
        config = self._config(log.environment, max(log.budget * SCAN_SHARE - log.spent, 1))
        mirror.fetch(log.tip)
        old, paths = (
            mirror.as_of(log.tip, log.began - LATELY),
            mirror.changed_since(log.tip, log.began - LATELY),
        )
        try:
            with experiments.open_engine(self._job, config, self._watch) as engine:
                changed = changed_tests(engine, mirror, old, log.tip, paths, config.environment.root)
                log.sweep = self._bot.mask.within(engine.scan())
        except CannotRun as error:
            self._job.check()
            log.problem = self._bot.mask(str(error))
        self._job.check()
        if log.sweep:
            keep_scan(self._bot.store, LastScan(self._repo, log.tip, log.environment, log.began, log.sweep))
        return changed

    def _patch(self, issue: int) -> int | None:
        """The pull request, if a patch was proven."""
        if not (case := self._bot.store.cases.by_number(self._repo, issue)):
            return None
        self._bot.store.notes.set(self._repo, patches.note_of(case), self.log.began.isoformat())
        ask = experiments.Ask("fix", Question(case.signatures[0].test, case.signatures[0]))
        try:
            config = self._config(case.environments[0], min(self._profile.budget or inf, self.log.left / 2))
            (stored,) = experiments.run(self._job, config, [ask], self._watch)
            return propose_patch(self._bot, self._repo, issue, case, stored)
        except UserError as error:
            logging.getLogger(__name__).warning("%s: no patch for #%d: %s", self._repo, issue, error)
            return None

    def _examine(self, candidate: NightCandidate, waiting: int) -> Row:
        """What failed in the scan may need other tests to fail, so it is not soaked first."""
        log, test, tracker = self.log, candidate.test, IssueTracker(self._bot, self._repo)
        started, soak, triage = time.monotonic(), None, None
        most = self._profile.budget or log.left
        scanned = log.sweep.results if log.sweep and candidate.why is Why.SWEPT else ()
        found = next((result for result in scanned if result.test == test), None)
        failure = found.failure if found else None
        if not failure or self._is_filed(tracker, failure, candidate.environment):
            ask = experiments.Ask("soak", Question(test))
            soak, _ = self._ask(candidate, ask, share(log.left, waiting, most))
            failure = soak.failure or failure
        left = log.left - (time.monotonic() - started)
        if failure and left > 0 and not self._is_filed(tracker, failure, candidate.environment):
            ask = experiments.Ask("triage", Question(test, failure.signature))
            number: int | None
            if found and found.failure is failure and not found.blocks:
                stored = experiments.record(self._job, self._config(candidate.environment, most), ask, found)
                triage, number = stored.result, stored.id
            else:
                triage, number = self._ask(candidate, ask, min(most, max(left / 2, min(left, SHORTEST_STEP))))
            if self._deserves_issue(candidate, failure, triage):
                now = datetime.now(UTC)
                tracker.record([Occurrence(failure, candidate.environment, now, triage, number, log.tip)])
        cases = [case for case in self._bot.store.cases.all(self._repo, CaseState.OPEN) if test in case.tests]
        for case in cases if soak else ():
            tracker.refresh(case.key)
        return Row(candidate, soak, triage, cases[0].number if cases else None)

    def _ask(
        self, candidate: NightCandidate, ask: experiments.Ask, budget: float
    ) -> tuple[Result, int | None]:
        try:
            config = self._config(candidate.environment, budget)
        except CannotRun as error:  # The environment is no longer in the settings.
            return experiments.cannot_run(ask, str(error)), None
        (stored,) = experiments.run(self._job, config, [ask], self._watch)
        return stored.result, stored.id

    def _is_filed(self, tracker: IssueTracker, failure: Failure, environment: str) -> bool:
        case = tracker.filed(failure.signature)
        return bool(case and case.state is CaseState.OPEN and environment in case.environments)

    def _deserves_issue(self, candidate: NightCandidate, failure: Failure, triage: Result) -> bool:
        """A test that always fails here and never in CI says more about the sandbox than about the test."""
        swept = self.log.sweep.failures if self.log.sweep and candidate.why is Why.SWEPT else ()
        if not triage.head.failures or is_crowd(swept, self._bot.settings.mass_failure):
            return False
        in_ci = self._bot.store.runs.rate(self._repo, failure.signature.test)
        always = triage.verdict is Verdict.BROKEN or (
            triage.verdict is not Verdict.FLAKE and triage.head.failures == triage.head.runs
        )
        return not always or in_ci.failures > 0
