"""The collected tests, and which of them a name stands for."""

from __future__ import annotations

import re
from typing import Any

# The parameter that pytest-flakefinder puts first, and the one that pytest-repeat puts last.
REPEATS = {
    "__flakefinder_": re.compile(r"^\d+(-|$)"),
    "__pytest_repeat_step_number": re.compile(r"(^|-)\d+-\d+$"),
}


class Targets:
    def __init__(self, items: dict[str, Any]) -> None:
        self.items = items
        self.repeated: dict[str, str] = {}
        """For a test that a plugin has multiplied: its own id, and that of its first copy."""
        for test, item in items.items():
            if hasattr(item, "callspec") and (own := _without_repeats(test, item.callspec.params)) != test:
                self.repeated.setdefault(own, test)

    def named(self, name: str, aliases: dict[str, str]) -> list[str]:
        """`aliases` has a pattern for each name whose id changes from one collection to the next."""
        if name in self.items:
            return [name]
        if name in self.repeated:
            return [self.repeated[name]]
        if name in aliases:
            return list(filter(re.compile(aliases[name]).fullmatch, self.items))
        return []

    def at_place(self, name: str, place: int | None) -> str | None:
        """The test itself or, if its id has changed, the one at the same place among its function's."""
        if name in self.items or place is None:
            return name if name in self.items else None
        file, _, rest = name.partition("::")
        prefix = f"{file}::{rest.partition('[')[0]}["
        return next(iter([test for test in self.items if test.startswith(prefix)][place:]), None)


def _without_repeats(test: str, parameters: dict[str, Any]) -> str:
    patterns = [pattern for name, pattern in REPEATS.items() if any(p.startswith(name) for p in parameters)]
    if not patterns:
        return test
    file, _, name = test.partition("::")
    function, _, label = name[:-1].partition("[")
    for pattern in patterns:
        label = pattern.sub("", label)
    return f"{file}::{function}[{label}]" if label else f"{file}::{function}"
