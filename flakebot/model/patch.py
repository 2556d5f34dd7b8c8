"""A change to the project that ends a failure, and the facts from which one is written."""

import difflib
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class StateChange:
    """Something that an earlier test changed, and that decides how the test ends. All of it is untrusted."""

    kind: str
    """Such as `global`, `environment variable` or `module fixture`."""
    name: str
    """Python for it, such as `shop.RATES['EUR']`, or the name of a variable or a file."""
    how: str = ""
    module: str = ""
    """The module with which `name` begins, if any."""
    type: str = ""
    """Of a value that was changed in place, such as `list`. Empty if `name` was bound or deleted."""
    was_empty: bool = False
    """Whether that value, or else what holds `name`, had nothing in it."""
    new: bool = False
    """Whether `name` stood for nothing before, not even by inheritance."""
    sites: tuple[str, ...] = ()
    """The line that changed it, and the line of the test that led there."""


@dataclass(frozen=True, slots=True)
class FileChange:
    path: str
    """From the top of the repository."""
    before: str
    after: str
    encoding: str = "utf-8"

    @property
    def diff(self) -> str:
        # Git ends a name that holds a space with a tab.
        name = self.path + "\t" * (" " in self.path)
        lines = difflib.unified_diff(_lines(self.before), _lines(self.after), f"a/{name}", f"b/{name}")
        return "".join(x if x.endswith("\n") else f"{x}\n\\ No newline at end of file\n" for x in lines)


@dataclass(frozen=True, slots=True)
class Patch:
    summary: str
    changes: tuple[FileChange, ...]
    proof: tuple[str, ...] = ()
    """What was checked, a sentence each."""
    caution: str = ""
    """What a person should weigh before merging it."""
    loosened: bool = False
    """Whether it passes by asking for less."""
    applied: bool = False

    @property
    def diff(self) -> str:
        return "".join(change.diff for change in self.changes)


@dataclass(frozen=True, slots=True)
class Repair:
    """What came of asking for a patch."""

    patch: Patch | None = None
    why_not: str = ""
    rejected: tuple[str, ...] = ()
    """Each patch that was tried in vain, with the check that it failed."""


def _lines(text: str) -> list[str]:
    """As git counts them. `splitlines` would also split at a form feed."""
    *whole, rest = text.split("\n")
    return [f"{line}\n" for line in whole] + [rest] * bool(rest)
