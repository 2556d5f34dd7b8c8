"""From the names in a report to ids that the project's runner accepts."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

from flakebot.model.failure import CRASH, HANG
from flakebot.reports.go_log import go_id
from flakebot.reports.pytest_log import without_group
from flakebot.reports.pytest_source import complete, with_class
from flakebot.reports.report import Case, Report
from flakebot.reports.sites import Source, locate
from flakebot.reports.unrun import nothing_was_left

ESCAPED = re.compile(r"#x([0-9A-F]{2})")


def resolve(report: Report, files: Iterable[str], root: str = ".", source: Source | None = None) -> Report:
    """`files` are paths from the top of the tree; ids come out relative to `root`.

    An entry that matches no file keeps its id. Rust and Go print only a file and a line, so their
    signatures get a function and a statement only when `source` is given, such as `sites.files_of(tree)`.
    """
    tree = _Tree(files, root, source)
    # A JUnit file's ids are guesses, which only their own entries can settle.
    entries = {case.test: case for case in report.cases if case.runner == "pytest"}
    earlier = cache(lambda test: _pytest(entries[test], tree) if test in entries else _node(test, tree))
    report = replace(report, cases=tuple(_resolve(case, tree, earlier) for case in report.cases))
    return replace(report, cut_short="") if nothing_was_left(report, tree.files, tree.read) else report


class _Tree:
    """Finds a path that was written from some other folder: the top, a package, or CI's own."""

    def __init__(self, files: Iterable[str], root: str, source: Source | None) -> None:
        self.prefix = "" if root.strip("/") in ("", ".") else root.strip("/").removeprefix("./") + "/"
        self.files = sorted(f.removeprefix(self.prefix) for f in files if f.startswith(self.prefix))
        self._by_stem: dict[str, list[tuple[list[str], str]]] = {}
        for file in self.files:
            if file.endswith(".py"):
                parts = _dotted(self.prefix + file)
                self._by_stem.setdefault(parts[-1], []).append((parts, file))
        self._go_folders = {f.rpartition("/")[0] for f in self.files if f.endswith("_test.go")}
        self._go_module = (
            re.search(r'^module\s+"?([^\s"]+)', source(self.prefix + "go.mod") or "", re.M)
            if source
            else None
        )
        self.read = cache(lambda path: source(self.prefix + path) if source else None)
        self.module = cache(self._module)
        self.split = cache(self._split)

    def _module(self, dotted: str) -> tuple[int, str]:
        """How many trailing names agree, and the file. Nothing, when two files fit equally."""
        names = dotted.split(".")
        depth = self.prefix.count("/")
        fits = []
        for parts, file in self._by_stem.get(names[-1], ()):
            shared = next(
                (n for n, (a, b) in enumerate(zip(names[::-1], parts[::-1], strict=False)) if a != b),
                min(len(names), len(parts)),
            )
            whole = shared >= len(parts) - depth
            # A path that goes on into another folder of the tree's top is another project's file.
            if shared == len(names) or shared == len(parts) or (whole and not depth):
                fits.append((shared, whole, file))
        fits.sort(reverse=True)
        if not fits or (len(fits) > 1 and fits[0][:2] == fits[1][:2]):
            return 0, ""
        return fits[0][0], fits[0][2]

    def package(self, import_path: str) -> str:
        """The folder of a Go package: the longest ending of its import path that holds tests."""
        if self._go_module and f"{import_path}/".startswith(f"{self._go_module[1]}/"):
            return import_path[len(self._go_module[1]) + 1 :] or "."
        parts = import_path.split("/")[-64:]
        # A module on a forge is named host/owner/repository, whatever its folders are called.
        start = 3 if parts[0] in ("github.com", "gitlab.com", "codeberg.org") else 0
        endings = ("/".join(parts[n:]) for n in range(start, len(parts) + 1))
        return next((ending or "." for ending in endings if ending in self._go_folders), import_path)

    def _split(self, classname: str) -> str:
        """`file::Class` for a dotted name that runs on from the module into classes."""
        names = classname.split(".")[-64:]
        (shared, file), end = max((self.module(".".join(names[:n])), n) for n in range(1, len(names) + 1))
        return "::".join([file, *names[end:]]) if shared else ""


def _dotted(path: str) -> list[str]:
    return path.replace("\\", "/").removesuffix(".py").replace("/", ".").split(".")


def _resolve(case: Case, tree: _Tree, earlier: Callable[[str], str]) -> Case:
    package = tree.package(case.group) if case.runner == "go" else None
    if package is not None:
        test = go_id(package, case.name)
    else:
        test = _pytest(case, tree) if case.runner == "pytest" else case.test
    failure = case.failure
    if failure is None:
        return case if test == case.test else replace(case, test=test)
    source = (tree.read(test.partition("::")[0]) or "") if case.runner == "pytest" else ""
    if source and failure.signature.kind in (CRASH, HANG):
        test = with_class(test, source)
    failure = replace(failure, signature=replace(failure.signature, test=test))
    replay = case.replay
    if case.runner == "pytest":
        failure = complete(replace(failure, file=test.partition("::")[0] if failure.file else ""), source)
        replay = replace(replay, before=tuple(map(earlier, replay.before)))
    else:
        failure = locate(failure, tree.read, package)
    return replace(case, test=test, failure=failure, replay=replay)


def _pytest(case: Case, tree: _Tree) -> str:
    if not case.group:
        return _node(case.test, tree)
    parent = tree.split(case.group)
    if not parent or not case.name:
        return parent or case.test
    return without_group(f"{parent}::{ESCAPED.sub(lambda code: chr(int(code[1], 16)), case.name)}")


def _node(test: str, tree: _Tree) -> str:
    path, colons, name = test.partition("::")
    return (tree.module(".".join(_dotted(path)))[1] or path) + colons + name
