"""CI history: runs, their jobs, and what each test did in them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from flakebot.model.failure import Failure, Signature
from flakebot.model.question import Replay
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Tally
from flakebot.store.database import Database, number_for
from flakebot.store.tables import ci_jobs, failures, outcomes, results, runs, tests


@dataclass(frozen=True, slots=True)
class CiFailure:
    failure: Failure
    replay: Replay = Replay()
    retried: bool = False
    """The job's own retry passed, so this failure did not turn it red."""
    untried: str = ""
    """Why it gets no experiments. With neither this nor a result, it is waiting for them."""
    result: Result | None = None
    result_id: int | None = None
    id: int = 0


@dataclass(frozen=True, slots=True)
class CiJob:
    name: str
    environment: str | None
    conclusion: str
    seconds: float = 0.0
    url: str = ""
    reported: bool = False
    """A report listed the tests that passed, too."""
    infrastructure: str = ""
    cut_short: str = ""
    """How we know that tests went unrun, if they did."""
    failures: tuple[CiFailure, ...] = ()
    passed: Sequence[str] = field(default=(), compare=False)
    """Written by `Runs.add`, and read back only through `Runs.history`."""

    @property
    def failed(self) -> bool:
        return self.conclusion in ("failure", "timed_out")


@dataclass(frozen=True, slots=True)
class CiRun:
    """One attempt of a workflow run, with the jobs that ran in that attempt."""

    repo: str
    forge_id: int
    attempt: int
    workflow: str
    sha: str
    conclusion: str
    ended_at: datetime
    url: str = ""
    event: str = "push"
    on_default: bool = False
    pull: int | None = None
    from_fork: bool = False
    head: str | None = None
    """What CI checked out. Only for a failed run is it looked up, and `base` with it."""
    base: str | None = None
    merge: bool = False
    """`base` must be merged into `head` to get the tree that CI ran."""
    jobs: tuple[CiJob, ...] = ()

    @property
    def green(self) -> set[str]:
        """The names of the jobs that passed. Jobs of a matrix may share a name, and then all must have."""
        return {job.name for job in self.jobs} - {
            job.name for job in self.jobs if job.conclusion != "success"
        }

    def same_tree(self, other: "CiRun") -> bool:
        """Two runs for one pull request head may have been merged with different bases."""
        plain = "pull_request" not in (self.event, other.event)
        return self.forge_id == other.forge_id or (self.sha == other.sha and plain)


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
        # Summed by the database, since a page of the dashboard asks for fifty tests.
        latest = (
            sa.select(outcomes.c.failed, ci_jobs.c.name, runs.c.ended_at)
            .select_from(outcomes.join(ci_jobs).join(runs))
            .where(outcomes.c.test_id == number_for(repo, test), runs.c.on_default)
            .order_by(outcomes.c.ci_job_id.desc())
            .limit(1000)
            .subquery()
        )
        sums = (sa.func.count().filter(latest.c.failed), sa.func.count(), sa.func.min(latest.c.ended_at))
        seen = self._db.rows(sa.select(latest.c.name, *sums).group_by(latest.c.name))
        if not seen:
            return Tally()
        jobs, failed, ran, first = zip(*seen, strict=True)
        green = (
            sa.select(sa.func.count())
            .select_from(ci_jobs.join(runs))
            .where(runs.c.repo == repo, runs.c.on_default, runs.c.ended_at >= min(first))
            .where(ci_jobs.c.name.in_(jobs))
            .where(ci_jobs.c.conclusion == "success", ~ci_jobs.c.reported)
        )
        return Tally(sum(failed), sum(ran) + self._db.rows(green)[0][0])

    def failed_on_default(
        self, repo: str, signature: Signature, environment: str, since: datetime
    ) -> set[str]:
        """The default branch's commits on which CI saw this signature.

        A failure that was found to happen every time is no sign of flakiness, and is left out.
        """
        query = (
            sa.select(failures.c.failure, runs.c.sha)
            .select_from(failures.join(ci_jobs).join(runs).outerjoin(results))
            .where(sa.func.coalesce(results.c.verdict, "").not_in((Verdict.REGRESSION, Verdict.BROKEN)))
            .where(failures.c.test_id == number_for(repo, signature.test))
            .where(ci_jobs.c.environment == environment, runs.c.on_default, runs.c.ended_at >= since)
        )
        return {row.sha for row in self._db.rows(query) if row.failure.signature.matches(signature)}


def _time(appearance: Appearance) -> datetime:
    return appearance.ended_at


def _columns(value: Any, table: sa.Table) -> dict[str, Any]:
    return {f.name: getattr(value, f.name) for f in fields(value) if f.name in table.c and f.name != "id"}


def _fields(row: Any, shape: Any) -> Mapping[str, Any]:
    return {f.name: row._mapping[f.name] for f in fields(shape) if f.name in row._mapping}
