"""Finding the few items of many that matter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def minimise(items: Sequence[Item], enough: Callable[[Sequence[Item]], bool]) -> list[Item]:
    """A part of `items` that is enough, given that all are and none is not. Later items are preferred.

    Where one item is enough, the tries add up to one pass over the items. Otherwise this is QuickXplain.
    """
    rest, shown = list(items), True
    while len(rest) > 1:
        early, late = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        shown = enough(late)
        rest = late if shown else early
    if shown or enough(rest):
        return rest

    def needed(places: list[int], given: list[int], grown: bool) -> list[int]:
        if grown and enough([items[place] for place in sorted(given)]):
            return []
        if len(places) == 1:
            return places
        early, late = places[: len(places) // 2], places[len(places) // 2 :]
        found = needed(early, given + late, True)
        return found + needed(late, given + found, bool(found))

    return [items[place] for place in needed(list(range(len(items))), [], False)]
