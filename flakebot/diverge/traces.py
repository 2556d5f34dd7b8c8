"""Reads a trace. It may come from a stranger's code, so every size and every offset is checked."""

import array
import math
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from flakebot.diverge.results import ValuePlace
from flakebot.model.errors import UserError
from flakebot.probe.tracing.writer import EVENTS, FORMAT, VALUES, VERSION

MAX_LINE = 2**20
MAX_FILES = 4096
MAX_ARRAY_BYTES = 2**30

Count = Annotated[int, Field(ge=0, lt=2**63)]
Text = Annotated[str, Field(max_length=4096)]
Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_TASK = re.compile(rb'"task": ?"([^"\\]{0,4096})"')
_HEADER = re.compile(rb'\{\s*"format":\s*"%s"' % FORMAT.encode())
_FULL = re.compile(rb'\{\s*"full":\s*true\s*\}')


@dataclass(frozen=True, slots=True)
class Header:
    version: int
    byteorder: Literal["little", "big"] = "little"
    rank: Count | None = None
    level: Text = ""
    reference: Text | None = None


@dataclass(frozen=True, slots=True)
class Output:
    dtype: Text
    shape: Annotated[tuple[Count, ...], Field(max_length=64)]
    crc: int
    offset: Count
    stride: Annotated[int, Field(ge=1, lt=2**63)] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, slots=True)
class Event:
    kind: Text
    name: Text
    phase: Text
    step: Annotated[int, Field(gt=-(2**63), lt=2**63)]
    outputs: Annotated[tuple[Output, ...], Field(min_length=1)]
    time: Count = 0
    module: Text = ""
    type: Text = ""
    file: Text = ""
    line: Count = 0
    code: Text = ""
    inputs: int | None = None
    inner: Count = 0
    args: Text = ""
    tags: Annotated[tuple[Text, ...], Field(max_length=16)] = ()
    flaw: Literal["nan", "inf"] | None = None
    error: tuple[Size, Size] | None = None

    @property
    def result(self) -> tuple[tuple[int, tuple[int, ...]], ...]:
        """Equal for equal outputs."""
        return tuple((output.crc, output.shape) for output in self.outputs)

    def place(self, rank: int) -> ValuePlace:
        where = (self.module, self.type, self.file, self.line, self.code)
        return ValuePlace(self.name, self.step, rank, self.phase, self.kind, *where, self.tags)


_headers, _events = TypeAdapter(Header), TypeAdapter(Event)


class Key(NamedTuple):
    """The same thread in two traces."""

    rank: int
    task: str
    twin: int
    """Tells apart processes that have the same rank and task."""


@dataclass(frozen=True, slots=True)
class Stream:
    """The events of one thread, left on disk until they are asked for."""

    path: Path
    header: Header
    offsets: Sequence[int]

    def events(self) -> Iterator[Event]:
        with _open(self.path) as file:
            for offset in self.offsets:
                file.seek(offset)
                try:
                    yield _events.validate_json(file.readline(MAX_LINE))
                except ValidationError as error:
                    raise _damaged(self.path, f"the event at byte {offset:,} is not valid", error) from None

    def read(self, offset: int, length: int) -> bytes:
        path = self.path.with_suffix(VALUES)
        if length > MAX_ARRAY_BYTES:
            raise UserError(f"{path} holds an array over the limit of {MAX_ARRAY_BYTES // 2**20:,} MiB")
        with _open(path) as file:
            if offset + length > os.fstat(file.fileno()).st_size:
                raise _damaged(path, "it is shorter than its events say")
            return os.pread(file.fileno(), length, offset)


@dataclass(frozen=True, slots=True)
class StoredTrace:
    streams: dict[Key, Stream]
    full: frozenset[int]
    """The ranks whose recording stopped at the cap on its size."""


def is_trace(path: Path) -> bool:
    return bool(_files(path))


def read_trace(path: Path) -> StoredTrace:
    """`path` is a trace's folder, or the events of one rank."""
    streams: dict[Key, Stream] = {}
    full = set()
    twins: Counter[tuple[int, str]] = Counter()
    for file in _files(path):
        header, tasks, is_full = _index(file)
        rank = header.rank or 0
        for task, offsets in tasks.items():
            streams[Key(rank, task, twins[rank, task])] = Stream(file, header, offsets)
            twins[rank, task] += 1
        if is_full:
            full.add(rank)
    return StoredTrace(streams, frozenset(full))


def _files(path: Path) -> list[Path]:
    found = list(path.glob("*" + EVENTS)) if path.is_dir() else [path] * (path.suffix == EVENTS)
    if len(found) > MAX_FILES:
        raise UserError(f"{path} holds more than the limit of {MAX_FILES:,} files")
    traces = []
    for file in sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(9), file.name)):
        if file.is_file():
            with _open(file.resolve()) as opened:
                if _HEADER.match(opened.read(64)):
                    traces.append(file)
    return traces


def _index(path: Path) -> tuple[Header, dict[str, Sequence[int]], bool]:
    tasks: defaultdict[str, array.array[int]] = defaultdict(lambda: array.array("q"))
    full = False
    with _open(path) as file:
        try:
            header = _headers.validate_json(file.readline(MAX_LINE))
        except ValidationError as error:
            raise _damaged(path, "its first line is not valid", error) from None
        if header.version > VERSION:
            raise UserError(f"{path} is a trace of version {header.version}; upgrade flakebot to read it")
        offset = file.tell()
        while line := file.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise _damaged(path, f"the line at byte {offset:,} is over the limit of 1 MiB")
            if task := _TASK.search(line):
                # A process that was killed may leave half a line.
                if line.endswith((b"\n", b"]}")):
                    tasks[task[1].decode(errors="replace")].append(offset)
            elif _FULL.match(line):
                full = True
            elif line.strip() and line.endswith(b"\n"):
                raise _damaged(path, f"the line at byte {offset:,} is no event")
            offset += len(line)
    return header, dict(tasks), full


def _open(path: Path) -> BinaryIO:
    """A link could point out of a sandbox, and a pipe would never end."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        reason = "a trace's files cannot be links" if path.is_symlink() else error.strerror
        raise UserError(f"cannot read {path}: {reason}") from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise UserError(f"cannot read {path}: it is not a plain file")
    return os.fdopen(descriptor, "rb")


def _damaged(path: Path, how: str, error: ValidationError | None = None) -> UserError:
    if error:
        problem = error.errors()[0]
        how += f" ({'.'.join(map(str, problem['loc'])) or 'JSON'}: {problem['msg']})"
    return UserError(f"{path} is damaged: {how}")
