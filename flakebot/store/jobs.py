"""What each job is to do, its state, and its live progress. DBOS only decides who runs it, and when."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from flakebot.model.result import Progress
from flakebot.store.database import Database
from flakebot.store.tables import jobs


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"
    ERROR = "error"


UNFINISHED = (JobState.QUEUED, JobState.RUNNING)


@dataclass(frozen=True, slots=True)
class JobRecord:
    id: str
    kind: str
    repo: str
    title: str
    arguments: dict[str, Any]
    queue: str
    priority: int
    created_at: datetime
    number: int | None = None
    """The pull request or issue that it is for."""
    sha: str | None = None
    """The pull request's head that it is for. A push of another head cancels it."""
    state: JobState = JobState.QUEUED
    turn: int = 0
    """How often it has gone back to the queue."""
    starts: int = 0
    """Starts within this turn. More than one means that a process died under it."""
    faults: int = 0
    """Turns that ended in an unexpected exception."""
    cancel: str = ""
    """Why it was asked to stop, if it was."""
    note: str = ""
    """Why it is waiting, or why it failed."""
    worker: str = ""
    progress: Progress | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    place: int = 1
    """In its queue. It keeps that from turn to turn."""


@dataclass(frozen=True, slots=True)
class Backlog:
    """One repository's unfinished jobs of one priority in one queue, and the places that they span."""

    queue: str
    repo: str
    priority: int
    first: int
    last: int
    jobs: int = 1


class Jobs:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, job: JobRecord) -> bool:
        """False if a job with this id was added before."""
        return bool(self.add_all([job]))

    def add_all(self, new: Sequence[JobRecord]) -> set[str]:
        """The ids that were not there before."""
        if not new:
            return set()
        rows = [{f.name: getattr(job, f.name) for f in fields(job)} for job in new]
        insert = self._db.insert(jobs).on_conflict_do_nothing().returning(jobs.c.id)
        with self._db.engine.begin() as connection:
            return set(connection.scalars(insert, rows))

    def known(self, job_ids: Sequence[str]) -> set[str]:
        return {row.id for row in self._db.rows(sa.select(jobs.c.id).where(jobs.c.id.in_(job_ids)))}

    def get(self, job_id: str) -> JobRecord | None:
        return next(iter(self._load(jobs.c.id == job_id)), None)

    def unfinished(self, repo: str | None = None, number: int | None = None) -> list[JobRecord]:
        """Oldest first."""
        return self._load(jobs.c.state.in_(UNFINISHED), *_about(repo, number))[::-1]

    def running(self) -> list[JobRecord]:
        return self._load(jobs.c.state == JobState.RUNNING)

    def backlogs(self) -> list[Backlog]:
        groups = (jobs.c.queue, jobs.c.repo, jobs.c.priority)
        sums = (sa.func.min(jobs.c.place), sa.func.max(jobs.c.place), sa.func.count())
        query = sa.select(*groups, *sums).group_by(*groups)
        return [Backlog(*row) for row in self._db.rows(query.where(jobs.c.state.in_(UNFINISHED)))]

    def recent(self, repo: str | None = None, number: int | None = None, limit: int = 50) -> list[JobRecord]:
        """In any state, newest first."""
        return self._load(*_about(repo, number), limit=limit)

    def ended(self, repos: Sequence[str], chores: str, limit: int) -> list[JobRecord]:
        """The last to end first. Of the queue named `chores`, only those that went wrong."""
        matters = (jobs.c.queue != chores) | (jobs.c.state == JobState.ERROR)
        over = (jobs.c.repo.in_(repos), jobs.c.state.not_in(UNFINISHED), matters)
        return self._load(*over, limit=limit, by=jobs.c.ended_at)

    def update(self, job: JobRecord, **changes: Any) -> bool:
        """False if the job has ended or gone on to another turn, so that a stale runner changes nothing."""
        current = (jobs.c.id == job.id, jobs.c.turn == job.turn, jobs.c.state.in_(UNFINISHED))
        return self._db.write(jobs.update().where(*current).values(changes)) == 1

    def cancel(self, job_ids: Sequence[str], why: str) -> int:
        """Ask jobs to stop. Whoever runs each one ends it. Returns how many were asked."""
        waiting = (jobs.c.id.in_(job_ids), jobs.c.state.in_(UNFINISHED), jobs.c.cancel == "")
        return self._db.write(jobs.update().where(*waiting).values(cancel=why))

    def _load(
        self, *where: sa.ColumnElement[bool], limit: int | None = None, by: sa.Column[Any] = jobs.c.created_at
    ) -> list[JobRecord]:
        query = jobs.select().where(*where).order_by(by.desc()).limit(limit)
        return [JobRecord(**{**row._mapping, "state": JobState(row.state)}) for row in self._db.rows(query)]


def _about(repo: str | None, number: int | None) -> list[sa.ColumnElement[bool]]:
    wanted = ((jobs.c.repo, repo), (jobs.c.number, number))
    return [column == value for column, value in wanted if value is not None]
