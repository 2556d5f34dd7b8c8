"""Reading the CI history from before the bot came, and filing the costliest flakes in it when asked."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from flakebot.ci.attribution import FAILED
from flakebot.ci.environments import environment_named
from flakebot.ci.lifecycle import Occurrence
from flakebot.forges.errors import BadCredentials, Refused, RetryLater
from flakebot.forges.values import Run
from flakebot.model.question import Question
from flakebot.model.result import Progress, Result, Verdict
from flakebot.model.trial import Tally
from flakebot.render.text import plural
from flakebot.server import experiments
from flakebot.server.ci.storing import ingest
from flakebot.server.context import Bot
from flakebot.server.engines import TrialConfig, Watch
from flakebot.server.issues.tracker import IssueTracker
from flakebot.server.jobs.task import Running
from flakebot.server.queue.ticket import TRIALS
from flakebot.settings.project import ProjectSettings
from flakebot.store.flaky_tests import FlakyTest
from flakebot.store.jobs import JobRecord

log = logging.getLogger(__name__)

HISTORY = "it is from before flakebot watched"
"""Why these failures get no experiments. Without a reason they would count as waiting for them."""

# A rate limit ends after one wait. A forge that fails this often in a row is down.
_WAITS = 3


@dataclass(slots=True)
class BackfillCounts:
    read: int = 0
    known: int = 0
    """Runs that an earlier backfill had stored."""
    unreadable: int = 0

    def __str__(self) -> str:
        rest = ((self.known, "read before"), (self.unreadable, "could not be read"))
        return ", ".join([f"read {plural(self.read, 'CI run')}", *(f"{n:,} {what}" for n, what in rest if n)])


@dataclass(frozen=True)
class _Informed(Bot):
    """Knows the repository's settings. Asking again for each of a thousand runs would double the requests."""

    branch: str
    configured: ProjectSettings

    def default_branch(self, repo: str) -> str:
        return self.branch

    def project(self, repo: str) -> ProjectSettings:
        return self.configured


def read_history(
    bot: Bot, repo: str, since: datetime, watch: Watch, sleep: Callable[[float], None] = time.sleep
) -> BackfillCounts:
    """Store the runs that ended since then. Each is stored whole, so a second call can go on from here."""
    bot = _Informed(**vars(bot), branch=bot.default_branch(repo), configured=bot.project_or_default(repo))
    # Later runs are the bot's, and it would not triage one that it found stored.
    until = bot.store.notes.time(repo, "watched-since") or datetime.now(UTC)
    runs: list[Run] = []
    for run in bot.repo(repo).runs(since):
        if run.ended_at and run.ended_at < until:
            runs.append(run)
        watch(Progress(repo, f"Listing CI runs: {len(runs):,} so far", Tally(), None, 0))

    reading, red = BackfillCounts(), Tally()
    for index, run in enumerate(reversed(runs)):
        red += Tally(int(run.conclusion in FAILED), 1)
        watch(Progress(repo, f"Reading CI run {index + 1:,} of {len(runs):,}", red, None, index / len(runs)))
        if bot.store.runs.get(repo, run.id, run.attempt):
            reading.known += 1
            continue
        try:
            reading.read += _read_patiently(bot, repo, run, sleep)
        except Refused as error:
            log.warning("%s: run %d is left out: %s", repo, run.id, error)
            reading.unreadable += 1
    return reading


def _read_patiently(bot: Bot, repo: str, run: Run, sleep: Callable[[float], None]) -> bool:
    for _ in range(_WAITS):
        try:
            return _read(bot, repo, run)
        except BadCredentials:
            raise
        except RetryLater as error:
            log.warning("%s; trying again in %.0f s", error, error.after)
            sleep(error.after)
    return _read(bot, repo, run)


def _read(bot: Bot, repo: str, run: Run) -> bool:
    return ingest(bot, repo, run, held=HISTORY) is not None


def file_flake(bot: Bot, flaky: FlakyTest, since: datetime, watch: Watch) -> Result:
    """Triage a test on the default branch as it is now, so that one cured since then gets no issue."""
    repo, test = flaky.repo, flaky.test
    seen = [
        (run, job.environment, failure)
        for run in bot.store.runs.failed_since(repo, since)
        for job in run.jobs
        for failure in job.failures
        if failure.failure.signature.test == test and job.environment and not run.from_fork
    ]
    if not seen:
        return Result(test, Verdict.ERROR, "It failed only in forks, or in jobs that no environment covers.")
    run, name, failure = max(reversed(seen), key=lambda occurrence: occurrence[0].on_default)
    project, tip = bot.project(repo), bot.repo(repo).tip(bot.default_branch(repo))
    config = TrialConfig(tip, None, name, environment_named(project, name), project.profile("default"))
    # The job is in no queue. Its id only keeps this result apart from those of other backfills.
    now = datetime.now(UTC)
    job = Running(bot, JobRecord(f"backfill:{repo}:{now}", "backfill", repo, "Backfill", {}, TRIALS, 0, now))
    ask = experiments.Ask(
        "triage", Question(test, failure.failure.signature, failure.replay, message=failure.failure.message)
    )
    (stored,) = experiments.run(job, config, [ask], watch)
    if stored.result.head.failures:
        occurrence = Occurrence(failure.failure, name, now, stored.result, stored.id, commit=tip, run=run.url)
        IssueTracker(bot, repo).record([occurrence])
    return stored.result
