"""Putting jobs on the DBOS queues. Any process with the database may do that."""

import contextlib
import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from dbos import error as dbos_error

from flakebot.forges.errors import RetryLater
from flakebot.server.queue.order import labels_of, place
from flakebot.server.queue.ticket import QUICK, JobArguments
from flakebot.store import Store
from flakebot.store.jobs import Backlog, JobRecord, JobState

APPLICATION = "flakebot"
WORKFLOW = "job"
# DBOS runs only workflows of its own application version. Ours is one step that takes a job's id,
# so it stays the same from release to release, and jobs queued by one finish under the next.
VERSION = "1"

_ALIVE = ("ENQUEUED", "DELAYED", "PENDING")
_GRACE = timedelta(seconds=10)


class QueueFull(RetryLater):
    """A repository has as many unfinished jobs as the operator allows."""


class Queue:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._dbos_seen = False
        self.calm = threading.Event()
        """Clear during a burst of webhooks. Those cannot wait, and all threads share one interpreter."""
        self.calm.set()

    @cached_property
    def _client(self) -> DBOSClient:
        return DBOSClient(
            system_database_engine=self._store.db.engine,
            application_name=APPLICATION,
            serializer=DBOSPortableJSONSerializer(),
            retry_connection_errors=False,
            lazy=True,
        )

    def admit(self, task: JobArguments, limit: float) -> bool:
        """`submit`, for events. Follow-ups of jobs skip the limit, or a full queue could never drain."""
        (outcome,) = self.store([task], limit)
        if isinstance(outcome, QueueFull):
            raise outcome
        if outcome:
            self.enqueue(outcome)
        return outcome is not None

    def submit(self, task: JobArguments) -> bool:
        """False if this job was submitted before."""
        return self.admit(task, math.inf)

    def store(self, tasks: Sequence[JobArguments], limit: float) -> list[JobRecord | QueueFull | None]:
        """In one transaction, and without telling DBOS. None for a job that was submitted before."""
        known = self._store.jobs.known([task.id for task in tasks])
        backlogs = self._store.jobs.backlogs() if len(known) < len(tasks) else []
        outcomes: list[JobRecord | QueueFull | None] = []
        for task in tasks:
            if task.id in known:
                outcomes.append(None)
            elif sum(each.jobs for each in backlogs if each.repo == task.repo) >= limit:
                outcomes.append(QueueFull(f"{task.repo} has reached the limit of {limit:,} unfinished jobs"))
            else:
                job = _record(task, backlogs)
                backlogs.append(Backlog(job.queue, job.repo, job.priority, job.place, job.place))
                known.add(job.id)
                outcomes.append(job)
        added = self._store.jobs.add_all([each for each in outcomes if isinstance(each, JobRecord)])
        return [None if isinstance(each, JobRecord) and each.id not in added else each for each in outcomes]

    def requeue(self, job: JobRecord, *, delay: float = 0, **changes: Any) -> None:
        """Give the job another turn, which also ends the claim of whoever has the current one."""
        changes = {"state": JobState.QUEUED, "turn": job.turn + 1, "starts": 0, **changes}
        if self._store.jobs.update(job, **changes):
            self.enqueue(replace(job, **changes), delay)

    def move(self, job: JobRecord, queue: str, note: str, concurrency: int) -> None:
        if labels_of(queue):
            self._client.register_queue(queue, worker_concurrency=max(concurrency, 1))
        at = place(queue, job.repo, job.priority, self._store.jobs.backlogs())
        self.requeue(job, queue=queue, note=note, place=at)

    def cancel(self, jobs: Sequence[JobRecord], why: str) -> int:
        """Returns how many were still to be stopped."""
        count = self._store.jobs.cancel([job.id for job in jobs], why)
        for job in jobs:
            if job.state is JobState.QUEUED:
                # It has only its goodbye left to say, which need not wait for a worker.
                self.requeue(job, queue=QUICK)
        return count

    def mend(self) -> None:
        """Enqueue jobs that DBOS does not have, after a kill or an outage between our write and its own."""
        if not self.calm.is_set():
            return
        cutoff = datetime.now(UTC) - _GRACE
        jobs = [job for job in self._store.jobs.unfinished() if job.created_at < cutoff][:500]
        if not jobs:
            return
        found = self._client.list_workflows(
            workflow_ids=[_workflow_id(job) for job in jobs], load_input=False, load_output=False
        )
        status = {workflow.workflow_id: workflow.status for workflow in found}
        for job in jobs:
            if _workflow_id(job) not in status:
                self.enqueue(job)
            elif status[_workflow_id(job)] not in _ALIVE:
                self.requeue(job)

    def forget(self, before: datetime) -> None:
        """Delete DBOS's records of turns that are over."""
        over = ["SUCCESS", "ERROR", "CANCELLED"]
        while found := self._client.list_workflows(
            status=over, end_time=before.isoformat(), limit=500, load_input=False, load_output=False
        ):
            self._client.delete_workflows([workflow.workflow_id for workflow in found])

    def enqueue(self, job: JobRecord, delay: float = 0) -> None:
        if not self._has_dbos():
            return  # No bot has started on this database yet. The first one will `mend`.
        options: EnqueueOptions = {
            "workflow_name": WORKFLOW,
            "workflow_id": _workflow_id(job),
            "queue_name": job.queue,
            "priority": job.place,
            "app_version": VERSION,
        }
        if delay:
            options["delay_seconds"] = delay
        self._client.enqueue(options, job.id, job.turn)
        with contextlib.suppress(dbos_error.DBOSException):  # This process may run no jobs.
            DBOS.wake_queue(job.queue)

    def _has_dbos(self) -> bool:
        if not self._dbos_seen:
            engine = self._store.db.engine
            schema = "dbos" if engine.dialect.name == "postgresql" else None
            self._dbos_seen = sa.inspect(engine).has_table("workflow_status", schema)
        return self._dbos_seen


def _record(task: JobArguments, backlogs: Sequence[Backlog]) -> JobRecord:
    ticket = task.ticket()
    return JobRecord(
        id=task.id,
        kind=task.kind,
        repo=task.repo,
        title=ticket.title,
        arguments=task.model_dump(mode="json"),
        queue=ticket.queue,
        priority=ticket.priority,
        number=ticket.number,
        sha=ticket.sha,
        created_at=datetime.now(UTC),
        place=place(ticket.queue, task.repo, ticket.priority, backlogs),
    )


def _workflow_id(job: JobRecord) -> str:
    return f"{job.id}#{job.turn}"
