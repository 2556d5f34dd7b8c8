"""A check's value and bound, read from its failures' messages where flakebot cannot watch the check.

No wording is relied on. The numbers that change from one failure to the next are the values, and the bound
is the fixed number that the failures crowd against.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from flakebot.causes.compared_numbers import NUMBER
from flakebot.causes.evidence import Evidence
from flakebot.causes.measures import DURATION, Measure
from flakebot.causes.samples import Sample
from flakebot.model.failure import Failure
from flakebot.model.result import CEILING, FLOOR
from flakebot.reports.sites import files_of
from flakebot.stats.scales import DOWN, UP

INEQUALITY = re.compile(
    r"\s[<>]=?\s|±|\+/?-|tol\b|toler|eps|within|exceed|below|above|under|at (?:least|most)|delta|less|greater"
    r"|allowed|thresh|bound|too |max|min|diff|close|near",
    re.IGNORECASE,
)
FAILURES, FEWEST_FAILURES, SECONDS = 30, 6, 5.0
MOST_NUMBERS, LINES_ABOVE = 10, 3
# The nearest failure must be this close to the bound, as a share of the range of the failures.
CROWDED = 0.35

Numbers = dict[tuple[str, int], float]
"""By the words of their line, and their place in it."""
Formula = Callable[[Numbers], float]


class Bounded(NamedTuple):
    value: Callable[[str], float | None]
    """Reads a message."""
    bound: float
    way: int


def message_measure(evidence: Evidence) -> Measure | None:
    failure = evidence.witness.failure
    if not failure or not any(value % 1 for value in _numbers(failure.message).values()):
        return None
    source = _source_of_check(evidence, failure)
    if not INEQUALITY.search(f"{failure.message} {source}"):
        return None
    sample = evidence.unpinned().sample(evidence.found_under, FAILURES, seconds=SECONDS)
    if not (found := find_bound([failure.message, *_messages(sample)], source)):
        return None

    def read(sample: Sample) -> list[float]:
        shown = [value for value in map(found.value, _messages(sample)) if value is not None]
        return shown + [found.bound] * len(sample.passing)

    site = f"{failure.file}:{failure.line}" if failure.file else evidence.trials.test
    parameter = FLOOR if found.way == DOWN else CEILING
    return Measure(site, parameter, found.bound, read(Sample(sample.failing)), read)


def find_bound(messages: Sequence[str], source: str = "") -> Bounded | None:
    """`source` is the check's own code, for a bound that the message leaves out."""
    tables = [_numbers(message) for message in messages]
    if len(tables) < FEWEST_FAILURES:
        return None
    shared = [key for key in tables[0] if all(key in table for table in tables)]
    varying = [key for key in shared if len({table[key] for table in tables}) > 1]
    fixed = [tables[0][key] for key in shared if key not in varying]
    varying = [key for key in varying if any(table[key] % 1 for table in tables)][:MOST_NUMBERS]
    fixed = list(dict.fromkeys([*fixed, *map(float, re.findall(NUMBER, source))]))[: 2 * MOST_NUMBERS]

    fits = []
    for formula, ways in _formulas(varying, fixed):
        values = [formula(table) for table in tables]
        spread = max(values) - min(values)
        for bound, way in itertools.product(filter(None, fixed), ways):
            nearest = min(way * (value - bound) for value in values)
            # Subtraction leaves a value that lies on the bound a hair to either side of it.
            if spread and -1e-9 < nearest / spread < CROWDED:
                fits.append((round(nearest / spread, 6), formula, bound, way))
    if not fits:
        return None
    _, formula, bound, way = min(fits, key=lambda fit: fit[0])

    def value(message: str) -> float | None:
        numbers = _numbers(message)
        if not numbers.keys() >= set(varying):
            return None
        return way * max(way * formula(numbers), way * bound + 1e-12 * abs(bound))

    return Bounded(value, bound, way)


def _formulas(
    varying: Sequence[tuple[str, int]], fixed: Sequence[float]
) -> Iterator[tuple[Formula, tuple[int, ...]]]:
    """What a check may have computed from the numbers that it prints, and the ways in which that can fail."""

    def number(key: tuple[str, int]) -> Formula:
        return lambda numbers: numbers[key]

    def constant(value: float) -> Formula:
        return lambda _: value

    def distance(a: Formula, b: Formula, relative: bool) -> Formula:
        return lambda n: abs(a(n) - b(n)) / ((abs(b(n)) or 1) if relative else 1)

    values = list(map(number, varying))
    yield from ((value, (UP, DOWN)) for value in values)
    pairs = [*itertools.product(values, map(constant, [0, *fixed])), *itertools.permutations(values, 2)]
    yield from ((distance(a, b, relative), (UP,)) for relative in (False, True) for a, b in pairs)


def _numbers(message: str) -> Numbers:
    found: Numbers = {}
    for line in message.splitlines():
        words = re.sub(rf"{NUMBER}|\d+", "", line).strip()
        if not DURATION.search(words):
            for place, number in enumerate(re.findall(NUMBER, re.sub(r"(?<=[a-z]):(?=-?\d+\.)", " ", line))):
                found.setdefault((words, place), float(number))
    return {key: value for key, value in found.items() if abs(value) < 1e300}


def _messages(sample: Sample) -> list[str]:
    return [trial.failure.message for trial in sample.failing if trial.failure]


def _source_of_check(evidence: Evidence, failure: Failure) -> str:
    """The lines that lead up to the failure, and the values of the constants that they name."""
    checkout = evidence.trials.checkout
    text = files_of(checkout.tree, checkout.root)(failure.file) or "" if failure.file else ""
    near = "\n".join(text.splitlines()[max(failure.line - 1 - LINES_ABOVE, 0) : failure.line + 1])
    constants = re.findall(rf"\b(\w+)(?::? ?\w+)? *:?= *({NUMBER})", text)
    names = set(re.findall(r"\w+", near))
    return " ".join([near, *(value for name, value in constants if name in names)])
