"""Noticing that a worker is dead, and that a job waits for a worker that does not come."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from dbos import DBOS

from flakebot.server.context import Bot
from flakebot.server.jobs.retry import MAX_FAULTS, is_outage
from flakebot.server.queue.order import labels_of
from flakebot.server.queue.ticket import QUICK
from flakebot.store.jobs import JobState
from flakebot.store.workers import LEFT

log = logging.getLogger(__name__)


@dataclass
class Unchanged:
    """Tells which of some values have stayed the same for `timeout` seconds, by the observer's own clock."""

    timeout: float
    _since: dict[tuple[str, int | None], float] = field(default_factory=dict)

    def still(self, values: Mapping[str, int | None], now: float) -> list[str]:
        self._since = {each: self._since.get(each, now) for each in values.items()}
        return [name for (name, _), since in self._since.items() if now - since >= self.timeout]


class FleetMonitor:
    """Every process keeps one. Several may act on the same death, since only one can move a job's turn on."""

    def __init__(self, bot: Bot, name: str) -> None:
        self._bot, self._name = bot, name
        self._beats = Unchanged(bot.settings.takeover)
        self._unserved = Unchanged(bot.settings.worker_wait)

    def look(self) -> None:
        try:
            self._take_over()
            self._give_up_waiting()
        except Exception as error:
            # While the database is away nobody can beat, so that silence is no sign of death.
            self._beats.still({}, time.monotonic())
            log.warning("cannot look after the fleet: %s", error, exc_info=not is_outage(error))

    def _take_over(self) -> None:
        store = self._bot.store
        beats: dict[str, int | None] = {job.worker: None for job in store.jobs.running()}
        beats |= {worker.name: worker.beat for worker in store.workers.all()}
        beats.pop(self._name, None)
        left = (name for name, beat in beats.items() if beat == LEFT)
        for name in {*self._beats.still(beats, time.monotonic()), *left}:
            for job in store.jobs.running():
                if job.worker == name:
                    log.warning("worker %s is gone; job %s goes back to its queue", name, job.id)
                    # The new turn also stops a worker that was only paused, once it wakes.
                    self._bot.queue.requeue(job, starts=job.starts, progress=None)
            # It may have taken a job off a queue and died before it recorded so.
            DBOS.recover_workflows([name])
            store.workers.remove(name, beats[name])

    def _give_up_waiting(self) -> None:
        store = self._bot.store
        offered = [set(worker.labels) for worker in store.workers.live() if worker.slots]
        queues = {each.queue for each in store.jobs.backlogs()} - {QUICK}
        unserved = (queue for queue in queues if not any(labels_of(queue) <= labels for labels in offered))
        for queue in self._unserved.still(dict.fromkeys(unserved), time.monotonic()):
            wanted = ", ".join(f"`{label}`" for label in sorted(labels_of(queue)))
            what = f"with the labels {wanted}" if wanted else "that runs trials"
            why = f"no worker {what} has come in {self._bot.settings.worker_wait:g} s; start one"
            for job in store.jobs.unfinished():
                if job.queue == queue and job.state is JobState.QUEUED:
                    self._bot.queue.requeue(job, queue=QUICK, faults=MAX_FAULTS, note=why)
