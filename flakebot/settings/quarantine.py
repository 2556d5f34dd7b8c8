"""Reading a repository's `.flakebot-quarantine.toml`."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError

from flakebot.model.errors import UserError
from flakebot.model.failure import Signature
from flakebot.model.quarantine import Quarantine, QuarantineEntry
from flakebot.settings.toml import Section, did_you_mean, parse_toml

QUARANTINE_FILE = ".flakebot-quarantine.toml"
TABLE = "quarantine"

_HEADER = re.compile(rf"""\s*\[\[\s*["']?{TABLE}["']?\s*\]\]""")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def _day(value: Any) -> Any:
    """People quote dates. Pydantic would also take a number, as seconds since 1970."""
    return date.fromisoformat(value.strip()) if isinstance(value, str) else value


def _number(value: Any) -> Any:
    return int(value.strip().removeprefix("#")) if isinstance(value, str) else value


Text = Annotated[str, StringConstraints(strip_whitespace=True)]


class _Entry(Section):
    test: Annotated[Text, Field(min_length=1, description="a test's id in quotes")]
    until: Annotated[date, Field(strict=True, description="a date such as 2030-01-31"), BeforeValidator(_day)]
    issue: Annotated[
        int | None, Field(strict=True, ge=1, description="an issue's number"), BeforeValidator(_number)
    ] = None
    owner: Text = ""
    kind: Text = ""
    function: Text = ""
    statement: Text = ""


@dataclass(frozen=True, slots=True)
class Placed:
    entry: QuarantineEntry
    lines: range
    """From its header to the next one, counted from 0."""


def parse_quarantine(content: bytes) -> Quarantine:
    return Quarantine(tuple(each.entry for each in placed_entries(content)))


def placed_entries(content: bytes) -> list[Placed]:
    """tomllib keeps no line numbers, so each entry is found by its header."""
    document = parse_toml(content, QUARANTINE_FILE)
    lines = lines_of(content)
    starts = [number for number, line in enumerate(lines) if _HEADER.match(line)]
    tables = document.pop(TABLE, [])
    if document or not isinstance(tables, list) or len(tables) != len(starts):
        stray = next(iter(document), TABLE)
        outside = re.compile(rf"""\s*\[*\s*["']?{re.escape(stray)}""")
        line = next((number for number, text in enumerate(lines) if outside.match(text)), 0)
        raise UserError(f"{QUARANTINE_FILE}:{line + 1}: each entry must begin with the line [[{TABLE}]]")
    spans = map(range, starts, [*starts[1:], len(lines)])
    return [Placed(_entry(table, lines, span), span) for table, span in zip(tables, spans, strict=True)]


def lines_of(content: bytes) -> list[str]:
    """As TOML counts them, each with its ending."""
    return _LINE.findall(content.decode("utf-8-sig"))


def line_of(key: str, lines: list[str], span: range) -> int | None:
    assignment = re.compile(rf"""\s*["']?{re.escape(key)}["']?\s*=""")
    return next((number for number in span if assignment.match(lines[number])), None)


def _entry(table: dict[str, Any], lines: list[str], span: range) -> QuarantineEntry:
    try:
        read = _Entry.model_validate(table)
    except ValidationError as error:
        keys = dict.fromkeys(str(problem["loc"][0]) for problem in error.errors())
        raise UserError("\n".join(_mistake(key, table, lines, span) for key in keys)) from None
    signature = Signature(read.test, read.kind, read.function, read.statement)
    return QuarantineEntry(signature, read.until, read.issue, read.owner)


def _mistake(key: str, table: dict[str, Any], lines: list[str], span: range) -> str:
    where = f"{QUARANTINE_FILE}:{(line_of(key, lines, span) or span.start) + 1}"
    if key not in _Entry.model_fields:
        return f"{where}: unknown key {key}{did_you_mean(key, set(_Entry.model_fields))}"
    wanted = _Entry.model_fields[key].description or "text in quotes"
    if key not in table:
        return f"{where}: this entry needs {key}, {wanted}"
    return f"{where}: {key} must be {wanted}, and is {table[key]}"
