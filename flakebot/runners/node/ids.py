"""An id is `file::suite > test`, or a file for all that runs in it."""

import posixpath
import re
from collections.abc import Sequence

EXTENSION = r"\.[cm]?[jt]sx?"
WITH_FILE = re.compile(rf"(.+?{EXTENSION})(?:(?:::| > | › )(.*))?", re.DOTALL)
LEVEL = " > "


def node_id(file: str, name: str) -> str:
    return f"{file}::{name}" if name else file


def split_id(test: str) -> tuple[str, str]:
    """The file and the name. The file is empty where the id has none."""
    found = WITH_FILE.fullmatch(test)
    return (posixpath.normpath(found[1]), found[2] or "") if found else ("", test)


def within(name: str, suite: str) -> bool:
    return not suite or f"{name}{LEVEL}".startswith(f"{suite}{LEVEL}")


def spaced(name: str) -> str:
    """As `-t` and jest-junit spell it."""
    return " ".join(re.sub(" [>›] ", " ", name).split())


def called(name: str, known: Sequence[str]) -> list[str]:
    """The tests that a name stands for: in full, as a suite, as a tool prints it, or without its suites."""
    exact = name.replace(" › ", LEVEL)
    return (
        [each for each in known if each in (name, exact)]
        or [each for each in known if within(each, exact)]
        or [each for each in known if spaced(each) == spaced(name)]
        or [each for each in known if each.endswith(LEVEL + exact)]
    )
