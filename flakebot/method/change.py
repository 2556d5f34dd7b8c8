"""Proof that a change touches nothing that a test runs or reads, where that can be had."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from flakebot.probe.footprint import UNKNOWN
from flakebot.reports.sites import files_of
from flakebot.trials.source import MOST_WATCHED

# Any other file may act on a test without being read by it: through a build, an installer or CI's settings.
PROSE = re.compile(
    r"\.(md|markdown|rst|adoc)$"
    r"|(^|/)(readme|notes|news|todo|changes|changelog|history|authors|contributors|contributing|notice"
    r"|licen[cs]e|copying|codeowners)(\.txt)?$"
    r"|(^|/)docs?/.*\.(png|jpe?g|gif|svg)$",
    re.IGNORECASE,
)
# Python files that are found by their place or pattern, and not by their name.
FOUND_UNNAMED = re.compile(r"(^|/)(__\w+__|setup|\w*build|\w*customize|\w*test\w*|noxfile)\.py$|migrations/")
SOURCES = (
    ".py",
    ".pyx",
    ".rs",
    ".go",
    ".js",
    ".mjs",
    ".cjs",
    ".ts",
    ".tsx",
    ".sh",
    ".c",
    ".cc",
    ".cpp",
    ".h",
)
SETTINGS = (".toml", ".cfg", ".ini", ".yml", ".yaml", "Makefile")
NOT_SEARCHED = {"node_modules", "target", "__pycache__", ".git"}
MOST_SEARCHED = 20_000


def may_be_inert(changed: Sequence[str]) -> bool:
    """Whether these are all prose, or modules that run only where something imports them."""
    return 0 < len(changed) <= MOST_WATCHED and all(
        PROSE.search(path) or (path.endswith(".py") and not FOUND_UNNAMED.search(path)) for path in changed
    )


class Change:
    def __init__(self, tree: Path, changed: Sequence[str]) -> None:
        self._tree, self._changed = tree, changed

    def is_inert(self, read: Collection[str] | None, complete: bool = False) -> bool:
        """`read` is what the trials ran or read, or None where the runner cannot tell.

        `complete` says that they ran all that CI would: to the test's end, and after the tests before it.
        """
        changed = self._changed
        if not may_be_inert(changed) or not set(changed).isdisjoint(read or ()):
            return False
        if all(PROSE.search(path) for path in changed):
            return (complete and read is not None and UNKNOWN not in read) or not self._named
        return read is not None and not self._named

    @cached_property
    def _named(self) -> bool:
        """Whether other code names a changed file, so that it may use it where no trial has looked."""
        modules = [Path(path).stem for path in self._changed if path.endswith(".py")]
        prose = [posixpath.basename(path) for path in self._changed if not path.endswith(".py")]
        suffixes = {Path(name).suffix for name in prose} - {""}
        in_code = [rf"[\"'`/]{re.escape(name)}[\"'`]" for name in prose]
        in_code += [rf"[\"'`*]{re.escape(suffix)}[\"'`]" for suffix in suffixes]
        imported = [rf"\b{re.escape(module)}\b" for module in modules]
        patterns = {SOURCES: "|".join(in_code + imported), SETTINGS: "|".join(imported)}
        text_of = files_of(self._tree)
        for count, path in enumerate(self._files()):
            if count > MOST_SEARCHED:
                return True
            # A package's README goes into its description, and its manual is built apart from its tests.
            if path in self._changed or path.endswith(("setup.py", "docs/conf.py", "doc/conf.py")):
                continue
            for endings, pattern in patterns.items():
                if pattern and path.endswith(endings) and re.search(pattern, text_of(path) or ""):
                    return True
        return False

    def _files(self) -> Iterator[str]:
        for folder, folders, names in os.walk(self._tree):
            folders[:] = [] if "pyvenv.cfg" in names else [f for f in folders if f not in NOT_SEARCHED]
            yield from (os.path.relpath(os.path.join(folder, name), self._tree) for name in names)
