"""All that differs between SQLite and PostgreSQL."""

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.dialects import postgresql, sqlite

from flakebot.model.errors import UserError


def number_for(*names: str) -> int:
    """A stable 64-bit key."""
    digest = hashlib.blake2b("\0".join(names).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


class Database:
    def __init__(self, url: str) -> None:
        self.url = url
        # No cap on connections: a thread that holds a lock needs a second one to do its work.
        self.engine = sa.create_engine(url, pool_pre_ping=True, max_overflow=-1, hide_parameters=True)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        if self.is_sqlite:
            self._locks = Path(self.engine.url.database or "").parent / "locks"
            self._locks.mkdir(parents=True, exist_ok=True)
            sa.event.listen(self.engine, "connect", _tune_sqlite)

    def migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "flakebot.store:migrations")
        where = self.engine.url.render_as_string(hide_password=True)
        try:
            with self.lock("migrate"), self.engine.begin() as connection:
                if self.is_sqlite:
                    # The driver opens no transaction for DDL, so a kill would leave half a schema.
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except sa.exc.DBAPIError as error:
            raise UserError(f"cannot open the database {where}: {error.orig}") from None
        except CommandError as error:
            raise UserError(f"the database {where} was written by a newer flakebot: {error}") from None

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """An insert that offers `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def rows(self, query: sa.Executable) -> list[Any]:
        with self.engine.connect() as connection:
            return list(connection.execute(query))

    def write(self, statement: sa.Executable) -> int:
        """Returns the number of rows that changed."""
        with self.engine.begin() as connection:
            return connection.execute(statement, execution_options={"preserve_rowcount": True}).rowcount

    @contextmanager
    def lock(self, *name: str) -> Iterator[None]:
        """Exclusive among all threads and processes that use this database. A dead holder lets go."""
        key = number_for(*name)
        if self.is_sqlite:
            with (self._locks / f"{key % 2**64:016x}").open("w") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                yield
        else:
            with self.engine.begin() as connection:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
                yield


def _tune_sqlite(connection: Any, _: object) -> None:
    for pragma in ("busy_timeout=60000", "journal_mode=WAL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
