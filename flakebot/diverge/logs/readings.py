"""Reads a log, or a folder of logs, into readings: one number for a file, a rank, a step and a metric."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from flakebot.diverge.logs import names
from flakebot.diverge.logs.records import Record, records
from flakebot.model.errors import UserError

MAX_BYTES = 256 * 2**20
MAX_FILES = 10_000
_SUFFIX = re.compile(
    r"|\.(?:log|txt|out|err|csv|tsv|json|jsonl|ndjson|stdout|stderr|(?:rank.?)?\d+)", re.IGNORECASE
)
_RANK = re.compile(r"rank[-_ =.]?(\d{1,9})", re.IGNORECASE)


class Slot(NamedTuple):
    """What is matched between two runs."""

    file: str
    rank: int
    metric: str
    step: int
    repeat: int
    """Counts the times that a step comes again, as it does in every epoch of some logs."""


class LoggedValue(NamedTuple):
    value: float
    file: str
    line: int
    rank: int
    """As shown. Unlike the slot's, it may come from the file's name."""
    lap: int
    """How often the step counter had started over. It orders readings in time."""


def read_log(path: Path) -> dict[Slot, LoggedValue]:
    if not path.is_dir():
        return dict(_readings(_read(path), "", path.name))
    files = sorted(
        file.relative_to(path)
        for file in path.rglob("*")
        if _SUFFIX.fullmatch(file.suffix) and file.is_file()
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if len(files) > MAX_FILES:
        raise UserError(f"{path} holds more than the limit of {MAX_FILES:,} logs")
    stems = Counter(_stem(file) for file in files)
    found: dict[Slot, LoggedValue] = {}
    for file in files:
        key = _stem(file) if stems[_stem(file)] == 1 else str(file)
        found.update(_readings(_read(path / file, skip_binary=not file.suffix[1:].isalpha()), key, str(file)))
    return found


def _stem(file: Path) -> str:
    """Without a suffix that only names the format, so that a CSV file meets its JSON twin."""
    return str(file.with_suffix("") if file.suffix[1:].isalpha() else file)


def _read(path: Path, skip_binary: bool = False) -> list[Record]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(4096)
            if "\0" in text:
                if skip_binary:
                    return []
                raise UserError(f"{path} is not UTF-8 text; if it is a log in UTF-16, save it as UTF-8")
            if path.stat().st_size > MAX_BYTES or len(text := text + file.read(MAX_BYTES)) > MAX_BYTES:
                raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    return list(records(text, str(path)))


def _counter(record: Record, preferred: Iterable[str]) -> int | None:
    counters = {names.role(name): value for name, value in reversed(record.numbers.items())}
    return next((int(counters[name]) for name in preferred if counters.get(name, 0.5).is_integer()), None)


def _readings(found: Sequence[Record], key: str, file: str) -> Iterator[tuple[Slot, LoggedValue]]:
    in_name = _RANK.findall(file)
    counts_steps = any(_counter(record, names.STEPS) is not None for record in found)
    epochs = [value for record in found for name, value in record.numbers.items() if name in names.EPOCHS]
    counts_epochs = not counts_steps and bool(epochs) and all(epoch.is_integer() for epoch in epochs)
    latest: dict[int, int] = {}
    previous: dict[tuple[int, str], tuple[int, int]] = {}
    repeats: Counter[tuple[int, str, int]] = Counter()
    for record in found:
        rank = _counter(record, names.RANKS)
        shown = rank if rank is not None else int(in_name[-1]) if in_name else 0
        rank = shown if key or rank is not None else 0
        metrics = {name: value for name, value in record.numbers.items() if not names.role(name)}
        step = _counter(record, names.EPOCHS if counts_epochs else names.STEPS)
        if step is None and record.loose:
            metrics = {name: value for name, value in metrics.items() if names.is_about_learning(name)}
        if step is None:
            # A line with no step belongs to the last one, or, in a log with none, is a step itself.
            step = latest.get(rank, 0) + (bool(metrics) and not (counts_steps or counts_epochs))
        latest[rank] = step
        for metric, value in metrics.items():
            last, lap = previous.get((rank, metric), (step, 0))
            previous[rank, metric] = (step, lap := lap + (step < last))
            slot = Slot(key, rank, metric, step, repeats[rank, metric, step])
            repeats[rank, metric, step] += 1
            yield slot, LoggedValue(value, file, record.line, shown, lap)
