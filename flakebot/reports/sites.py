"""Completing a signature from the source, for runners that print only a file and a line.

A part that is not certain stays empty and matches anything, since a wrong part would hide a reproduction.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from flakebot.model.failure import BUILD, CRASH, HANG, Failure
from flakebot.reports.report import RACE

Source = Callable[[str], str | None]
"""Gives a file's text by its relative path, or None."""

MAX_SOURCE = 4 * 2**20
PLACE = re.compile(r"(?<![\w./@+-])([\w./@+-]{1,300}\.[A-Za-z]{1,4}):(\d{1,9})")
FUNCTION = re.compile(r"\bfn (\w+)|^func (?:\([^)]*\) )?(\w+)")
ONLY_LOGS = re.compile(r"\w+\.Logf?\(")


def files_of(tree: Path, root: str = ".") -> Source:
    """The paths come from tests' output and the tree from strangers, so no link may lead outside."""
    top = tree.resolve()

    def read(path: str) -> str | None:
        try:
            folder = (top / root).resolve()
            file = (folder / path).resolve()
            if not (folder.is_relative_to(top) and file.is_relative_to(folder) and file.is_file()):
                return None
            with file.open(encoding="utf-8-sig", errors="replace") as stream:
                return stream.read(MAX_SOURCE)
        except (OSError, ValueError, RuntimeError):
            return None

    return read


def locate(failure: Failure, source: Source, package: str | None = None) -> Failure:
    """`package` is the folder of a Go test. Go prints its files without it."""
    # Where a hang, a crash or a race is noticed is a matter of chance.
    if failure.signature.kind in (BUILD, CRASH, HANG, RACE):
        return failure
    for file, line in _places(failure, package):
        text = source(file)
        lines = text.split("\n") if text else []
        if not 0 < line <= len(lines):
            continue
        statement = _statement(lines, line - 1)
        if not ONLY_LOGS.match(statement):
            signature = replace(failure.signature, function=_function(lines, line - 1), statement=statement)
            return replace(failure, signature=signature, file=file, line=line)
    return failure


def _places(failure: Failure, package: str | None) -> Iterator[tuple[str, int]]:
    printed = [(failure.file, str(failure.line))] if failure.file else PLACE.findall(failure.message)[:50]
    for path, line in printed:
        parts = path.split("/")
        if package is not None:
            if path.endswith("_test.go"):
                yield f"{package}/{parts[-1]}".removeprefix("./"), int(line)
        elif not {"node_modules", ".cargo", "rustc", "site-packages"} & set(parts):
            # The path starts at CI's own folder, or at the top of a workspace.
            yield from (("/".join(parts[n:]), int(line)) for n in range(len(parts)) if parts[n].strip("."))


def _statement(lines: list[str], index: int) -> str:
    """A lone `assert!(` would match every other one, so it takes its next line along."""
    statement = lines[index].strip()
    if statement.endswith("(") and index + 1 < len(lines):
        statement += lines[index + 1].strip()
    return statement[:300]


def _function(lines: list[str], index: int) -> str:
    found = next(filter(None, map(FUNCTION.search, lines[index::-1])), None)
    return (found[1] or found[2]) if found else ""
