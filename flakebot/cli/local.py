"""Running the engine on the checkout that the user stands in, and printing what it finds."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import typer

from flakebot.model.errors import CannotRun, UserError
from flakebot.model.gap import Gap
from flakebot.model.profile import BUILT_IN, Profile, unknown_profile
from flakebot.model.result import Result, Verdict
from flakebot.render.progress import live_progress
from flakebot.runners.protocol import Checkout
from flakebot.runners.registry import detect
from flakebot.triage.engine import Engine
from flakebot.workspaces.default_base import default_base
from flakebot.workspaces.interpreter import find_python
from flakebot.workspaces.repository import Repository
from flakebot.workspaces.snapshots import Snapshots, snapshots
from flakebot.workspaces.wishes import Wishes

SETTINGS_FILE = ".flakebot.toml"
PROJECT_FILES = ("pyproject.toml", "setup.py", "pytest.ini", "Cargo.toml", "go.mod")
INTERRUPTED = 130


class Local:
    def __init__(
        self, tests: Sequence[str], profile: str, python: str | None, environment: str | None = None
    ) -> None:
        self.repository = Repository(Path.cwd())
        top = self.repository.top
        self.profile, self.like, wishes = _settings(top, profile, environment)
        root = top / self.like.root
        self.tests = [_from_root(test, root) for test in tests]
        runner = self.like.runner or (None if self.like.command else detect(root, next(iter(self.tests), "")))
        self.like = replace(self.like, runner=runner, python=find_python(python, root, top))
        self.stop = threading.Event()
        self._wishes = replace(wishes, say=_say, stop=self.stop)

    def base(self, named: str | None) -> str | None:
        """The commit to compare with. If none is found, head is tried alone and nothing is excused."""
        found = self.repository.commit(named) if named else default_base(self.repository)
        if isinstance(found, Gap):
            self.like = replace(self.like, flaws=(found,))
            return None
        return found

    def override(self, **given: Any) -> None:
        self.profile = replace(
            self.profile, **{name: value for name, value in given.items() if value is not None}
        )

    @contextmanager
    def copies(self, base: str | None) -> Iterator[Snapshots]:
        """Meanwhile a first Ctrl-C asks for what is known so far, and a second stops at once."""

        def interrupt(*_: object) -> None:
            self.stop.set()
            signal.signal(signal.SIGINT, signal.default_int_handler)

        earlier = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            with snapshots(self.repository, base, self.like, self._wishes) as copies:
                yield copies
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    @contextmanager
    def engine(self, base: str | None) -> Iterator[Engine]:
        with (
            self.copies(base) as copies,
            live_progress() as watch,
            Engine(
                copies.head, copies.base, self.profile, changed=copies.changed, watch=watch, stop=self.stop
            ) as engine,
        ):
            yield engine

    def each_test(
        self, expand: Callable[[Sequence[str]], list[str]], ask: Callable[[str], Result]
    ) -> list[Result]:
        """Collecting takes as long as a trial, so one full id is tried before it is looked up."""
        if len(self.tests) == 1 and "::" in self.tests[0]:
            result = ask(self.tests[0])
            if result.verdict is not Verdict.ERROR or result.interrupted or expand(self.tests) == self.tests:
                return [result]
        return [ask(test) for test in expand(self.tests) if not self.stop.is_set()]

    def finish(
        self, results: Sequence[Result], as_json: bool, html: Path | None, alone: bool = False
    ) -> NoReturn:
        errors = [result for result in results if result.verdict is Verdict.ERROR and not result.head.runs]
        if as_json:
            from flakebot.render.json import to_json

            print(to_json(results))
        else:
            from flakebot.render.terminal import print_result

            for result in (result for result in results if result not in errors):
                print_result(result, on_default_branch=alone)
        for error in errors:
            print(f"flakebot: {error.reason}", file=sys.stderr)
        if html:
            from flakebot.render.html import write_html

            write_html(results, html)
        if self.stop.is_set():
            raise typer.Exit(INTERRUPTED)
        raise typer.Exit(2 if errors else int(any(result.blocks for result in results)))


def _say(text: str) -> None:
    print(f"flakebot: {text}", file=sys.stderr, flush=True)


def _settings(top: Path, profile: str, environment: str | None) -> tuple[Profile, Checkout, Wishes]:
    """The profile, a checkout that lacks only its folders, and how those are to be made."""
    here = Path.cwd().resolve()
    nearest = next(
        (f for f in (here, *here.parents) if f == top or any((f / n).exists() for n in PROJECT_FILES)), top
    )
    like = Checkout(top, top, root=os.path.relpath(nearest, top))
    if not (top / SETTINGS_FILE).is_file():
        # Loading the settings' models takes longer than many a soak.
        if environment:
            raise UserError(f"--environment {environment}: there is no {SETTINGS_FILE} in {top}")
        if profile.strip().lower() not in BUILT_IN:
            raise unknown_profile(profile, BUILT_IN)
        return BUILT_IN[profile.strip().lower()], like, Wishes.of({})

    from flakebot.settings.project import parse_project

    settings = parse_project((top / SETTINGS_FILE).read_bytes())
    chosen, known = settings.profile(profile), settings.environments
    if environment and environment not in known:
        raise UserError(f"--environment {environment}: {SETTINGS_FILE} has {', '.join(known) or 'none'}")
    around = [
        e
        for e in known.values()
        if e.root == like.root or (e.root != "." and here.is_relative_to(top / e.root))
    ]
    only = list(known.values()) if len(known) == 1 else []
    wishes = Wishes.of(settings.copies.model_dump())
    for found in [known[environment]] if environment else (around or only)[:1]:
        like = replace(like, root=found.root, runner=found.runner, command=found.command, junit=found.junit)
        chosen = replace(chosen, env={**found.env, **chosen.env})
        wishes = replace(wishes, environment=found)
    return chosen, like, wishes


def _from_root(test: str, root: Path) -> str:
    """An id is typed relative to where the user stands."""
    file, separator, rest = test.strip().partition("::")
    if not file:
        raise CannotRun(f"{test!r} is not a test's id")
    if not Path(file).exists() or not (file.endswith(".py") or Path(file).is_dir()):
        return test.strip()
    path = os.path.relpath(Path(file).absolute().parent.resolve() / Path(file).name, root)
    if path.startswith("../"):
        raise CannotRun(f"{test} is outside the project in {root}")
    return path + separator + rest
