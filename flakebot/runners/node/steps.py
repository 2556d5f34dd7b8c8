"""The processes that a trial is made of, and the command of each."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from flakebot.runners.node.ids import LEVEL
from flakebot.runners.node.packages import Package, Tool

Selection = Mapping[str, Sequence[str] | None]
"""For each file, the tests to run in their order. None runs the file as it is."""


@dataclass(frozen=True, slots=True)
class Step:
    package: Package
    files: Selection
    """With none, the tool runs all that it finds."""

    def inside(self, file: str) -> str:
        return posixpath.relpath(file, self.package.folder)

    @property
    def order(self) -> dict[str, list[str]]:
        return {self.inside(file): list(names) for file, names in self.files.items() if names is not None}

    def command(self, script: str | None, options: Sequence[str] = ()) -> list[str]:
        """`script` is the path of one from `script.py`."""
        package, files = self.package, [f"./{self.inside(file)}" for file in self.files]
        options = [*package.args, *options]
        if package.tool is Tool.NODE:
            # Without `--test`, which would start a second process for the file.
            loaded = [f"--require={script}"] if script else []
            return ["node", *options, *loaded, "--test-reporter=spec", *files]
        if package.tool is Tool.VITEST:
            loaded = ["--reporter=default", f"--reporter={script}"] if script else []
            filters = [file.removeprefix("./") for file in files] or package.paths
            return ["vitest", "run", *filters, *options, *loaded, "--no-coverage", "--retry=0"]
        loaded = [f"--testRunner={script}"] if script else []
        chosen = ["--runTestsByPath", *files] if files else package.paths
        return ["jest", *chosen, *options, *loaded, "--coverage=false", "--forceExit"]


def name_filter(tool: Tool, names: Sequence[str]) -> str:
    """The tool's own option that runs these tests, in the order of their file."""
    quoted = (re.sub(r"[\\.+*?()|\[\]{}^$/]", r"\\\g<0>", name) for name in names)
    if tool is Tool.NODE:  # Before version 22 it knows a test only by its own name.
        return f"--test-name-pattern=^({'|'.join(name.rpartition(LEVEL)[2] for name in quoted)})$"
    between = " (> )?" if tool is Tool.VITEST else " "
    return f"--testNamePattern=^({'|'.join(name.replace(LEVEL, between) for name in quoted)})$"
