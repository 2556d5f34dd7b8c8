"""Orders that put each test right after each other one, in as few runs as can be.

Reversal puts every pair the other way round. But a test that runs between the two may clean up, so only
being next to each other shows every polluter.
"""

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def neighbouring(items: Sequence[Item], dice: random.Random) -> Iterator[list[Item]]:
    """The rows of a Williams square: as many as items, or one more, and in random order."""
    shuffled = dice.sample(items, len(items))
    size = len(items) + len(items) % 2 if len(items) > 1 else 0
    zigzag = [(at + 1) // 2 if at % 2 else -at // 2 for at in range(size)]
    for row in dice.sample(range(size), size):
        places = ((row + step) % size for step in zigzag)
        yield [shuffled[place] for place in places if place < len(items)]


def within_files(tests: Iterable[str], dice: random.Random) -> Iterator[list[str]]:
    """A file's tests stay together, and so share its fixtures. A file drops out once its pairs have run."""
    squares = [neighbouring(own, dice) for own in by_file(tests).values()]
    while rows := [row for square in squares if (row := next(square, None))]:
        yield [test for row in dice.sample(rows, len(rows)) for test in row]


def by_file(tests: Iterable[str]) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for test in tests:
        files.setdefault(file_of(test), []).append(test)
    return files


def file_of(test: str) -> str:
    """For Go its package, and for Rust its outermost module."""
    return test.partition("::")[0]
