"""Finding the few items of many that matter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def minimise(items: Sequence[Item], enough: Callable[[Sequence[Item]], bool]) -> list[Item]:
    """A part of `items` that is enough, given that all are and none is not. Later items are preferred.

    Where one item is enough, the tries add up to one pass over the items.
    """
    rest, shown = list(items), True
    while len(rest) > 1:
        early, late = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        shown = enough(late)
        rest = late if shown else early
    return rest if shown or enough(rest) else _several(items, enough)


def _several(items: Sequence[Item], enough: Callable[[Sequence[Item]], bool]) -> list[Item]:
    """Each stretch holds an item that is needed. Halving the longest first soon makes the tries short."""

    def within(stretches: list[range]) -> list[Item]:
        return [items[at] for stretch in sorted(stretches, key=lambda each: each.start) for at in stretch]

    needed = [range(len(items))]
    while len(longest := max(needed, key=len)) > 1:
        needed.remove(longest)
        halves = [longest[len(longest) // 2 :], longest[: len(longest) // 2]]
        needed += next(([half] for half in halves if enough(within([*needed, half]))), halves)
    return within(needed)
