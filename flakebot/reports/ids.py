"""From the names in a report to ids that the project's runner accepts."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

from flakebot.reports.pytest_log import without_group
from flakebot.reports.report import Case, Report

Source = Callable[[str], str | None]
"""Gives a file's text by its path from the top of the tree, or None."""

ESCAPED = re.compile(r"#x([0-9A-F]{2})")


def resolve(report: Report, files: Iterable[str], root: str = ".", source: Source | None = None) -> Report:
    """`files` are paths from the top of the tree; ids come out relative to `root`.

    An entry that matches no file keeps its id. Rust and Go print only a file and a line, so their
    signatures get a function and a statement only when `source` is given.
    """
    tree = _Tree(files, root)
    return replace(report, cases=tuple(_resolve(case, tree) for case in report.cases))


class _Tree:
    """Finds a path that was written from some other folder: the top, a package, or CI's own."""

    def __init__(self, files: Iterable[str], root: str) -> None:
        self.prefix = "" if root.strip("/") in ("", ".") else root.strip("/").removeprefix("./") + "/"
        self.files = sorted(f.removeprefix(self.prefix) for f in files if f.startswith(self.prefix))
        self._by_stem: dict[str, list[tuple[list[str], str]]] = {}
        for file in self.files:
            if file.endswith(".py"):
                parts = _dotted(self.prefix + file)
                self._by_stem.setdefault(parts[-1], []).append((parts, file))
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

    def _split(self, classname: str) -> str:
        """`file::Class` for a dotted name that runs on from the module into classes."""
        names = classname.split(".")[-64:]
        (shared, file), end = max((self.module(".".join(names[:n])), n) for n in range(1, len(names) + 1))
        return "::".join([file, *names[end:]]) if shared else ""


def _dotted(path: str) -> list[str]:
    return path.replace("\\", "/").removesuffix(".py").replace("/", ".").split(".")


def _resolve(case: Case, tree: _Tree) -> Case:
    test = _pytest(case, tree) if case.runner == "pytest" else case.test
    failure = case.failure
    if failure is None:
        return case if test == case.test else replace(case, test=test)
    failure = replace(failure, signature=replace(failure.signature, test=test))
    replay = case.replay
    if case.runner == "pytest":
        failure = replace(failure, file=test.partition("::")[0] if failure.file else "")
        replay = replace(replay, before=tuple(_node(earlier, tree) for earlier in replay.before))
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
