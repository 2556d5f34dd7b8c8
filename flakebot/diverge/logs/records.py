"""Turns the text of a log into records: the named numbers of each line.

A log is UTF-8, in one of three forms:

- Text, such as `[rank 1] step 10/500 | train loss: 2.31`, `iter=10, loss=2.31` or `{'loss': 2.31}`.
- A table with a header such as `step,rank,loss` or `step;metric;value`, split by commas, semicolons, tabs,
  bars or spaces.
- JSON: an object on each line, a list of them, or a `trainer_state.json`.

A comma before exactly three digits groups thousands, except in a table with semicolons. Any other comma in a
number is a decimal sign.
"""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from flakebot.diverge.logs import names
from flakebot.model.errors import UserError

MAX_LINE = 100_000
_HEADER_WITHIN = 50
_DEPTH = 4

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# What loggers put around a message: dates, times, levels and places in the code.
_NOISE = re.compile(
    r"\b\d{2,4}[-/.]\d\d[-/.]\d{2,4}(?:T|\b)"
    r"|(?<![\d.])\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?Z?|(?=[<,\]]))"
    r"|\b[IWEF]\d{4,8}\b|\b(?:INFO|DEBUG|WARNING|WARN)\b(?::[\w.]+:(?=[A-Za-z]))?"
    r"|(?<!\w)\w+\.(?:py|cc|cpp|cu):\d+"
)
_GLUED = re.compile(r"(?<![a-z_])(rank|step|iter|epoch)[_-]?(?=\d)", re.IGNORECASE)
_WORD = r"[^\W\d][\w/.@-]{0,60}"
_FIELD = re.compile(
    rf"(?<![\w/.@-])(?P<name>{_WORD}(?: (?!(?:nan|inf)\b){_WORD}){{0,4}})(?P<bracket> ?\([\w/% ]{{1,20}}\))?"
    r"""(?:["']?\s{0,40}(?:[:=]|->)|[\s\[(#])[\s\["'#]{0,40}(?:(?:tensor|array|np\.float\d+)\(\[?)?"""
    rf"(?P<value>{names.NUMBER})(?:\]?\s?/\s{{0,20}}[\d,]*\d|\]\[(?P<inner>\s{{0,9}}\d+)/\d+| of \d+)?"
    r"(?P<unit> ?(?:[mµun]?s|secs?|seconds|min|[KMG]i?B|\w{1,9}/s(?:ec)?)\b(?![ ]?[:=]|/(?!it|step)))?"
    r"(?!\w|\.\d)",
    re.IGNORECASE,
)
_FILLER = re.compile(r"_(?:is|was|of|at)$|^(?:and|with)_")
_ABSENT = {"", "-", "--", "na", "n/a", "#n/a", "none", "null"}
_LABELS = ("metric", "tag", "name", "key")
_SPLITS = ("split", "mode", "phase", "stage")


class Record(NamedTuple):
    line: int
    numbers: dict[str, float]
    loose: bool = False
    """From free text, where a number need not be a measurement."""


def records(text: str, source: str) -> Iterator[Record]:
    lines = _COLOUR.sub("", text).split("\n")
    if (document := _json(text)) is not None:
        yield from _document(document)
    elif any(len(line) > MAX_LINE for line in lines):
        raise UserError(f"{source} has a line over the limit of {MAX_LINE:,} characters")
    elif table := _header(lines):
        yield from _table(lines, *table, source)
    else:
        for at, line in enumerate(lines, 1):
            start = line.find("{")
            if start >= 0 and isinstance(found := _json(line[start:].rstrip(", ")), dict):
                yield Record(at, _counters(_text(line[:start])) | _object(found))
            elif numbers := _text(line):
                yield Record(at, numbers, loose=True)


def _json(text: str) -> Any:
    try:
        return json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        return None


def _document(document: Any) -> Iterator[Record]:
    """A list of records, alone or as in the `log_history` of a trainer's state."""
    if isinstance(document, dict):
        lists = [part for part in document.values() if isinstance(part, list) and part]
        document = max((part for part in lists if isinstance(part[0], dict)), key=len, default=[document])
    for item in document if isinstance(document, list) else ():
        if isinstance(item, dict):
            yield Record(0, _object(item), loose=len(document) == 1 and not _counters(_object(item)))


def _object(fields: dict[str, Any]) -> dict[str, float]:
    flat = dict(_flatten(fields, "", _DEPTH))
    words = {name: value for name, value in flat.items() if isinstance(value, str)}
    numbers = {name: value for name, value in flat.items() if type(value) is float}
    numbers |= {
        name: found for name, word in words.items() if (found := names.number(word.strip())) is not None
    }
    for name in ("message", "msg"):
        numbers = _text(words.get(name, "")[:MAX_LINE]) | numbers
    return _labelled(numbers, words)


def _flatten(fields: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        name = names.normal(f"{prefix} {key}")
        if isinstance(value, dict) and depth:
            yield from _flatten(value, "" if name in ("metrics", "data", "extra") else name, depth - 1)
        else:
            yield name, value


def _labelled(numbers: dict[str, float], words: dict[str, str]) -> dict[str, float]:
    """In the long form, one field names the metric that `value` holds, or the split that it is for."""
    label = next((words[name] for name in _LABELS if words.get(name)), None)
    if label and "value" in numbers:
        numbers[names.normal(label)] = numbers.pop("value")
    split = next((names.normal(words[name]) for name in _SPLITS if words.get(name)), None)
    if not split:
        return numbers
    return {name if names.role(name) else f"{split}_{name}": value for name, value in numbers.items()}


def _counters(numbers: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in numbers.items() if names.role(name)}


def _text(line: str) -> dict[str, float]:
    numbers: dict[str, float] = {}
    for field in _FIELD.finditer(_GLUED.sub(r"\1 ", _NOISE.sub("|", line))):
        name = _FILLER.sub("", names.normal(field["name"] + (field["bracket"] or "")))
        value = names.number(field["value"])
        if value is None:
            continue
        if field["unit"] and not names.role(name) and not names.is_about_learning(name):
            name += "_time" if field["unit"].strip().lower()[-1] != "b" else "_memory"
        if field["inner"]:  # As in `Epoch: [3][10/500]`.
            numbers["step"] = float(field["inner"])
        while name in numbers:
            name += "'"
        numbers[name] = value
    return numbers


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    return [
        cell.strip().strip("\"'")
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]


def _header(lines: Sequence[str]) -> tuple[int, str] | None:
    """A header has no numbers, names a step or a loss, and is followed by a row of numbers."""
    for at, line in enumerate(lines[:_HEADER_WITHIN]):
        for separator in "\t;,| ":
            if separator not in line.strip() or line.lstrip().startswith("{") or _text(line):
                continue
            columns = [names.normal(cell) for cell in _cells(line, separator)]
            if not any(names.role(name) or names.is_about_learning(name) for name in columns):
                continue
            row = next(
                (row for row in lines[at + 1 : at + 20] if re.search(r"\d", row) and row[0] != "#"), ""
            )
            cells = _cells(row, separator)
            numeric = sum(_cell(cell, separator) is not None for cell in cells)
            if numeric and (separator != " " or numeric == len(columns) == len(cells)):
                return at, separator
    return None


def _cell(cell: str, separator: str) -> float | None:
    cell = re.sub(r"(?<=\d)[ '\u00a0\u202f](?=\d{3})|\s?%$|^tensor\(|\)$", "", cell)
    if separator == ";" and "," in cell:
        # Semicolons are what a spreadsheet writes where the comma is the decimal sign.
        cell = cell.replace(".", "").replace(",", ".")
    return names.number(cell)


def _table(lines: Sequence[str], start: int, separator: str, source: str) -> Iterator[Record]:
    header = _cells(lines[start], separator)
    columns = [names.normal(cell) for cell in header]
    if twice := next((name for name in columns if name and columns.count(name) > 1), None):
        raise UserError(f"{source}, line {start + 1}: two columns are called {twice!r}; rename one")
    for at, line in enumerate(lines[start + 1 :], start + 2):
        cells = _cells(line, separator)
        if line.lstrip().startswith("#") or cells == header or not re.search(r"\w", line):
            continue
        if any(cells[len(columns) :]):
            raise UserError(f"{source}, line {at}: {len(cells)} cells under a header of {len(columns)}")
        numbers, words = {}, {}
        for name, cell in zip(columns, cells, strict=False):
            if not name or cell.lower() in _ABSENT:
                continue
            if names.role(name) and re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", cell) and "epoch" not in name:
                cell = re.sub("[.,]", "", cell)
            if (value := _cell(cell, separator)) is not None:
                numbers[name] = value
            elif names.role(name) or names.is_about_learning(name):
                raise UserError(f"{source}, line {at}: {cell[:40]!r} under {name!r} is not a number")
            else:
                words[name] = cell
        yield Record(at, _labelled(numbers, words))
