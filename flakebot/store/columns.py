"""Column types that behave alike on both databases."""

import json
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from pydantic import TypeAdapter

Value = TypeVar("Value")

# SQLite numbers rows by itself only in a column declared INTEGER, which is 64 bits wide there.
Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def storable(text: str) -> str:
    """Tests print anything, but PostgreSQL refuses NUL and both databases refuse lone surrogates."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


class Text(sa.TypeDecorator[str]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and storable(value)


class Time(sa.TypeDecorator[datetime]):
    """Aware in Python, UTC in the database."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Document(sa.TypeDecorator[Value], Generic[Value]):
    """A value as JSON, under a format version. Fields may be added with a default, and never renamed."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape
        self._adapter: TypeAdapter[Value] = TypeAdapter(shape)

    def process_bind_param(self, value: Value | None, dialect: sa.Dialect) -> str | None:
        if value is None:
            return None
        # The json module keeps infinite errors and bounds, where pydantic's writer would put null.
        document = {"version": 1, "value": self._adapter.dump_python(value)}
        return storable(json.dumps(document, ensure_ascii=False, default=lambda at: at.isoformat()))

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Value | None:
        return None if value is None else self._adapter.validate_python(json.loads(value)["value"])
