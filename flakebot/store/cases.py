"""The failures that have an issue, or are waiting for one."""

from dataclasses import asdict
from datetime import datetime

import sqlalchemy as sa
from pydantic import TypeAdapter

from flakebot.ci.cases import CaseState, IssueCase
from flakebot.store.database import Database
from flakebot.store.tables import cases

CASE = TypeAdapter(IssueCase)


class Cases:
    def __init__(self, db: Database) -> None:
        self._db = db

    def save(self, repo: str, case: IssueCase) -> None:
        row = {
            "number": case.number,
            "state": case.state,
            "opened_at": case.opened_at,
            "record": asdict(case),
        }
        insert = self._db.insert(cases).values(repo=repo, key=case.key, **row)
        self._db.write(insert.on_conflict_do_update(index_elements=["repo", "key"], set_=row))

    def remove(self, repo: str, key: str) -> None:
        self._db.write(cases.delete().where(cases.c.repo == repo, cases.c.key == key))

    def all(self, repo: str, *states: CaseState) -> list[IssueCase]:
        """In any of `states`; with none given, in any state."""
        return self._load(cases.c.repo == repo, cases.c.state.in_(states or tuple(CaseState)))

    def any_live(self, repo: str) -> bool:
        live = cases.c.state.in_((CaseState.OPEN, CaseState.WAITING))
        return bool(self._db.rows(sa.select(cases.c.key).where(cases.c.repo == repo, live).limit(1)))

    def get(self, repo: str, key: str) -> IssueCase | None:
        return next(iter(self._load(cases.c.repo == repo, cases.c.key == key)), None)

    def by_number(self, repo: str, number: int) -> IssueCase | None:
        return next(iter(self._load(cases.c.repo == repo, cases.c.number == number)), None)

    def opened_since(self, repo: str, since: datetime) -> int:
        query = sa.select(sa.func.count()).where(cases.c.repo == repo, cases.c.opened_at >= since)
        return int(self._db.rows(query)[0][0])

    def _load(self, *where: sa.ColumnElement[bool]) -> list[IssueCase]:
        query = sa.select(cases.c.record).where(*where).order_by(cases.c.key)
        return [CASE.validate_python(row.record) for row in self._db.rows(query)]
