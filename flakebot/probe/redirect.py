"""Making each commit import its own code, wherever the project is installed."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import pkgutil
import sys
from typing import Any

SOURCE_FOLDERS = ("src", "lib", "python")


def redirect(origin: str, tree: str) -> list[str]:
    """Point imports of `origin`'s code at its copy, `tree`. Returns the packages that could not be."""
    move = _PathMapping(os.path.realpath(origin), os.path.realpath(tree))
    before = list(sys.path)
    sys.path[:] = map(move, sys.path)
    sys.meta_path[:] = [
        f if isinstance(f, type) and _standard(f) else _RedirectingFinder(f, move) for f in sys.meta_path
    ]

    foreign = []
    for folder in (os.path.abspath(name) for name in SOURCE_FOLDERS):
        for package in pkgutil.iter_modules([folder]):
            spec = importlib.util.find_spec(package.name)
            installed = spec and spec.origin
            if not installed or folder in sys.path:
                continue
            if not installed.startswith(move.tree) and "site-packages" not in installed:
                continue  # A namesake in the standard library.
            if (
                package.ispkg
                and not installed.startswith(move.tree)
                and _compiled(os.path.dirname(installed))
            ):
                foreign.append(package.name)
            else:
                sys.path.insert(1, folder)

    # Python processes that a test starts must find the same code.
    inherited = [move(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    added = [entry for entry in sys.path if entry not in before]
    if any(isinstance(f, _RedirectingFinder) and "editable" in repr(f.finder).lower() for f in sys.meta_path):
        added.append(os.getcwd())
    if added or inherited:
        os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([*added, *inherited]))
    return foreign


def _standard(finder: type) -> bool:
    return finder.__module__.startswith(("_frozen_importlib", "importlib"))


def _compiled(folder: str) -> bool:
    suffixes = tuple(importlib.machinery.EXTENSION_SUFFIXES)
    return any(name.endswith(suffixes) for _, _, names in os.walk(folder) for name in names)


class _PathMapping:
    def __init__(self, origin: str, tree: str) -> None:
        self.origin, self.tree = origin + os.sep, tree + os.sep
        # A virtual environment, or a whole Python, often lives inside the checkout.
        homes = (os.path.realpath(prefix) + os.sep for prefix in (sys.prefix, sys.base_prefix))
        self._kept = (self.tree, *(home for home in homes if home.startswith(self.origin)))

    def __call__(self, path: str) -> str:
        real = os.path.realpath(path) + os.sep
        if not real.startswith(self.origin) or real.startswith(self._kept):
            return path
        return os.path.normpath(self.tree + real[len(self.origin) :])


class _RedirectingFinder:
    """Wraps the finder that an editable install may have added."""

    def __init__(self, finder: Any, move: _PathMapping) -> None:
        self.finder, self._move = finder, move

    def __getattr__(self, name: str) -> Any:
        return getattr(self.finder, name)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = self.finder.find_spec(name, path, target) if hasattr(self.finder, "find_spec") else None
        if not spec or not spec.has_location or self._move(spec.origin) == spec.origin:
            return spec
        moved = self._move(spec.origin)
        return importlib.util.spec_from_file_location(name, moved) if os.path.exists(moved) else None
