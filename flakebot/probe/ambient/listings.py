"""Choosing the order of a folder's entries. `os.walk`, `glob` and `pathlib` all list through these two."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def order_listings(order_of: Callable[[], str | None]) -> None:
    """An order is "sorted", "reversed", or any other text as the seed of a shuffle."""
    import os
    import random

    def arranged(entries: list[Any]) -> list[Any]:
        if len(entries) > 1 and (order := order_of()):
            entries.sort(key=lambda entry: getattr(entry, "name", entry), reverse=order == "reversed")
            if order not in ("sorted", "reversed"):
                random.Random(order).shuffle(entries)
        return entries

    class Scan:
        def __init__(self, real: Any, path: Any = None) -> None:
            with real(path) as entries:
                self.entries = iter(arranged(list(entries)))

        def __next__(self) -> Any:
            return next(self.entries)

        def close(self, *_: object) -> None:
            pass

        __iter__ = __enter__ = lambda self: self
        __exit__ = close

    # Bound methods, which like the originals do not bind again in a class that keeps one.
    os.listdir = (lambda real, path=None: arranged(real(path))).__get__(os.listdir)
    os.scandir = (lambda real, path=None: Scan(real, path)).__get__(os.scandir)
    os.supports_fd.update((os.listdir, os.scandir))
