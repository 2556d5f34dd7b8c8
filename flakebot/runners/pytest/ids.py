"""Ids that change with each collection, because a parameter is a uuid, a time, a path or the like.

Several collections show which of a function's ids change, and in which parts. An id from another process
then stands for the parameters that it fits. Ids that every collection has stand only for themselves.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

FOLDER = "\0"
"""Stands in an id for a folder that lies elsewhere in each copy of the project."""
TIME = r"\d\d:\d\d:\d\d(?:\.\d+)?"
MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
DATES = (
    rf"\d{{4}}[-/]\d\d[-/]\d\d(?:[T ]{TIME})?",
    r"\d\d[-/.]\d\d[-/.]\d{4}",
    rf"[A-Z][a-z]{{2}}, \d\d (?:{MONTHS}) \d{{4}}",
    rf"[A-Z][a-z]{{2}} (?:{MONTHS}) [ \d]\d {TIME} \d{{4}}",
    r"datetime\(\d[\d, ]*",
)
# What a part that changes may be replaced with: another of its kind.
KINDS = (
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    *DATES,
    TIME,
    r"0x[0-9a-f]+",
    r"(?:(?<![^-\[(=, ])-)?\d+(?:\.\d+)?(?:e[-+]\d+)?",
)
PART = re.compile("|".join([*(rf"{kind}(?!\w)" for kind in KINDS), r"\w+", "."]), re.DOTALL)
# Words this long that agree in length are generated, and shorter endings may agree by chance.
GENERATED, AFFIX = 6, 3
DAY, LATELY = 86_400, 10


@dataclass(frozen=True, slots=True)
class Parameters:
    function: str
    stable: frozenset[str]
    shapes: tuple[str, ...]
    """A pattern for each id that changes."""

    def alias(self, name: str) -> str | None:
        """A pattern for the ids that `name` stands for in any collection, if it is not simply itself."""
        if name == self.function:
            fitting = set(self.shapes) if len(set(self.shapes)) == 1 and not self.stable else set()
        else:
            fitting = {shape for shape in set(self.shapes) if re.fullmatch(shape, name)}
        if not fitting or name in self.stable:
            return None
        pattern = "|".join(sorted(fitting))
        others = (f"(?!{re.escape(test)}$)" for test in sorted(self.stable) if re.fullmatch(pattern, test))
        return f"{''.join(others)}(?:{pattern})"


def file_of(test: str) -> str:
    return test.split("::")[0]


def function_of(test: str) -> str:
    file, colons, name = test.partition("::")
    return file + colons + name.partition("[")[0]


def ids_of(function: str, tests: Sequence[str]) -> list[str]:
    return [test for test in tests if test.startswith(f"{function}[")]


def compare(function: str, collections: Sequence[Sequence[str]], now: float) -> Parameters:
    """Each collection holds the function's ids, in order, with `FOLDER` for the copy's own folders."""
    start = len(function) + 1
    stable = frozenset(
        test
        for test in set(collections[0]).intersection(*collections)
        if FOLDER not in test and not any(_is_now(part, now) for part in PART.findall(test[start:-1]))
    )
    changing = ([test[start:-1] for test in tests if test not in stable] for tests in collections)
    shapes = (rf"{re.escape(function)}\[{_shape(labels, now)}\]" for labels in zip(*changing, strict=False))
    return Parameters(function, stable, tuple(shapes))


def _shape(labels: Sequence[str], now: float) -> str:
    split = [PART.findall(label) for label in labels]
    columns = [_column(parts, now) for parts in zip(*split, strict=False)]
    if len(set(map(len, split))) == 1 and None not in columns:
        return "".join(filter(None, columns))
    # They differ in their very form, as people's names do. Only what they begin and end with is known.
    first = _shared(split)
    last = _shared([parts[len(first) :][::-1] for parts in split])[::-1]
    return ".*".join("".join(_column([part], now) or "" for part in parts) for parts in (first, last))


def _column(parts: Sequence[str], now: float) -> str | None:
    if len(set(parts)) == 1 and not _is_now(parts[0], now):
        return ".*" if parts[0] == FOLDER else re.escape(parts[0])
    if kind := next((kind for kind in KINDS if all(re.fullmatch(kind, part) for part in parts)), None):
        return kind
    if not all(re.fullmatch(r"\w+", part) for part in parts):
        return None
    first = "".join(_shared(parts)).rstrip("0123456789")
    first = first if len(first) >= AFFIX else ""
    last = "".join(_shared([part[len(first) :][::-1] for part in parts])).rstrip("0123456789")[::-1]
    last = last if len(last) >= AFFIX else ""
    length, *others = {len(part) - len(first) - len(last) for part in parts}
    count = f"{{{length}}}" if length >= GENERATED and not others else "*"
    return rf"{first}\w{count}{last}"


def _shared(sequences: Sequence[Sequence[str]]) -> list[str]:
    """What they all begin with."""
    same = itertools.takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False))
    return [column[0] for column in same]


def _is_now(part: str, now: float) -> bool:
    """Collections that follow each other agree on the date, or even on the second, and CI's did not."""
    if epoch := re.fullmatch(r"(\d{10})(?:\d{3})*(?:\.\d+)?", part):
        return abs(int(epoch[1]) - now) < DAY
    if re.fullmatch(TIME, part):
        moments = (datetime.fromtimestamp(now - ago, zone) for ago in range(LATELY) for zone in (None, UTC))
        return part[:8] in (f"{moment:%H:%M:%S}" for moment in moments)
    days = (datetime.fromtimestamp(now + days * DAY) for days in (-1, 0, 1))
    if not any(re.fullmatch(kind, part) for kind in DATES):
        return part[:1] == "2" and part.startswith(tuple(f"{day:%Y%m%d}" for day in days))
    numbers = list(map(int, re.findall(r"\d+", re.sub(TIME, "", part))))[:3]
    numbers += [number for number, month in enumerate(MONTHS.split("|"), 1) if month in part]
    return sorted(numbers) in (sorted((day.year, day.month, day.day)) for day in days)


def without_group(test: str) -> str:
    """xdist's `--dist loadgroup` appends `@group`, which pytest does not accept back."""
    head, at, group = test.rpartition("@")
    return head if at and "::" in head and "]" not in group else test
