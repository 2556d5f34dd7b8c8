"""The failures that have an issue, or are waiting for one."""

from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa
from pydantic import TypeAdapter

from flakebot.model.failure import Signature
from flakebot.model.result import Cause, Verdict
from flakebot.store.database import Database
from flakebot.store.tables import cases


class CaseState(StrEnum):
    WAITING = "waiting"
    """The daily cap kept it from an issue of its own, so it is in the digest."""
    OPEN = "open"
    CLOSED = "closed"
    DELETED = "deleted"
    """Closed because its tests no longer exist."""
    DISMISSED = "dismissed"
    """Closed by a person as not planned or as a duplicate. It is never reopened."""


@dataclass(frozen=True, slots=True)
class Case:
    """One fault, which may show in several tests. Its issue's marker holds a copy."""

    key: str
    first_seen: datetime
    last_seen: datetime
    signatures: tuple[Signature, ...] = ()
    """Empty for a mass failure, whose key names the workflow."""
    file: str = ""
    culprits: tuple[str, ...] = ()
    environments: tuple[str, ...] = ()
    verdict: Verdict = Verdict.INCONCLUSIVE
    causes: tuple[Cause, ...] = ()
    sha: str = ""
    """The default branch's commit on which it was last seen."""
    since_sha: str | None = None
    """For a regression or a new flake: the last green commit before it."""
    until_sha: str | None = None
    """And the first commit on which it was seen."""
    runs: tuple[str, ...] = ()
    """Addresses of the latest CI runs that it failed."""
    pulls: tuple[int, ...] = ()
    """Pull requests that it blocked."""
    result_id: int | None = None
    """The result that the issue shows."""
    state: CaseState = CaseState.WAITING
    number: int | None = None
    url: str = ""
    opened_at: datetime | None = None
    closed_at: datetime | None = None
    fix: str | None = None
    """Once closed: a failure counts again only on a commit that contains this one."""
    fixed_at: datetime | None = None

    @property
    def tests(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(signature.test for signature in self.signatures))


CASE = TypeAdapter(Case)


class Cases:
    def __init__(self, db: Database) -> None:
        self._db = db

    def save(self, repo: str, case: Case) -> None:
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

    def all(self, repo: str, *states: CaseState) -> list[Case]:
        """In any of `states`; with none given, in any state."""
        return self._load(cases.c.repo == repo, cases.c.state.in_(states or tuple(CaseState)))

    def any_live(self, repo: str) -> bool:
        live = cases.c.state.in_((CaseState.OPEN, CaseState.WAITING))
        return bool(self._db.rows(sa.select(cases.c.key).where(cases.c.repo == repo, live).limit(1)))

    def get(self, repo: str, key: str) -> Case | None:
        return next(iter(self._load(cases.c.repo == repo, cases.c.key == key)), None)

    def by_number(self, repo: str, number: int) -> Case | None:
        return next(iter(self._load(cases.c.repo == repo, cases.c.number == number)), None)

    def opened_since(self, repo: str, since: datetime) -> int:
        query = sa.select(sa.func.count()).where(cases.c.repo == repo, cases.c.opened_at >= since)
        return int(self._db.rows(query)[0][0])

    def _load(self, *where: sa.ColumnElement[bool]) -> list[Case]:
        query = sa.select(cases.c.record).where(*where).order_by(cases.c.key)
        return [CASE.validate_python(row.record) for row in self._db.rows(query)]
