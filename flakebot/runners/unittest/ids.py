"""unittest's dotted names, and the ids that flakebot gives the same tests: `file.py::Class::method`."""

import posixpath
import re
from collections.abc import Callable

DOTTED = re.compile(r"\w+(?:\.\w+)+")
PRINTED = re.compile(r"(\w+) \((\w+(?:\.\w+)+)\)")
TOPS = (".", "tests", "test", "src")
"""The folders from which tests are usually imported."""

Locate = Callable[[str], str | None]
"""From a module's or package's path below some top folder, to its path from the project's root."""


def joined(name: str, inside: str) -> str:
    """From `name (inside)`, as a test is printed. Before Python 3.11, the brackets end at its class."""
    return inside if inside.endswith(f".{name}") else f"{inside}.{name}"


def from_dotted(dotted: str, locate: Locate) -> str | None:
    """None if no file is found for it."""
    parts = dotted.split(".")
    for end in range(len(parts), 0, -1):
        stem, rest = "/".join(parts[:end]), parts[end:]
        if file := locate(f"{stem}.py"):
            return "::".join([file, *rest])
        if file := locate(f"{stem}/__init__.py"):
            # Otherwise it names a module that the package does not have.
            if rest and rest[0][:1].isupper():
                return "::".join([file, *rest])
            return None if rest else posixpath.dirname(file)
    return None


def as_typed(name: str, exists: Callable[[str], bool], tops: tuple[str, ...] = TOPS) -> str:
    """A dotted name becomes an id, also in the form that a log has. Anything else stays as it is."""
    printed = PRINTED.fullmatch(name.strip())
    dotted = joined(*printed.groups()) if printed else name.strip()
    if not DOTTED.fullmatch(dotted) or dotted.endswith(".py") or exists(dotted):
        return name

    def locate(path: str) -> str | None:
        return next(filter(exists, (posixpath.normpath(f"{top}/{path}") for top in tops)), None)

    return from_dotted(dotted, locate) or name


def guessed(dotted: str) -> str:
    """Only the tree's files can settle where the module ends and the class begins."""
    parts = dotted.split(".")
    end = next((n for n, part in enumerate(parts) if n and part[:1].isupper()), len(parts))
    return "::".join(["/".join(parts[:end]) + ".py", *parts[end:]])


def to_dotted(test: str, top: str = ".") -> str:
    file, *rest = test.split("::")
    module = file.removeprefix(f"{top}/").removesuffix(".py").removesuffix("/__init__")
    return ".".join([*module.split("/"), *rest])
