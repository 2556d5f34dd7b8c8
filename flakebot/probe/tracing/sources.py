"""Whose code a frame is running, and the source line to show for it."""

from __future__ import annotations

import functools
import linecache
import os
import re
import sys
from types import FrameType
from typing import NamedTuple

_STANDARD = os.path.dirname(os.__file__) + os.sep
_PROBE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INSTALLED = re.compile(r".*[/\\](?:site|dist)-packages[/\\]")


class SourceLine(NamedTuple):
    file: str = ""
    line: int = 0
    code: str = ""


class File(NamedTuple):
    shown: str
    own: bool
    """Part of the project."""
    machinery: bool
    """Part of Python, PyTorch or the tracer: a line there tells the user nothing."""


@functools.lru_cache(maxsize=4096)
def classify(path: str, root: str) -> File:
    installed = _INSTALLED.match(path)
    if path.startswith(_PROBE):
        return File(path, False, True)
    if installed:
        shown = path[installed.end() :]
        return File(shown, False, shown.startswith("torch" + os.sep))
    if path.startswith((_STANDARD, "<")):
        return File(path, False, True)
    real = os.path.realpath(path)
    own = real.startswith(os.path.join(root, ""))
    return File(os.path.relpath(real, root) if own else path, own, False)


@functools.lru_cache(maxsize=8192)
def source(path: str, line: int, root: str) -> SourceLine:
    return SourceLine(classify(path, root).shown, line, linecache.getline(path, line).strip()[:200])


def caller(root: str) -> SourceLine:
    """The innermost line that is not machinery."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        path = frame.f_code.co_filename
        if not classify(path, root).machinery:
            return source(path, frame.f_lineno or 0, root)
        frame = frame.f_back
    return SourceLine()
