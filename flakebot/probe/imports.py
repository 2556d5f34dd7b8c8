"""Acting on a library once the project imports it. The probe never imports one itself."""

from __future__ import annotations

import importlib.util
import sys
import time
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

_waiting: dict[str, list[Callable[[Any], None]]] = {}
loading: set[str] = set()
"""The awaited modules that are being imported right now."""


def when_imported(name: str, action: Callable[[Any], None]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
        return
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
    _waiting.setdefault(name, []).append(action)


class ImportClock:
    """Adds up the time that imports take, from the moments at which one import asks for another."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._now = time.perf_counter
        self._last = self._now()
        sys.meta_path.insert(0, self)

    def find_spec(self, *_: object, **__: object) -> None:
        stack = traceback.walk_stack(sys._getframe())
        last, self._last = self._last, self._now()
        if sum(frame.f_code.co_name == "_find_and_load" for frame, _ in stack) > 1:
            self.seconds += self._last - last


class _Finder:
    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _waiting or name in self._asking:
            return None
        self._asking.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._asking.discard(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__name__
        module.__loader__ = module.__spec__.loader = self._loader
        loading.add(name)
        try:
            self._loader.exec_module(module)
        finally:
            loading.discard(name)
        for action in _waiting.pop(name, ()):
            action(module)
