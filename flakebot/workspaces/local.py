"""The checkout that the user stands in, with its settings."""

import os
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from flakebot.model.bisection import LoggedCommit
from flakebot.model.errors import CannotRun, UserError
from flakebot.model.gap import Gap
from flakebot.model.profile import BUILT_IN, Profile, unknown_profile
from flakebot.reports.sites import files_of
from flakebot.runners.node.ids import EXTENSION
from flakebot.runners.protocol import Checkout
from flakebot.runners.registry import runner_of
from flakebot.runners.unittest.ids import as_typed
from flakebot.runners.unittest.signs import has_manage_script, names_pytest, near_the_root
from flakebot.workspaces.default_base import default_base
from flakebot.workspaces.interpreter import find_python
from flakebot.workspaces.lineage import lineage
from flakebot.workspaces.options import CopyOptions
from flakebot.workspaces.repository import Repository
from flakebot.workspaces.snapshots import Snapshots, snapshots

SETTINGS_FILE = ".flakebot.toml"
PROJECT_FILES = ("pyproject.toml", "setup.py", "pytest.ini", "Cargo.toml", "go.mod")
TEST_FILE = re.compile(rf"(\.py|{EXTENSION})$")


@dataclass(frozen=True, slots=True)
class LocalProject:
    repository: Repository
    tests: tuple[str, ...]
    """Relative to the project's root."""
    profile: Profile
    like: Checkout
    """A checkout that lacks only its folders."""
    options: CopyOptions
    stop: threading.Event

    @classmethod
    def at(
        cls,
        folder: Path,
        tests: Sequence[str],
        profile: str,
        python: str | None,
        environment: str | None,
        say: Callable[[str], None] | None = None,
        stop: threading.Event | None = None,
        *,
        repository: Repository | None = None,
        settings: bytes | None = None,
    ) -> Self:
        """`settings` take the place of the checkout's own file."""
        here = folder.resolve()
        if not here.is_dir():
            raise UserError(f"{folder} is not a folder")
        repository, stop = repository or Repository(here), stop or threading.Event()
        if settings is None and (repository.top / SETTINGS_FILE).is_file():
            settings = (repository.top / SETTINGS_FILE).read_bytes()
        chosen, like, options = _settings(here, repository.top, settings, profile, environment)
        root = repository.top / like.root
        ids = tuple(_from_root(test, here, root) for test in tests)
        like = replace(like, python=find_python(python, root, repository.top))
        if not like.command or like.runner in ("pytest", "unittest"):
            ids = tuple(as_typed(test, lambda path: (root / path).exists()) for test in ids)
        if not (like.runner or like.command):
            like = replace(like, runner=runner_of(like, next(iter(ids), "")))
        return cls(repository, ids, chosen, like, replace(options, say=say or options.say, stop=stop), stop)

    def overridden(self, **given: Any) -> Self:
        """With those of the profile's settings that are not None."""
        settings = {name: value for name, value in given.items() if value is not None}
        return replace(self, profile=replace(self.profile, **settings))

    def with_base(self, named: str | None) -> tuple[Self, str | None]:
        """The commit to compare with. If none is found, head is tried alone and nothing is excused."""
        found = self.repository.commit(named) if named else default_base(self.repository)
        if isinstance(found, Gap):
            return replace(self, like=replace(self.like, flaws=(found,))), None
        return self, found

    def line(self, good: str | None) -> list[LoggedCommit]:
        """The commits to bisect, oldest first. What is not committed counts as one more."""
        repository = self.repository
        if (head := repository.find("HEAD")) is None:
            raise UserError(f"{repository.top} has no commits to bisect")
        line = lineage(repository.ask, head, repository.commit(good, "--good") if good else None)
        line += [LoggedCommit("", (head,))] if repository.changed_since(head) else []
        if len(line) > 1:
            return line
        if good:
            raise UserError(f"--good {good}: it has all that the checkout has; name an earlier commit")
        if repository.is_shallow():
            raise UserError(
                "this clone is shallow, and has only one commit; run `git fetch --unshallow` first"
            )
        raise UserError(f"{repository.top} has only one commit, so there is nothing to bisect")

    def copies(self, base: str | None) -> AbstractContextManager[Snapshots]:
        return snapshots(self.repository, base, self.like, self.options)


def _settings(
    here: Path, top: Path, content: bytes | None, profile: str, environment: str | None
) -> tuple[Profile, Checkout, CopyOptions]:
    """The profile, a checkout that lacks only its folders, and how those are to be made."""
    nearest = next(
        (f for f in (here, *here.parents) if f == top or any((f / n).exists() for n in PROJECT_FILES)), top
    )
    like = Checkout(top, top, root=os.path.relpath(_django_inside(nearest, here) or nearest, top))
    if not content:
        # Loading the settings' models takes longer than many a soak.
        if environment:
            raise UserError(f"--environment {environment}: there is no {SETTINGS_FILE} in {top}")
        if profile.strip().lower() not in BUILT_IN:
            raise unknown_profile(profile, BUILT_IN)
        return BUILT_IN[profile.strip().lower()], like, CopyOptions.of({})

    from flakebot.settings.project import parse_project

    settings = parse_project(content)
    chosen, known = settings.profile(profile), settings.environments
    if environment and environment not in known:
        raise UserError(f"--environment {environment}: {SETTINGS_FILE} has {', '.join(known) or 'none'}")
    around = [
        e
        for e in known.values()
        if e.root == like.root or (e.root != "." and here.is_relative_to(top / e.root))
    ]
    only = list(known.values()) if len(known) == 1 else []
    options = CopyOptions.of(settings.copies.model_dump())
    for found in [known[environment]] if environment else (around or only)[:1]:
        like = replace(like, root=found.root, runner=found.runner, command=found.command, junit=found.junit)
        chosen = replace(chosen, env={**found.env, **chosen.env})
        options = replace(options, environment=found)
    return chosen, like, options


def _django_inside(project: Path, here: Path) -> Path | None:
    """The nearer folder that has `manage.py`, unless the project is tested with pytest."""
    between = (folder for folder in (here, *here.parents) if project in folder.parents)
    found = next((folder for folder in between if has_manage_script(files_of(folder))), None)
    return found if found and not names_pytest(near_the_root(project), files_of(project)) else None


def _from_root(test: str, here: Path, root: Path) -> str:
    """An id is typed relative to where the user stands."""
    file, separator, rest = test.strip().partition("::")
    if not file:
        raise CannotRun(f"{test!r} is not a test's id")
    if not (here / file).exists() or not (TEST_FILE.search(file) or (here / file).is_dir()):
        return test.strip()
    path = os.path.relpath((here / file).parent.resolve() / (here / file).name, root)
    if path.startswith("../"):
        raise CannotRun(f"{test} is outside the project in {root}")
    return path + separator + rest
