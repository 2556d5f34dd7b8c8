"""The user's repository, and the questions that git can answer from it. It is only read."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from flakebot.model.errors import UserError

# Ignored files often matter: built extensions, generated version files, data. These never do.
CACHES = {"__pycache__", ".pytest_cache", ".hypothesis", ".mypy_cache", ".ruff_cache", ".git"}
# git sets these for a hook. They would lead every git, in any folder, to the user's repository.
LOCATORS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
# With either of these, even an index of our own would leave files in `.git`.
READ_ONLY = ("--no-optional-locks", "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false")
SUBMODULE, SYMLINK = "160000", "120000"


class Repository:
    def __init__(self, folder: Path) -> None:
        self.top = folder
        self.fetched: Path | None = None
        """A bare repository with further objects, and with the boundary of a shallow history."""
        self.environ: dict[str, str] = {}
        top = self.ask("rev-parse", "--show-toplevel")
        if top is None:
            raise UserError(f"{folder} is not in a git repository; run flakebot in your project's checkout")
        self.top = Path(top)

    def commit(self, ref: str, option: str = "--base") -> str:
        if (found := self.find(ref)) is None:
            hint = "; the clone is shallow, so try `git fetch --unshallow`" * self.is_shallow()
            raise UserError(f"{option} {ref}: there is no such commit, branch or tag in {self.top}{hint}")
        return found

    def find(self, ref: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

    def remotes(self) -> list[str]:
        """With `origin` first."""
        return sorted((self.ask("remote") or "").split(), key=lambda name: name != "origin")

    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    def changed_since(self, commit: str) -> list[str]:
        """With what is not committed. A virtual environment that nobody ignored is no part of a change."""
        with self._aside() as env:
            diff = ("diff", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", commit, "--")
            if (tracked := self.ask(*diff, env=env)) is None:
                raise UserError(f"git cannot compare {self.top} with {commit[:12]}; fetch that commit first")
        return sorted({*filter(None, tracked.split("\0")), *self.untracked()})

    def files(self) -> list[str]:
        return [*filter(matters, self.modes()), *self.untracked()]

    def untracked(self) -> list[str]:
        names = self.listing("ls-files", "-z", "--others", "--exclude-standard")
        homes = tuple(name.removesuffix("pyvenv.cfg") for name in names if name.endswith("/pyvenv.cfg"))
        return [name for name in names if matters(name) and not name.startswith(homes)]

    def modes(self) -> dict[str, str]:
        """git's mode for each path in the index."""
        entries = (entry.partition("\t") for entry in self.listing("ls-files", "-z", "--stage"))
        return {path: details[:6] for details, _, path in entries}

    def entries(self, commit: str) -> dict[str, tuple[str, str]]:
        """The mode and the id of each path in the commit."""
        entries = (entry.partition("\t") for entry in self.listing("ls-tree", "-r", "-z", commit))
        return {path: (details[:6], details.split()[2]) for details, _, path in entries}

    def export(self, commit: str, paths: Iterable[str], to: Path) -> None:
        """Write these files of the commit, over whatever is in their way."""
        with self._aside() as env:
            checkout = ("checkout-index", "--force", f"--prefix={to}/", "-z", "--stdin")
            whole = ("-c", "core.sparseCheckout=false", "-c", "index.sparse=false", "read-tree", commit)
            if self.ask(*whole, env=env) is None or self.ask(*checkout, env=env, names=paths) is None:
                raise UserError(f"git cannot check out {commit[:12]} in {self.top}; fetch it first")

    def blob(self, name: str) -> bytes:
        with self._aside() as env:
            return os.fsencode(self.ask("cat-file", "blob", name, env=env) or "")

    def paths(self, *names: str) -> list[Path]:
        """Where these parts of `.git` are. In a worktree they lie apart."""
        asked = self.ask("rev-parse", *(word for name in names for word in ("--git-path", name))) or ""
        return [(self.top / line).resolve() for line in asked.split("\n")]

    def listing(self, *args: str) -> list[str]:
        return [name for name in (self.ask(*args) or "").split("\0") if name]

    def ask(self, *args: str, env: Mapping[str, str] = {}, names: Iterable[str] = ()) -> str | None:
        return git(self.top, *args, env={**self.environ, **env}, names=names)

    @contextmanager
    def _aside(self) -> Iterator[dict[str, str]]:
        """Variables under which git writes nothing to `.git`.

        `git diff` rewrites the index whatever it is told, and a partial clone fetches what it lacks.
        """
        index, objects = self.paths("index", "objects")
        with tempfile.TemporaryDirectory(prefix="flakebot-") as temporary:
            with suppress(FileNotFoundError):
                shutil.copy2(index, f"{temporary}/index")
            Path(temporary, "info").mkdir()
            Path(temporary, "info/alternates").write_bytes(bytes(objects))
            yield {"GIT_INDEX_FILE": f"{temporary}/index", "GIT_OBJECT_DIRECTORY": temporary}


def git(folder: Path, *args: str, env: Mapping[str, str] = {}, names: Iterable[str] = ()) -> str | None:
    """What git prints, or None if it fails. `names` are its input."""
    try:
        done = subprocess.run(
            ["git", *READ_ONLY, *args],
            cwd=folder,
            env={**own_environ(), **env},
            input=b"".join(os.fsencode(name) + b"\0" for name in names),
            capture_output=True,
        )
    except FileNotFoundError:
        raise UserError("git is not installed") from None
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def own_environ() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in LOCATORS}


def matters(name: str) -> bool:
    return CACHES.isdisjoint(name.split("/"))
