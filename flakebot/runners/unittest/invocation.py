"""The command that runs a project's tests, from its files and the runner's arguments."""

import argparse
import fnmatch
import os
import posixpath
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from flakebot.model.errors import CannotRun
from flakebot.reports.sites import files_of
from flakebot.runners.unittest.ids import TOPS, to_dotted
from flakebot.runners.unittest.signs import MANAGE, app_settings, has_manage_script

OPTIONS = "UNITTEST_OPTIONS"
"""Carries CI's options in a condition. A trial and a repro get them as arguments."""
SETTINGS = "DJANGO_SETTINGS_MODULE"
PATTERN = "test*.py"


@dataclass(frozen=True, slots=True)
class Invocation:
    root: Path
    program: tuple[str, ...]
    """What follows `python`: a script, or `-m` and a module."""
    django: bool
    settings: str
    """Django's module, unless the script or a variable names it."""
    start: str
    top: str
    pattern: str
    parallel: bool
    ordering: tuple[str, ...]
    options: tuple[str, ...]
    """All the others."""

    def arguments(self, paths: Sequence[str], more: Sequence[str] = ()) -> list[str]:
        """For the tests in these files and folders, in the runner's order. With none, for all."""
        labels = [label for path in paths for label in self._labels(path)]
        if self.django or labels:
            return self.for_labels(labels, [*self.ordering, *more])
        start = ["-s", self.start] * (self.start != ".") + ["-t", self.top] * (self.top != self.start)
        return ["discover", *start, *self._pattern, *self.options, *more]

    def for_labels(self, labels: Sequence[str], more: Sequence[str] = ()) -> list[str]:
        if not self.django:
            return [*self.options, *more, *labels]
        own = [f"--settings={self.settings}"] * bool(self.settings) + ["-t", self.top] * (self.top != ".")
        return ["test", *labels, *own, *self._pattern, *self.options, *more]

    @property
    def _pattern(self) -> list[str]:
        return ["-p", self.pattern] * (self.pattern != PATTERN)

    def _labels(self, path: str) -> list[str]:
        if not (self.root / path).is_dir():
            return [to_dotted(path, self.top)]
        if self.django:
            return [path]
        return [to_dotted(file, self.top) for file in _discovered(self.root, path, self.pattern)]


def invocation_of(root: Path, args: Sequence[str], environ: Mapping[str, str]) -> Invocation:
    try:
        given, options = _parser().parse_known_args([*args, *shlex.split(environ.get(OPTIONS, ""))])
    except argparse.ArgumentError as error:
        raise CannotRun(f"the runner's arguments are not valid: {error}") from None
    read = files_of(root)
    managed, settings = has_manage_script(read), given.settings or ""
    if not (managed or settings or environ.get(SETTINGS)):
        settings = app_settings(read)
    django = managed or bool(settings or environ.get(SETTINGS))
    start = given.start or ("." if django else _start(root, given.pattern))
    top = given.top or (start if given.start or not (root / start / "__init__.py").exists() else ".")
    program = (MANAGE,) if managed else ("-m", "django" if django else "unittest")
    shuffle = [] if given.shuffle is None else [f"--shuffle={given.shuffle}".rstrip("=")]
    return Invocation(
        root,
        program,
        django,
        settings,
        posixpath.normpath(start),
        posixpath.normpath(top),
        given.pattern,
        django and given.parallel not in ("0", "1"),
        (*shuffle, *["--reverse"] * given.reverse),
        tuple(options),
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-s", "--start-directory", dest="start")
    parser.add_argument("-t", "--top-level-directory", dest="top")
    parser.add_argument("-p", "--pattern", default=PATTERN)
    parser.add_argument("--settings")
    parser.add_argument("--parallel", nargs="?", const="auto", default="1")
    parser.add_argument("--shuffle", nargs="?", const="")
    parser.add_argument("-r", "--reverse", action="store_true")
    # These would stop early, leave a database behind, or remove one that is the user's.
    parser.add_argument("-f", "--failfast", "--keepdb", "--noinput", "--no-input", action="store_true")
    return parser


def _start(root: Path, pattern: str) -> str:
    """Discovery enters only packages, so it has to start in a folder of tests that is none."""
    return next((top for top in TOPS if any(_discovered(root, top, pattern))), ".")


def _discovered(root: Path, folder: str, pattern: str) -> Iterator[str]:
    for name in sorted(os.listdir(root / folder)) if (root / folder).is_dir() else ():
        path = posixpath.normpath(f"{folder}/{name}")
        if (root / path / "__init__.py").is_file() and not (root / path).is_symlink():
            yield from _discovered(root, path, pattern)
        elif fnmatch.fnmatch(name, pattern) and name.endswith(".py") and name[:-3].isidentifier():
            yield path
