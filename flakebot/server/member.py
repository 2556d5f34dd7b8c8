"""This process's place in the fleet: its heartbeat, and the cores that its jobs hold."""

import logging
import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from flakebot.executors.cores import allowed_cores
from flakebot.server.ticker import meanwhile
from flakebot.settings.bot import BotSettings
from flakebot.store import Store
from flakebot.store.workers import LEFT, WorkerRecord

log = logging.getLogger(__name__)

BEATS = 6
"""Within the time after which silence is taken for death."""
_PAUSE = 0.5


def this_machine() -> str:
    """Containers share their host's boot id, as they share its cores."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return socket.gethostname()


def free_cores(allowed: Sequence[int], neighbours: Sequence[WorkerRecord], least: int) -> tuple[int, ...]:
    """An equal share for each job that the machine may run at once. Empty while too many are taken."""
    share = len(allowed) // max(sum(each.slots for each in neighbours), 1)
    wanted = min(max(share, least), len(allowed))
    taken = {core for each in neighbours for core in each.cores}
    free = [core for core in allowed if core not in taken]
    return tuple(free[:wanted]) if len(free) >= wanted else ()


class Member:
    def __init__(self, settings: BotSettings, store: Store) -> None:
        self._store = store
        self._interval = settings.takeover / BEATS
        self._row = WorkerRecord("", this_machine(), settings.labels, settings.concurrency, LEFT)
        self._held: list[tuple[int, ...]] = []
        self._lock = threading.Lock()

    @property
    def present(self) -> bool:
        return self._row.beat != LEFT

    @contextmanager
    def joined(self, name: str) -> Iterator[None]:
        def beat() -> float:
            self._try_to_write(secrets.randbits(31))
            return self._interval

        self._row = replace(self._row, name=name)
        self._write(secrets.randbits(31))
        try:
            with meanwhile(beat, self._interval, "heartbeat"):
                yield
        finally:
            self._try_to_write(LEFT)

    @contextmanager
    def cores(self, least: int, check: Callable[[], None]) -> Iterator[None]:
        """Wait for cores that no other job on this machine uses, and keep this thread to them.

        Threads, trials and burners inherit that, so one job's load is never another's quiet condition.
        `check` is called while waiting, and raises to give up.
        """
        allowed = allowed_cores()
        while not (mine := self._claim(allowed or [0], least)):
            check()
            threading.Event().wait(_PAUSE)
        try:
            if allowed:
                os.sched_setaffinity(0, mine)
            yield
        finally:
            self._held.remove(mine)
            self._try_to_write()
            if allowed:
                os.sched_setaffinity(0, allowed)

    def _claim(self, allowed: Sequence[int], least: int) -> tuple[int, ...]:
        with self._store.db.lock("cores", self._row.machine):
            others = [each for each in self._store.workers.live() if each.name != self._row.name]
            neighbours = [self._now(), *(each for each in others if each.machine == self._row.machine)]
            mine = free_cores(allowed, neighbours, least) if len(self._held) < self._row.slots else ()
            if mine:
                self._held.append(mine)
                try:
                    self._write()
                except BaseException:
                    self._held.remove(mine)
                    raise
            return mine

    def _now(self) -> WorkerRecord:
        return replace(self._row, cores=tuple(core for held in list(self._held) for core in held))

    def _write(self, beat: int | None = None) -> None:
        with self._lock:
            if beat is not None:
                self._row = replace(self._row, beat=beat)
            self._store.workers.put(self._now())

    def _try_to_write(self, beat: int | None = None) -> None:
        """The next beat makes up for one that fails."""
        try:
            self._write(beat)
        except SQLAlchemyError as error:
            log.warning("cannot tell the fleet about this process: %s", error)
