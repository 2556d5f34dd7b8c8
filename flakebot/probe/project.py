"""Telling the project's own code from its libraries, and naming places in it."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import re
import sys
from types import FrameType, ModuleType

PROBE = os.path.dirname(os.path.abspath(__file__)) + os.sep
DISTANCE = re.compile(r"abs|norm\b|dist|err|diff|mse|mae|resid|delta|deviat|drift|loss|gap", re.IGNORECASE)


class ProjectCode:
    def __init__(self, tree: str) -> None:
        self.tree = os.path.realpath(tree) + os.sep
        self.root = os.getcwd()
        self.temporary = os.path.realpath(os.environ.get("TMPDIR") or "/tmp")
        self.test_file = ""
        """The file of the test that is running."""

    def owns(self, filename: str) -> bool:
        return filename.startswith(self.tree) and "site-packages" not in filename

    def modules(self) -> list[ModuleType]:
        return [m for m in list(sys.modules.values()) if self.owns(file_of(m))]

    def relative(self, filename: str) -> str:
        return _relative(filename, self.root)

    def shown_path(self, path: str) -> str:
        """The same in every copy of the project."""
        if (path + os.sep).startswith(self.temporary + os.sep) and not path.startswith(self.tree):
            return "$TMPDIR" + path[len(self.temporary) :]
        return self.relative(path) if (path + os.sep).startswith(self.tree) else path

    def site(self, frame: FrameType) -> str:
        """A place as `file:line in function`."""
        name = frame.f_code.co_filename
        shown = self.relative(name) if self.owns(name) else name.rpartition("site-packages/")[2]
        return f"{shown}:{frame.f_lineno} in {frame.f_code.co_name}"

    def caller(self) -> FrameType | None:
        """The nearest frame of the project. None if a library's own import is what is running."""
        frame: FrameType | None = sys._getframe(1)
        while frame and not self.owns(frame.f_code.co_filename):
            if frame.f_code.co_name == "<module>":
                return None
            frame = frame.f_back
        return frame

    def direct_caller(self) -> FrameType:
        """The nearest frame outside the probe."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_filename.startswith(PROBE):
            frame = frame.f_back
        return frame


def file_of(module: object) -> str:
    # Not getattr: lazy modules import themselves when asked for anything.
    found = object.__getattribute__(module, "__dict__").get("__file__") if _is_module(module) else None
    return found if isinstance(found, str) else ""


def _is_module(candidate: object) -> bool:
    return issubclass(type(candidate), ModuleType)


@functools.cache
def _relative(filename: str, root: str) -> str:
    return os.path.relpath(filename, root)


@functools.cache
def statements(filename: str) -> list[ast.stmt]:
    try:
        tree = ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError):
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


@functools.cache
def statement_at(filename: str, line: int) -> ast.stmt | None:
    around = [s for s in statements(filename) if s.lineno <= line <= (s.end_lineno or s.lineno)]
    return max(around, key=lambda s: (s.lineno, s.col_offset), default=None)


@functools.cache
def checked_text(filename: str, line: int) -> str:
    """What the statement at `line` checks, and what the names in it were assigned."""
    statement = statement_at(filename, line)
    if statement is None:
        return ""
    check = statement.test if isinstance(statement, (ast.Assert, ast.If, ast.While)) else statement
    names = {node.id for node in ast.walk(check) if isinstance(node, ast.Name)}
    sources = [
        other.value
        for other in statements(filename)
        if isinstance(other, ast.Assign) and getattr(other.targets[0], "id", None) in names
    ]
    return "\n".join(ast.unparse(node) for node in (check, *sources))


def first_line(filename: str, line: int) -> tuple[int, str]:
    """The number and text of the line on which the statement at `line` begins."""
    statement = statement_at(filename, line)
    start = statement.lineno if statement else line
    return start, linecache.getline(filename, start).strip()
