"""From the dotted names and paths in a report to the ids that pytest accepts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from flakebot.model.failure import CRASH, HANG
from flakebot.reports.format import ProjectFiles, renamed
from flakebot.reports.report import Case
from flakebot.runners.pytest.ids import without_group
from flakebot.runners.pytest.output.source import complete, with_class

ESCAPED = re.compile(r"#x([0-9A-F]{2})")


class NameResolver:
    """Finds a path that was written from some other folder: the top, a package, or CI's own."""

    def __init__(self, cases: Sequence[Case], files: ProjectFiles) -> None:
        self._files = files
        self._by_stem: dict[str, list[tuple[list[str], str]]] = {}
        for file in files.paths:
            if file.endswith(".py"):
                parts = _dotted(files.prefix + file)
                self._by_stem.setdefault(parts[-1], []).append((parts, file))
        self.module, self.split = cache(self._module), cache(self._split)
        # A JUnit file's ids are guesses, which only their own entries can settle.
        entries = {case.test: case for case in cases}
        self._earlier = cache(lambda test: self._id(entries[test]) if test in entries else self._node(test))

    def __call__(self, case: Case) -> Case:
        test = self._id(case)
        if case.failure is None:
            return renamed(case, test)
        file = test.partition("::")[0]
        source = self._files.read(file) or ""
        if source and case.failure.signature.kind in (CRASH, HANG):
            test = with_class(test, source)
        signature = replace(case.failure.signature, test=test)
        failure = replace(case.failure, signature=signature, file=file if case.failure.file else "")
        replay = replace(case.replay, before=tuple(map(self._earlier, case.replay.before)))
        return replace(case, test=test, failure=complete(failure, source), replay=replay)

    def _id(self, case: Case) -> str:
        if not case.group:
            return self._node(case.test)
        parent = self.split(case.group)
        if not parent or not case.name:
            return parent or case.test
        return without_group(f"{parent}::{ESCAPED.sub(lambda code: chr(int(code[1], 16)), case.name)}")

    def _node(self, test: str) -> str:
        path, colons, name = test.partition("::")
        return (self.module(".".join(_dotted(path)))[1] or path) + colons + name

    def _module(self, dotted: str) -> tuple[int, str]:
        """How many trailing names agree, and the file. Nothing, when two files fit equally."""
        names = dotted.split(".")
        depth = self._files.prefix.count("/")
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
