"""Storing the jobs of a burst of webhooks together, since one transaction each could not keep up."""

import logging
import threading
import time
from collections import deque
from concurrent.futures import Future

from flakebot.server.queue.client import Queue, QueueFull
from flakebot.server.queue.ticket import JobArguments
from flakebot.store.jobs import JobRecord

log = logging.getLogger(__name__)

BETWEEN_WRITES = 0.1
BURST = 3
"""New jobs in one write."""
# How long a burst counts as going on, through a write or two with fewer jobs.
LULL = 0.5


class Inbox:
    """A stored job is safe: `Queue.mend` would find it. So DBOS is told afterwards, as time allows."""

    def __init__(self, queue: Queue, limit: int) -> None:
        self._queue, self._limit = queue, limit
        self._offered: list[tuple[JobArguments, Future[bool]]] = []
        self._lock = threading.Lock()
        self._busy = False

    def offer(self, task: JobArguments) -> Future[bool]:
        """Resolves as `Queue.admit` would, once the job is stored."""
        answer: Future[bool] = Future()
        answer.set_running_or_notify_cancel()  # A sender that hangs up does not take its event back.
        with self._lock:
            self._offered.append((task, answer))
            if not self._busy:
                self._busy = True
                threading.Thread(target=self._work, name="inbox", daemon=True).start()
        return answer

    def _work(self) -> None:
        stored: deque[JobRecord] = deque()
        burst_ends = 0.0
        while True:
            with self._lock:
                batch, self._offered = self._offered, []
                if not batch and not stored:
                    self._busy = False
                    self._queue.calm.set()
                    return
            new = self._store(batch) if batch else []
            stored.extend(new)
            now = time.monotonic()
            if len(new) >= BURST:
                burst_ends = now + LULL
                self._queue.calm.clear()
            elif now > burst_ends:
                self._queue.calm.set()
            due = now + BETWEEN_WRITES
            try:
                while stored and time.monotonic() < due:
                    self._queue.enqueue(stored.popleft())
                    if now < burst_ends:
                        break
            except Exception as error:
                log.warning("%d stored jobs are left to be queued later: %s", len(stored) + 1, error)
                stored.clear()
            time.sleep(max(due - time.monotonic(), 0))

    def _store(self, batch: list[tuple[JobArguments, Future[bool]]]) -> list[JobRecord]:
        try:
            outcomes = self._queue.store([task for task, _ in batch], self._limit)
        except Exception as error:
            for _, answer in batch:
                answer.set_exception(error)
            return []
        for (_, answer), outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, QueueFull):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome is not None)
        return [outcome for outcome in outcomes if isinstance(outcome, JobRecord)]
