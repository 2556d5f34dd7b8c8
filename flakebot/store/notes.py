"""Small facts that the bot must remember about a repository."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from flakebot.store.database import Database
from flakebot.store.tables import heads, notes


class Notes:
    """JSON values by name: how far a poll got, which comment holds a report."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, repo: str, name: str) -> Any:
        rows = self._db.rows(sa.select(notes.c.value).where(notes.c.repo == repo, notes.c.name == name))
        return rows[0].value if rows else None

    def set(self, repo: str, name: str, value: Any) -> None:
        insert = self._db.insert(notes).values(repo=repo, name=name, value=value)
        self._db.write(insert.on_conflict_do_update(index_elements=["repo", "name"], set_={"value": value}))

    def time(self, repo: str, name: str) -> datetime | None:
        value = self.get(repo, name)
        return datetime.fromisoformat(value) if value else None


class Heads:
    """When the bot saw which commit as a pull request's head."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def saw(self, repo: str, pull: int, sha: str, at: datetime) -> None:
        if self.before(repo, pull, at) != sha:
            insert = self._db.insert(heads).values(repo=repo, pull=pull, sha=sha, seen_at=at)
            self._db.write(insert.on_conflict_do_nothing())

    def before(self, repo: str, pull: int, at: datetime) -> str | None:
        """The head as the bot knew it just before that moment."""
        query = sa.select(heads.c.sha).where(heads.c.repo == repo, heads.c.pull == pull, heads.c.seen_at < at)
        rows = self._db.rows(query.order_by(heads.c.seen_at.desc()).limit(1))
        return rows[0].sha if rows else None
