"""The processes that run jobs. A row goes when another process has taken over what it left."""

from dataclasses import dataclass, fields
from typing import Any

from flakebot.store.database import Database
from flakebot.store.tables import workers

LEFT = -1


@dataclass(frozen=True, slots=True)
class WorkerRecord:
    name: str
    machine: str
    labels: tuple[str, ...] = ()
    slots: int = 1
    """Jobs that may run trials at the same time."""
    beat: int = 0
    """Changes while the process lives, so no two clocks are compared. `LEFT` once it has stopped."""
    cores: tuple[int, ...] = ()
    """Those that its jobs hold."""


class Workers:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, worker: WorkerRecord) -> None:
        row: dict[str, Any] = {f.name: getattr(worker, f.name) for f in fields(worker)}
        insert = self._db.insert(workers).values(row)
        self._db.write(insert.on_conflict_do_update(index_elements=["name"], set_=row))

    def all(self) -> list[WorkerRecord]:
        return [
            WorkerRecord(**row._mapping) for row in self._db.rows(workers.select().order_by(workers.c.name))
        ]

    def live(self) -> list[WorkerRecord]:
        """One that was killed counts until it is found to be dead."""
        return [worker for worker in self.all() if worker.beat != LEFT]

    def remove(self, name: str, beat: int | None) -> None:
        """Unless it has come back meanwhile."""
        self._db.write(workers.delete().where(workers.c.name == name, workers.c.beat == beat))
