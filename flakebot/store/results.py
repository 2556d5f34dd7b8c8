"""Every result that the engine has returned."""

from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from flakebot.model.result import Result
from flakebot.store.database import Database, number_for
from flakebot.store.tables import results, tests

ResultKind = Literal["triage", "soak", "verify", "bisect", "fix"]

# In place of a job's id, these begin the source of a result that a CI job reported.
CLAIM = "claim:"
FORK_CLAIM = "fork-claim:"


@dataclass(frozen=True, slots=True)
class StoredResult:
    repo: str
    job_id: str
    ask: str
    """Names the question within its job, so that a job that is run again does not ask it again."""
    kind: ResultKind
    environment: str
    head: str
    base: str | None
    pull: int | None
    result: Result
    created_at: datetime
    id: int = 0


class Results:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, stored: StoredResult) -> StoredResult:
        """Gives it an id. A second answer to the same ask of the same job replaces the first."""
        test = {"id": number_for(stored.repo, stored.result.test), "repo": stored.repo}
        row = {f.name: getattr(stored, f.name) for f in fields(stored) if f.name != "id"}
        row |= {"test_id": test["id"], "verdict": stored.result.verdict}
        upsert = (
            self._db.insert(results)
            .values(row)
            .on_conflict_do_update(index_elements=["job_id", "ask"], set_=row)
            .returning(results.c.id)
        )
        with self._db.engine.begin() as connection:
            name = self._db.insert(tests).values(**test, name=stored.result.test)
            connection.execute(name.on_conflict_do_nothing())
            return replace(stored, id=connection.execute(upsert).scalar_one())

    def get(self, result_id: int) -> StoredResult | None:
        return next(iter(self._load(results.c.id == result_id)), None)

    def of_job(self, job_id: str) -> list[StoredResult]:
        return self._load(results.c.job_id == job_id)

    def of_test(
        self, repo: str, test: str, *, kind: ResultKind | None = None, limit: int = 100
    ) -> list[StoredResult]:
        """Newest first."""
        of_kind = results.c.kind == kind if kind else sa.true()
        return self._load(results.c.test_id == number_for(repo, test), of_kind, limit=limit)

    def _load(self, *where: sa.ColumnElement[bool], limit: int | None = None) -> list[StoredResult]:
        columns = (results.c[f.name] for f in fields(StoredResult))
        query = sa.select(*columns).where(*where).order_by(results.c.id.desc()).limit(limit)
        return [StoredResult(*row) for row in self._db.rows(query)]
