"""Changes to the interpreter that last as long as a trace does."""

from __future__ import annotations

import contextlib
from typing import Any, Callable


def replace(undo: contextlib.ExitStack, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, wrap(original))
    undo.callback(setattr, owner, name, original)
