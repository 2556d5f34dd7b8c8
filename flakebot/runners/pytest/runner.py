"""pytest, in the project's own interpreter."""

import difflib
import os
import posixpath
import shlex
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flakebot.model.condition import AfterAFew, Condition
from flakebot.model.errors import CannotRun
from flakebot.model.failure import Failure
from flakebot.model.interventions import Resume, WholeSuite
from flakebot.model.profile import Profile
from flakebot.model.schedules import SwitchOften
from flakebot.model.trial import Isolation, Order
from flakebot.probe.instruments import INSTRUMENTS
from flakebot.reports.sites import files_of
from flakebot.runners import shell
from flakebot.runners.launcher import LocalLauncher
from flakebot.runners.protocol import Checkout, Recipe, Shell
from flakebot.runners.pytest.collection import import_error
from flakebot.runners.pytest.ids import file_of, without_group
from flakebot.runners.pytest.known import CollectionCache
from flakebot.runners.pytest.output.options import COMMAND_LINE
from flakebot.runners.pytest.repro import pytest_repro
from flakebot.runners.pytest.worker import PytestWorker, variables

COLLECTION_LIMIT = 600.0


class PytestRunner:
    name = "pytest"
    isolations: tuple[Isolation, ...] = tuple(Isolation)
    instruments = frozenset({*INSTRUMENTS, WholeSuite.instrument, Resume.instrument, AfterAFew.instrument})
    serial = seeded = sees_reads = True

    def __init__(self, checkout: Checkout, profile: Profile) -> None:
        self._checkout, self._profile = checkout, profile
        self._python = checkout.python or "python3"
        self._known = CollectionCache()

    def worker(self, tree: Path, scratch: Path) -> PytestWorker:
        return PytestWorker(self._checkout, self._profile, tree, scratch, self._known)

    def tests(self, selection: Sequence[str]) -> list[str]:
        wanted = [_normal(name) for name in selection] or ["."]
        for name in wanted:
            if not (self._checkout.tree / self._checkout.root / file_of(name)).exists():
                raise CannotRun(f"there is no test {name}: the file {file_of(name)} does not exist")
        worker = self.worker(self._checkout.tree, self._checkout.scratch / "collect")
        collected = worker.collect(wanted, time.monotonic() + COLLECTION_LIMIT)
        missing = set(self._known.missing(wanted, collected))
        wanted = [without_group(name) if name in missing else name for name in wanted]
        whole = {name for name in wanted if "::" in name} - set(self._known.missing(wanted, collected))
        found = ([name] if name in whole else _expand(name, collected, self.name) for name in wanted)
        return list(dict.fromkeys(test for tests in found for test in tests))

    def scopes(self, test: str, changed: Sequence[str]) -> list[tuple[str, ...]]:
        file, root = file_of(test), self._checkout.tree / self._checkout.root
        inside = (posixpath.relpath(path, self._checkout.root) for path in changed)
        # A file that the change deleted still counts: base has it.
        touched = {path for path in inside if _is_test_file(path) and not path.startswith("../")}
        folder = posixpath.dirname(file)
        steps = [
            (file,),
            tuple(sorted({file, *touched})),
            tuple(sorted({folder, *touched})) if folder else (".",),
            (".",),
        ]
        # Two scopes with the same files differ only in what it costs to collect them.
        by_content = {
            frozenset({file, *_test_files(root, scope), *(touched if scope != (file,) else ())}): scope
            for scope in reversed(steps)
        }
        return sorted(by_content.values(), key=steps.index)

    def with_options(self, options: Sequence[str]) -> dict[str, str]:
        if not COMMAND_LINE.knows(options):
            return {}
        own = {**self._checkout.launcher.environ, **self._profile.env}.get("PYTEST_ADDOPTS", "")
        return {"PYTEST_ADDOPTS": f"{own} {shlex.join(options)}".strip()}

    def amplifiers(self, condition: Condition) -> list[Condition]:
        return [condition.plus(SwitchOften())]

    def repro(self, recipe: Recipe) -> str | None:
        if recipe.condition.order is Order.SHUFFLED:
            return None
        env = variables(recipe.condition, self._profile)
        command = pytest_repro(recipe, self._shown_python(), env, self._profile.args, self._known)
        return shell.in_folder(command, self._checkout.root)

    def shows(self, command: str, failure: Failure, condition: Condition, run: Shell) -> bool:
        # The readers of pytest's output are imported only when there is a repro to check.
        from flakebot.runners.pytest.expected import PYTEST_OUTPUT, ExpectedOfPytest

        checkout = self._checkout
        options = f"{checkout.launcher.environ.get('PYTEST_ADDOPTS', '')} {PYTEST_OUTPUT}"
        expected = ExpectedOfPytest(failure, condition, files_of(checkout.tree, checkout.root))
        return expected.shown_by(run(command, {"PYTEST_ADDOPTS": options}))

    def _shown_python(self) -> str:
        """Plain `python` wherever that can find the tests' interpreter, so that a colleague can run it."""
        python, checkout = Path(self._python), self._checkout
        on_path = shutil.which("python")
        if not isinstance(checkout.launcher, LocalLauncher) or (
            on_path and Path(on_path).parent == python.parent
        ):
            return "python"
        if checkout.origin and python.is_relative_to(checkout.origin):
            return os.path.relpath(python, checkout.origin / checkout.root)
        return "python" if python.with_name("python").exists() else self._python


def _normal(name: str) -> str:
    file, separator, rest = name.strip().partition("::")
    file = posixpath.normpath(file)
    if file.startswith(("/", "../")):
        raise CannotRun(f"{name} is outside the project")
    return file + separator + rest


def _expand(name: str, collected: dict[str, Any], runner: str) -> list[str]:
    if "late" in collected:
        raise CannotRun(f"{runner} did not collect {name} within {COLLECTION_LIMIT:.0f} s")
    known = [str(test) for test in (*collected.get("tests", ()), *collected.get("broken", ()))]
    found = [t for t in known if name in (t, ".") or t.startswith((f"{name}::", f"{name}[", f"{name}/"))]
    if found or import_error(name, collected):
        return found or [name]
    if "tests" not in collected:
        raise CannotRun(f"{runner} did not start: {collected['log']}")
    if file_of(name) in collected["skipped"]:
        raise CannotRun(f"{name} cannot be run here: {collected['skipped'][file_of(name)]}")
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
    raise CannotRun(f"{runner} collects no test {name}" + (f"; did you mean {close[0]}?" if close else ""))


def _is_test_file(path: str) -> bool:
    return path.endswith(".py") and "test" in posixpath.basename(path) and not path.endswith("conftest.py")


def _test_files(root: Path, scope: Sequence[str]) -> list[str]:
    found = [path for path in scope if (root / path).is_file()]
    for path in scope:
        for folder, _, names in os.walk(root / path):
            found += (os.path.relpath(os.path.join(folder, n), root) for n in names if _is_test_file(n))
    return found
