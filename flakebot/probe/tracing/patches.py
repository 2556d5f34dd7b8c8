"""Changes to the interpreter that last as long as a trace does."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from typing import Any, Callable


def replace(undo: contextlib.ExitStack, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, wrap(original))
    undo.callback(setattr, owner, name, original)


def after_import(undo: contextlib.ExitStack, name: str, action: Callable[[], None]) -> None:
    """Act once the user's code has imported a module, which may be never."""
    if name in sys.modules:
        action()
        return
    finder: Any = _Finder(name, action)
    sys.meta_path.insert(0, finder)
    undo.callback(sys.meta_path.remove, finder)


class _Finder:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action, self._finding = name, action, False

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> Any:
        if name != self._name or self._finding:
            return None
        self._finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_act(module: Any) -> None:
                execute(module)
                self._action()

            spec.loader.exec_module = execute_then_act
        return spec
