"""A project's packages, their test files, and the tests in those. A file's tests are known by loading it."""

import difflib
import fnmatch
import posixpath
import re
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from flakebot.model.errors import CannotRun
from flakebot.reports.sites import Source
from flakebot.runners.node.ids import EXTENSION, called, node_id, split_id, within
from flakebot.runners.node.packages import NODE_TEST, Package, Tool, package_of, packages_in
from flakebot.runners.node.process import Ran
from flakebot.runners.node.signs import own_files
from flakebot.runners.node.steps import Step

NO_TOOL = "neither `node --test`, Vitest nor Jest runs {}; set `command` in .flakebot.toml"

Load = Callable[[Step], Ran]
"""Runs a step, but none of its tests."""


class Catalogue:
    def __init__(self, root: Path, source: Source) -> None:
        self._root, self._source = root, source
        self._names: dict[str, list[str]] = {}
        self._files: dict[Package, list[str]] = {}
        self._lock = threading.Lock()

    def package(self, file: str) -> Package:
        if self._source(file) is None:
            raise CannotRun(f"the file {file} does not exist")
        if package := package_of(self._source, file):
            return package
        raise CannotRun(NO_TOOL.format(file))

    def names(self, file: str, load: Load) -> list[str]:
        """Empty if the file does not load. That may be a matter of chance, so only trials judge it."""
        if file not in self._names:
            self._learn(load(Step(self.package(file), {file: ()})), [file])
        return self._names[file]

    def find(self, test: str, load: Load) -> tuple[str, list[str]]:
        """The file, and the names of the tests in it that the id stands for."""
        file, name = split_id(test)
        if not file:
            files = list(dict.fromkeys(split_id(each)[0] for each in self._named(name, load)))
            if len(files) > 1:
                raise CannotRun(
                    f"several files have a test {name}; name one, such as {node_id(files[0], name)}"
                )
            file = files[0]
        known = self.names(file, load) if name else []
        # Only Node has subtests, and only running their parent shows them.
        subtest = self.package(file).tool is Tool.NODE and any(within(name, each) for each in known)
        if found := called(name, known) or ([name] if subtest or not known else []):
            return file, found
        close = difflib.get_close_matches(name, known, 1)
        hint = f"; did you mean {node_id(file, close[0])}?" if close else ""
        raise CannotRun(f"{file} has no test {name}{hint}")

    def expand(self, selected: str, load: Load) -> list[str]:
        file, name = split_id(selected)
        if file and name:
            return [node_id(file, each) for each in self.find(selected, load)[1]]
        if not file and not (self._root / selected).is_dir():
            return self._named(name, load)
        folder = posixpath.normpath(selected)
        files = [file] if file else [each for each in self._every_file(folder, load) if _inside(each, folder)]
        if not files:
            raise CannotRun(f"no test was found in {selected}")
        return [node_id(file, name) for file in files for name in self.names(file, load) or [""]]

    def node_files(self, package: Package) -> list[str]:
        """Those that `node --test` runs with the package's script."""
        prefix = "" if package.folder == "." else f"{package.folder}/"
        own = [path.removeprefix(prefix) for path in self._paths if path.startswith(prefix)]
        patterns = [posixpath.normpath(path).replace("**/", "*") for path in package.paths]

        def wanted(path: str) -> bool:
            by_name = NODE_TEST.search(path) and any(_inside(path, each) for each in patterns or ["."])
            return bool(by_name) or any(fnmatch.fnmatchcase(path, each) for each in patterns)

        return [prefix + path for path in own if wanted(path) and re.search(f"{EXTENSION}$", path)]

    def _named(self, name: str, load: Load) -> list[str]:
        files = self._every_file(".", load)
        if found := [node_id(file, each) for file in files for each in called(name, self.names(file, load))]:
            return found
        raise CannotRun(f"no test is called {name}; an id looks like src/cart.test.js::cart > adds")

    def _every_file(self, folder: str, load: Load) -> list[str]:
        for package in self._packages:
            if package in self._files or not (
                _inside(package.folder, folder) or _inside(folder, package.folder)
            ):
                continue
            if package.tool is Tool.NODE:
                self._files[package] = self.node_files(package)
                continue
            ran = load(Step(package, {}))
            files = sorted({event.file for event in ran.events if not event.file.startswith("/")})
            if not files and len(self._packages) == 1:
                raise CannotRun(f"{package.tool} found no test: {ran.said[-2000:]}")
            self._learn(ran, files)
            self._files[package] = files
        return list(
            dict.fromkeys(file for package in self._packages for file in self._files.get(package, ()))
        )

    def _learn(self, ran: Ran, files: Sequence[str]) -> None:
        with self._lock:
            for file in files:
                self._names.setdefault(file, ran.names(file, "found"))

    @cached_property
    def found(self) -> list[Package]:
        return packages_in(self._source, self._paths)

    @property
    def _packages(self) -> list[Package]:
        if self.found:
            return self.found
        raise CannotRun(NO_TOOL.format("this project's tests"))

    @cached_property
    def _paths(self) -> list[str]:
        return sorted(own_files(self._root))


def _inside(path: str, folder: str) -> bool:
    return folder == "." or f"{path}/".startswith(f"{folder}/")
