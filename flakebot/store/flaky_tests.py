"""Which tests are flaky and what they cost, for the dashboard and `flakebot backfill`. Only reads.

Tests that fail in one job share its time. Costs leave out failures for which a pull request was blamed, jobs
that died of infrastructure, and mass failures. A green job with no report counts as a pass from the test's
first known run on.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from flakebot.ci.cases import CaseState, IssueCase
from flakebot.model.result import Cause, Verdict
from flakebot.model.trial import Tally
from flakebot.store.cases import Cases
from flakebot.store.database import Database, number_for
from flakebot.store.results import FORK_CLAIM
from flakebot.store.runs import passed_on_the_same_commit, silently_green
from flakebot.store.tables import ci_jobs, failures, outcomes, results, runs, tests

NO_ISSUE = "no-issue"
ACTIVE = (CaseState.OPEN, CaseState.WAITING, NO_ISSUE)

_MOST_JOBS = 2000
"""The latest CI jobs that a test's history is drawn from."""


class FlakeSign(StrEnum):
    """Why a test is listed, from the strongest reason to the weakest."""

    EXPERIMENT = "experiment"
    RERUN = "rerun"
    """It failed and passed in one job on one commit."""
    RECURS = "recurs"
    """On the default branch it failed, then the job passed, then it failed again."""


@dataclass(frozen=True, slots=True)
class FlakyTest:
    repo: str
    test: str
    evidence: FlakeSign | None
    """None for a test that has failed with no sign of being flaky."""
    verdict: Verdict | None
    causes: tuple[Cause, ...]
    case: IssueCase | None
    pulls: tuple[int, ...]
    """The pull requests whose CI it turned red, other than those that were shown to be at fault."""
    seconds: float
    """The time of the CI jobs that it turned red. Tests that fail together share their job's time."""
    failures: int
    last_failed: datetime | None
    """In CI or in a triage. Only an issue remembers a failure from before the days that were asked for."""
    quarantined: int
    """How many of its failures were let through by quarantine, and not by evidence."""

    @property
    def state(self) -> str:
        return self.case.state if self.case else NO_ISSUE


@dataclass(frozen=True, slots=True)
class CommitOutcome:
    """What one test did in all of a commit's CI jobs."""

    sha: str
    on_default: bool
    pull: int | None
    at: datetime
    url: str
    """The latest run in which it failed, or else the latest run."""
    tally: Tally = Tally()


class FlakyTests:
    def __init__(self, db: Database, mass_failure: int) -> None:
        """A job in which `mass_failure` tests fail is one event, and says nothing of any one of them."""
        self._db = db
        self._mass_failure = mass_failure

    def ranked(self, repos: Sequence[str], since: datetime) -> list[FlakyTest]:
        """The flaky tests and those with an issue: most pull requests blocked first, then most time lost."""
        seen = (each for repo in repos for each in self._all_in(repo, since))
        flaky = [each for each in seen if each.evidence or each.quarantined]
        return sorted(flaky, key=lambda each: (-len(each.pulls), -each.seconds, -each.failures, each.test))

    def of_test(self, repo: str, test: str, since: datetime) -> FlakyTest:
        return self._all_in(repo, since, test)[0]

    def commits(self, repo: str, test: str) -> list[CommitOutcome]:
        """Newest first. A green job with no report counts as a pass of the tests that it once ran."""
        mine = outcomes.c.test_id == number_for(repo, test)
        ran_in = sa.select(runs.c.workflow, ci_jobs.c.name, sa.func.min(runs.c.ended_at).label("first"))
        ran_in = ran_in.select_from(outcomes.join(ci_jobs).join(runs)).where(mine)
        jobs = ran_in.group_by(runs.c.workflow, ci_jobs.c.name).subquery()
        is_its_job = sa.and_(
            jobs.c.workflow == runs.c.workflow, jobs.c.name == ci_jobs.c.name, jobs.c.first <= runs.c.ended_at
        )
        query = (
            sa.select(runs.c.sha, runs.c.on_default, runs.c.pull, runs.c.ended_at, runs.c.url)
            .add_columns(outcomes.c.failed)
            .select_from(ci_jobs.join(runs).join(jobs, is_its_job))
            .outerjoin(outcomes, mine & (outcomes.c.ci_job_id == ci_jobs.c.id))
            .where(runs.c.repo == repo, outcomes.c.failed.is_not(None) | silently_green(ci_jobs))
            .order_by(runs.c.ended_at.desc())
            .limit(_MOST_JOBS)
        )
        commits: dict[tuple[str, bool], CommitOutcome] = {}
        for sha, on_default, pull, at, url, failed in self._db.rows(query):
            so_far = commits.get((sha, on_default)) or CommitOutcome(sha, on_default, pull, at, url)
            url = url if failed and not so_far.tally.failures else so_far.url
            commits[sha, on_default] = replace(
                so_far, url=url, tally=so_far.tally + Tally(int(bool(failed)), 1)
            )
        return list(commits.values())

    def _all_in(self, repo: str, since: datetime, only: str | None = None) -> list[FlakyTest]:
        failed: dict[str, list[Any]] = defaultdict(list)
        for row in self._failures(repo, since, only):
            failed[row.test].append(row)
        # Of a test's several cases, the one that still needs attention speaks for it.
        by_urgency = sorted(
            Cases(self._db).all(repo), key=lambda case: (case.state in ACTIVE, case.last_seen)
        )
        cases = {test: case for case in by_urgency for test in case.tests}
        flakes = self._proven_flakes(repo, since, only)
        names = [only] if only is not None else failed.keys() | cases.keys() | flakes.keys()
        return [
            self._flaky_test(repo, name, failed[name], cases.get(name), flakes.get(name)) for name in names
        ]

    def _flaky_test(
        self, repo: str, test: str, rows: Sequence[Any], case: IssueCase | None, flake: Any
    ) -> FlakyTest:
        red = {row.job_id: row for row in rows if not row.retried}.values()
        evidence = None
        if case or flake:
            evidence = FlakeSign.EXPERIMENT
        elif any(row.retried or row.passed_too for row in rows):
            evidence = FlakeSign.RERUN
        elif self._recurs(repo, [row for row in red if row.on_default]):
            evidence = FlakeSign.RECURS
        seen = [row.ended_at for row in rows]
        seen += [case.last_seen] if case else []
        seen += [flake.created_at] if flake else []
        return FlakyTest(
            repo=repo,
            test=test,
            evidence=evidence,
            verdict=case.verdict if case else Verdict.FLAKE if flake else None,
            causes=case.causes if case else flake.result.causes if flake else (),
            case=case,
            pulls=tuple(sorted({row.pull for row in red if row.pull})),
            seconds=sum(row.seconds / row.failed_tests for row in red),
            failures=len({row.job_id for row in rows}),
            last_failed=max(seen, default=None),
            quarantined=sum(row.verdict == Verdict.QUARANTINED for row in rows),
        )

    def _failures(self, repo: str, since: datetime, only: str | None) -> list[Any]:
        """The failures that may be the test's own doing: not a change's, a runner's or an outage's."""
        in_window = (runs.c.repo == repo, runs.c.ended_at >= since)
        crowd = (
            sa.select(
                failures.c.ci_job_id, sa.func.count(failures.c.test_id.distinct()).label("failed_tests")
            )
            .select_from(failures.join(ci_jobs).join(runs))
            .where(*in_window)
            .group_by(failures.c.ci_job_id)
            .subquery()
        )
        blamed = runs.c.pull.is_not(None) & results.c.verdict.in_((Verdict.REGRESSION, Verdict.NEW_FLAKE))
        query = (
            sa.select(tests.c.name.label("test"), failures.c.retried, crowd.c.failed_tests)
            .add_columns(ci_jobs.c.id.label("job_id"), ci_jobs.c.name.label("job"), ci_jobs.c.seconds)
            .add_columns(runs.c.workflow, runs.c.pull, runs.c.on_default, runs.c.ended_at, results.c.verdict)
            .add_columns(passed_on_the_same_commit().label("passed_too"))
            .select_from(failures.join(ci_jobs).join(runs).outerjoin(results))
            .join(crowd, crowd.c.ci_job_id == ci_jobs.c.id)
            .join(tests, tests.c.id == failures.c.test_id)
            .where(*in_window, ci_jobs.c.infrastructure == "", crowd.c.failed_tests < self._mass_failure)
            .where(results.c.verdict.is_(None) | ~blamed, _about(failures, repo, only))
        )
        return self._db.rows(query)

    def _recurs(self, repo: str, rows: Sequence[Any]) -> bool:
        times = defaultdict(list)
        for row in rows:
            times[row.workflow, row.job].append(row.ended_at)
        green = sa.select(ci_jobs.c.id).join(runs).where(runs.c.repo == repo, runs.c.on_default)
        return any(
            self._db.rows(
                green.where(runs.c.workflow == workflow, ci_jobs.c.name == job)
                .where(ci_jobs.c.conclusion == "success", runs.c.ended_at.between(min(at), max(at)))
                .limit(1)
            )
            for (workflow, job), at in times.items()
            if len(at) > 1
        )

    def _proven_flakes(self, repo: str, since: datetime, only: str | None) -> dict[str, Any]:
        latest = (
            sa.select(sa.func.max(results.c.id))
            .where(results.c.repo == repo, results.c.verdict == Verdict.FLAKE, results.c.created_at >= since)
            .where(_about(results, repo, only), ~results.c.job_id.startswith(FORK_CLAIM))
            .group_by(results.c.test_id)
        )
        rows = self._db.rows(
            sa.select(results.c.result, results.c.created_at).where(results.c.id.in_(latest))
        )
        return {row.result.test: row for row in rows}


def _about(table: sa.Table, repo: str, test: str | None) -> sa.ColumnElement[bool]:
    return sa.true() if test is None else table.c.test_id == number_for(repo, test)
