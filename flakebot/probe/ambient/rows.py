"""Reversing the rows of queries that ask for no order. It is done in the driver, so any ORM is reached.

On PostgreSQL a `SELECT` is wrapped in one that reverses its rows, before any `LIMIT`. A query that starts
with `WITH`, or has an `ORDER BY` anywhere in it, is left alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .clock import put

SQLITE = "sqlite3"
# For each driver of PostgreSQL, the methods whose first argument is a query.
POSTGRESQL = {
    "psycopg": ("Cursor.execute", "AsyncCursor.execute"),
    "psycopg2.extensions": ("cursor.execute",),
    "asyncpg": ("Connection.prepare", "Connection.fetch", "Connection.fetchrow", "Connection.fetchval"),
}


def reverse_in_sqlite(wanted: Callable[[Any], object] = lambda connection: True) -> None:
    import sqlite3

    def connect(real: Any, *args: Any, **kwargs: Any) -> Any:
        connection = real(*args, **kwargs)
        if wanted(connection):
            sqlite3.Connection.execute(connection, "PRAGMA reverse_unordered_selects = ON")
        return connection

    sqlite3.connect = sqlite3.dbapi2.connect = connect.__get__(sqlite3.connect)


def reverse_in_postgresql(driver: str, method: str, wanted: Callable[[str], object] = bool) -> None:
    import importlib
    import re

    kind, name = method.split(".")
    owner = getattr(importlib.import_module(driver), kind)
    real = getattr(owner, name)
    unordered = r"(?is)(?!.*(?:\border\s+by\b|\binto\b|\bpg_|;\s*\S))\s*(select\b.*?\bfrom\b.*?)"
    limits = r"((?:\s+(?:limit|offset)\s+(?:%\(\w+\)s|[^\s();])+)*)[\s;]*"

    def execute(self: Any, query: Any, *args: Any, **kwargs: Any) -> Any:
        parts = isinstance(query, str) and re.fullmatch(unordered + limits, query)
        if parts and wanted(query):
            query = f"SELECT * FROM ({parts[1]}\n) AS q ORDER BY row_number() OVER () DESC{parts[2]}"
        return real(self, query, *args, **kwargs)

    put(owner, name, execute)
