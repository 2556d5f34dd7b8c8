"""CI history: runs, their jobs, and what each test did in them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from flakebot.ci.runs import MERGED, CiFailure, CiJob, CiRun, surely_same
from flakebot.model.failure import Signature
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Tally
from flakebot.store.database import Database, number_for
from flakebot.store.tables import ci_jobs, failures, outcomes, results, runs, tests


@dataclass(frozen=True, slots=True)
class Appearance:
    """One test in one CI job."""

    failed: bool
    sha: str
    ended_at: datetime
    on_default: bool
    pull: int | None
    job: str
    environment: str | None
    seconds: float
    """The whole job's time, which is what a rerun costs."""
    url: str


@dataclass(frozen=True, slots=True)
class Precedent:
    """Where a failure was shown to be intermittent."""

    sha: str
    workflow: str
    job: str


class Runs:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, run: CiRun) -> bool:
        """Store all of a run or nothing. False if it was there already."""
        insert = self._db.insert(runs).values(_columns(run, runs)).on_conflict_do_nothing()
        with self._db.engine.begin() as connection:
            run_id = connection.scalar(insert.returning(runs.c.id))
            if run_id is None:
                return False
            for job in run.jobs:
                self._add_job(connection, run.repo, run_id, job)
        return True

    def _add_job(self, connection: sa.Connection, repo: str, run_id: int, job: CiJob) -> None:
        insert = ci_jobs.insert().values(**_columns(job, ci_jobs), run_id=run_id)
        job_id = connection.scalar(insert.returning(ci_jobs.c.id))
        failed = {each.failure.signature.test for each in job.failures}
        # In key order, so that two writers lock the rows of `tests` in the same order.
        names = sorted((number_for(repo, name), name) for name in {*job.passed, *failed})
        if names:
            connection.execute(
                self._db.insert(tests).on_conflict_do_nothing(),
                [{"id": key, "repo": repo, "name": name} for key, name in names],
            )
            connection.execute(
                outcomes.insert(),
                [{"test_id": key, "ci_job_id": job_id, "failed": name in failed} for key, name in names],
            )
        if job.failures:
            rows = [
                _columns(each, failures)
                | {"ci_job_id": job_id, "test_id": number_for(repo, each.failure.signature.test)}
                for each in job.failures
            ]
            connection.execute(failures.insert(), rows)

    def get(self, repo: str, forge_id: int, attempt: int) -> CiRun | None:
        found = self._load(runs.c.repo == repo, runs.c.forge_id == forge_id, runs.c.attempt == attempt)
        return found[0] if found else None

    def on_commit(self, repo: str, sha: str) -> list[CiRun]:
        """Every attempt of every workflow, oldest first."""
        return self._load(runs.c.repo == repo, runs.c.sha == sha)

    def failed_since(self, repo: str, since: datetime) -> list[CiRun]:
        """Runs in which a test failed, oldest first."""
        has_failure = sa.exists().where(ci_jobs.c.run_id == runs.c.id, failures.c.ci_job_id == ci_jobs.c.id)
        return self._load(runs.c.repo == repo, runs.c.ended_at >= since, has_failure)

    def _load(self, *where: sa.ColumnElement[bool]) -> list[CiRun]:
        run_rows = self._db.rows(runs.select().where(*where).order_by(runs.c.ended_at, runs.c.attempt))
        chosen = ci_jobs.c.run_id.in_([row.id for row in run_rows])
        failed, jobs = defaultdict(list), defaultdict(list)
        query = sa.select(failures, results.c.result).select_from(failures.join(ci_jobs).outerjoin(results))
        for row in self._db.rows(query.where(chosen).order_by(failures.c.id)):
            failed[row.ci_job_id].append(CiFailure(**_fields(row, CiFailure)))
        for row in self._db.rows(ci_jobs.select().where(chosen).order_by(ci_jobs.c.id)):
            jobs[row.run_id].append(CiJob(**_fields(row, CiJob), failures=tuple(failed[row.id])))
        return [CiRun(**_fields(row, CiRun), jobs=tuple(jobs[row.id])) for row in run_rows]

    def explain(self, failure_ids: Sequence[int], result_id: int) -> None:
        update = failures.update().where(failures.c.id.in_(failure_ids))
        self._db.write(update.values(result_id=result_id, untried=""))

    def forget(self, failure_ids: Sequence[int], why: str) -> None:
        """Their results no longer hold, so they are untried again."""
        update = failures.update().where(failures.c.id.in_(failure_ids))
        self._db.write(update.values(result_id=None, untried=why))

    def move(self, run: CiRun, pull: int, base: str | None, *, from_fork: bool) -> None:
        """Make the run that pull request's."""
        which = (runs.c.repo == run.repo, runs.c.forge_id == run.forge_id, runs.c.attempt == run.attempt)
        self._db.write(runs.update().where(*which).values(pull=pull, base=base, from_fork=from_fork))

    def set_untried(self, failure_ids: Sequence[int], why: str) -> None:
        """With an empty reason the failures wait for experiments again."""
        self._db.write(failures.update().where(failures.c.id.in_(failure_ids)).values(untried=why))

    def history(self, repo: str, test: str, limit: int = 1000) -> list[Appearance]:
        """The latest appearances of a test, newest first."""
        columns = (
            *(outcomes.c.failed, runs.c.sha, runs.c.ended_at, runs.c.on_default, runs.c.pull),
            *(ci_jobs.c.name, ci_jobs.c.environment, ci_jobs.c.seconds, runs.c.url),
        )
        query = (
            sa.select(*columns)
            .select_from(outcomes.join(ci_jobs).join(runs))
            .where(outcomes.c.test_id == number_for(repo, test))
            .order_by(outcomes.c.ci_job_id.desc())
            .limit(limit)
        )
        return sorted((Appearance(*row) for row in self._db.rows(query)), key=_time, reverse=True)

    def rate(self, repo: str, test: str) -> Tally:
        """On the default branch. A green job with no report counts as a pass of the tests it once ran."""
        return self.rates(repo, [test])[0]

    def rates(self, repo: str, names: Sequence[str]) -> list[Tally]:
        """The `rate` of each of a page of tests, with one pass over the green jobs for all."""
        latest = (
            sa.select(outcomes.c.failed, ci_jobs.c.name, runs.c.ended_at)
            .select_from(outcomes.join(ci_jobs).join(runs))
            .where(outcomes.c.test_id == sa.bindparam("test"), runs.c.on_default)
            .order_by(outcomes.c.ci_job_id.desc())
            .limit(1000)
            .subquery()
        )
        sums = (sa.func.count().filter(latest.c.failed), sa.func.count(), sa.func.min(latest.c.ended_at))
        by_job = sa.select(latest.c.name, *sums).group_by(latest.c.name)
        with self._db.engine.connect() as connection:
            seen = {
                name: connection.execute(by_job, {"test": number_for(repo, name)}).all() for name in names
            }
        reported, silent, starts = {}, [], []
        for name, rows in seen.items():
            if rows:
                jobs, failed, ran, first = zip(*rows, strict=True)
                reported[name] = Tally(sum(failed), sum(ran))
                silent.append(sa.func.count().filter(ci_jobs.c.name.in_(jobs), runs.c.ended_at >= min(first)))
                starts.append(min(first))
        if reported:
            green = sa.select(*silent).select_from(ci_jobs.join(runs)).where(silently_green(ci_jobs))
            green = green.where(runs.c.repo == repo, runs.c.on_default, runs.c.ended_at >= min(starts))
            for name, passes in zip(reported, self._db.rows(green)[0], strict=True):
                reported[name] += Tally(0, passes)
        return [reported.get(name, Tally()) for name in names]

    def intermittent_on_default(self, repo: str, signature: Signature, since: datetime) -> list[Precedent]:
        """Where on the default branch this very failure came and went, in CI or in trials. Newest first."""
        query = (
            sa.select(failures.c.failure, failures.c.retried, results.c.result)
            .add_columns(runs.c.sha, runs.c.workflow, ci_jobs.c.name)
            .add_columns(passed_on_the_same_commit().label("passed_too"))
            .select_from(failures.join(ci_jobs).join(runs).outerjoin(results))
            .where(sa.func.coalesce(results.c.verdict, "").not_in((Verdict.REGRESSION, Verdict.BROKEN)))
            .where(failures.c.test_id == number_for(repo, signature.test))
            .where(ci_jobs.c.infrastructure == "", runs.c.on_default, runs.c.ended_at >= since)
            .order_by(runs.c.ended_at.desc())
        )
        found = (
            Precedent(row.sha, row.workflow, row.name)
            for row in self._db.rows(query)
            if surely_same(row.failure.signature, signature)
            if row.retried or row.passed_too or _came_and_went(row.result, signature)
        )
        return list(dict.fromkeys(found))


def _came_and_went(result: Result | None, signature: Signature) -> bool:
    if result is None or (result.failure and not result.failure.signature.matches(signature)):
        return False
    if result.quarantine:  # Its few retries had no audit and no control.
        return False
    flaky = result.verdict in (Verdict.FLAKE, Verdict.NEW_FLAKE)
    return result.head.failures > 0 and (flaky or result.head.passes > 0)


def silently_green(jobs: sa.FromClause) -> sa.ColumnElement[bool]:
    return (jobs.c.conclusion == "success") & ~jobs.c.reported


def passed_on_the_same_commit() -> sa.Exists:
    """For a row of `failures`: whether another execution of its job passed the test."""
    run, job = runs.alias(), ci_jobs.alias()
    passed = sa.exists().where(
        outcomes.c.test_id == failures.c.test_id, outcomes.c.ci_job_id == job.c.id, ~outcomes.c.failed
    )
    return sa.exists().where(
        *(run.c.repo == runs.c.repo, run.c.sha == runs.c.sha, run.c.workflow == runs.c.workflow),
        # As in `CiRun.same_tree`: two runs for one pull request may have been merged with different bases.
        (run.c.forge_id == runs.c.forge_id) | ((run.c.event != MERGED) & (runs.c.event != MERGED)),
        *(job.c.run_id == run.c.id, job.c.name == ci_jobs.c.name, job.c.id != ci_jobs.c.id),
        silently_green(job) | passed.correlate(failures, job),
    )


def _time(appearance: Appearance) -> datetime:
    return appearance.ended_at


def _columns(value: Any, table: sa.Table) -> dict[str, Any]:
    return {f.name: getattr(value, f.name) for f in fields(value) if f.name in table.c and f.name != "id"}


def _fields(row: Any, shape: Any) -> Mapping[str, Any]:
    return {f.name: row._mapping[f.name] for f in fields(shape) if f.name in row._mapping}
