"""Taking jobs from the queues and seeing each to an end."""

import logging
import threading
import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from dbos import DBOS, DBOSPortableJSONSerializer

from flakebot.forges.errors import ForgeError, RetryLater
from flakebot.model.errors import UserError
from flakebot.server.context import Bot
from flakebot.server.jobs.retry import LONGEST_OUTAGE, MAX_FAULTS, MAX_STARTS, is_outage, retry
from flakebot.server.jobs.task import Moved, Running, Stopped, Task
from flakebot.server.operations.logs import current_job
from flakebot.server.queue.client import APPLICATION, VERSION, WORKFLOW
from flakebot.server.queue.order import queues_served
from flakebot.server.queue.ticket import QUICK, REMOTE, TRIALS
from flakebot.store.jobs import JobRecord, JobState

log = logging.getLogger(__name__)

QUICK_JOBS = 4
REMOTE_JOBS = 16
_BEAT = 0.5
_GIVING_WAY = 4.0


class JobRunner:
    """One to a process, since DBOS is. After a crash, the runner of the same `name` resumes its jobs."""

    def __init__(self, bot: Bot, kinds: Iterable[type[Task]], name: str) -> None:
        self.name = name
        self._bot = bot
        self._kinds = {kind.kind: kind for kind in kinds}
        self._running: dict[tuple[str, int], Running] = {}
        self._draining = threading.Event()
        self._stopped = threading.Event()

    def start(self) -> None:
        step = DBOS.step(name="run")(lambda job_id, turn: self._take(job_id, turn))
        DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)(lambda job_id, turn: step(job_id, turn))
        DBOS(
            config={
                "name": APPLICATION,
                "application_version": VERSION,
                "executor_id": self.name,
                "system_database_url": self._bot.store.db.url,
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "WARNING",
            }
        )
        settings = self._bot.settings
        DBOS.listen_queues(queues_served(settings.labels, settings.concurrency))
        DBOS.launch()
        DBOS.register_queue(QUICK, worker_concurrency=QUICK_JOBS, polling_interval_sec=0.25)
        if settings.concurrency:
            DBOS.register_queue(TRIALS, worker_concurrency=settings.concurrency)
            DBOS.register_queue(REMOTE, worker_concurrency=REMOTE_JOBS)
        threading.Thread(target=self._beat, name="job-watch", daemon=True).start()

    def stop(self, timeout: float) -> None:
        """Start nothing new, let running jobs end, and put back those that take too long."""
        self._draining.set()
        self._wait(timeout)
        for job in list(self._running.values()):
            job.stop.set()
        self._wait(10)
        self._stopped.set()
        DBOS.destroy(destroy_registry=True)

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._running and time.monotonic() < deadline:
            time.sleep(0.05)

    def _take(self, job_id: str, turn: int) -> None:
        """If the database fails under this, the workflow ends in an error and `Queue.mend` replaces it."""
        self._bot.queue.calm.wait(_GIVING_WAY)
        jobs = self._bot.store.jobs
        record = jobs.get(job_id)
        if record is None or record.turn != turn:
            return
        if self._draining.is_set():
            self._bot.queue.requeue(record, delay=2)
            return
        start = {"starts": record.starts + 1, "started_at": datetime.now(UTC), "worker": self.name}
        if not jobs.update(record, state=JobState.RUNNING, **start):
            return
        job = self._running[job_id, turn] = Running(self._bot, record)
        logged = current_job.set(record)
        try:
            self._run(job)
        except Moved as moved:
            self._bot.queue.move(record, moved.queue, moved.note, self._bot.settings.concurrency)
        except Stopped:
            self._bot.queue.requeue(record, queue=QUICK if self._cancelled(record) else record.queue)
        except Exception as error:
            self._retry(record, error)
        finally:
            del self._running[job_id, turn]
            current_job.reset(logged)

    def _run(self, job: Running) -> None:
        record = job.record
        if record.cancel:
            self._abandon(job, JobState.CANCELLED, record.cancel)
        elif record.faults >= MAX_FAULTS:
            self._abandon(job, JobState.ERROR, record.note)
        elif record.starts >= MAX_STARTS:
            self._abandon(job, JobState.ERROR, f"flakebot died {record.starts} times while running this job")
        else:
            log.info("%s: %s", record.repo, record.title)
            self._task(record).run(job)
            self._end(record, JobState.DONE, "")

    def _abandon(self, job: Running, state: JobState, why: str) -> None:
        log.warning("job %s ends as %s: %s", job.record.id, state, why)
        try:
            self._task(job.record).abandon(job, why)
        except Exception as error:
            if is_outage(error) and _age(job.record) < 2 * LONGEST_OUTAGE:
                self._bot.queue.requeue(job.record, delay=self._bot.settings.retry_delay * 6, note=why)
                return
            log.exception("job %s could not say that it ended", job.record.id)
        self._end(job.record, state, why)

    def _retry(self, record: JobRecord, error: Exception) -> None:
        first_wait = self._bot.settings.retry_delay
        then = retry(error, turn=record.turn, faults=record.faults, age=_age(record), first_wait=first_wait)
        expected = is_outage(error) or isinstance(error, UserError | ForgeError)
        note = self._bot.mask(str(error) if expected else f"a bug in flakebot: {error!r}")[:4000]
        log.warning("job %s: %s", record.id, note, exc_info=not expected)
        queue = QUICK if then.faults >= MAX_FAULTS else record.queue
        self._bot.queue.requeue(record, delay=then.delay, faults=then.faults, note=note, queue=queue)

    def _task(self, record: JobRecord) -> Task:
        if record.kind not in self._kinds:
            raise RetryLater(f"jobs of the kind `{record.kind}` wait for a newer flakebot")
        return self._kinds[record.kind].model_validate(record.arguments)

    def _end(self, record: JobRecord, state: JobState, note: str) -> None:
        self._bot.store.jobs.update(record, state=state, note=note, progress=None, ended_at=datetime.now(UTC))

    def _cancelled(self, record: JobRecord) -> bool:
        """Or given to another turn. The request may come from any process, so it is in the database."""
        now = self._bot.store.jobs.get(record.id)
        return now is None or now.cancel != record.cancel or now.turn != record.turn

    def _beat(self) -> None:
        while not self._stopped.wait(_BEAT):
            for job in list(self._running.values()):
                try:
                    if self._cancelled(job.record):
                        job.stop.set()
                    progress, job.progress = job.progress, None
                    if progress:
                        self._bot.store.jobs.update(job.record, progress=self._bot.mask.within(progress))
                except Exception as error:
                    log.warning("cannot keep up with job %s: %s", job.record.id, error)


def _age(record: JobRecord) -> timedelta:
    return datetime.now(UTC) - record.created_at
