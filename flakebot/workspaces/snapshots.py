"""Disposable copies of the user's working tree and of a base commit. The checkout itself is only read."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from flakebot.model.errors import UserError
from flakebot.runners.protocol import Checkout

# Ignored files often matter: built extensions, generated version files, data. These never do.
CACHES = {"__pycache__", ".pytest_cache", ".hypothesis", ".mypy_cache", ".ruff_cache", ".tox", ".nox", ".git"}
# An ignored file or folder beyond these is linked, not copied.
LARGEST_COPIED = 64 << 20
MOST_COPIED = 2000


class Repository:
    def __init__(self, folder: Path) -> None:
        self.top = folder
        top = self._ask("rev-parse", "--show-toplevel")
        if top is None:
            raise UserError(f"{folder} is not in a git repository; run flakebot in your project's checkout")
        self.top = Path(top)

    def commit(self, ref: str) -> str:
        found = self._ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        if found is None:
            raise UserError(f"--base {ref}: there is no such commit, branch or tag in {self.top}")
        return found

    def merge_base(self) -> str | None:
        """With the default branch. None in a repository with no commit."""
        configured = self._ask("config", "init.defaultBranch")
        for branch in ("origin/HEAD", "origin/main", "origin/master", "main", "master", configured):
            if branch and (found := self._ask("merge-base", "HEAD", branch)):
                return found
        head = self._ask("rev-parse", "--verify", "--quiet", "HEAD")
        if head and "\n" in (self._ask("for-each-ref", "refs/heads") or ""):
            raise UserError("cannot tell which branch is the default; pass --base")
        return head

    def changed_since(self, commit: str) -> list[str]:
        tracked = self._list("diff", "--name-only", "--no-renames", "-z", commit, "--")
        untracked = self._list("ls-files", "-z", "--others", "--exclude-standard")
        return sorted({*tracked, *filter(_matters, untracked)})

    def files(self) -> list[str]:
        return list(
            filter(_matters, self._list("ls-files", "-z", "--cached", "--others", "--exclude-standard"))
        )

    def copy_working_tree(self, to: Path) -> None:
        to.mkdir(parents=True)
        for name in dict.fromkeys(self.files()):
            if os.path.lexists(self.top / name):
                _bring(self.top / name, to / name, link=False)
        self._lend_ignored(to)

    def export(self, commit: str, to: Path) -> None:
        """Through an index of our own. `git archive` would leave out what is marked export-ignore."""
        to.mkdir(parents=True)
        with tempfile.TemporaryDirectory() as temporary:
            for step in (("read-tree", commit), ("checkout-index", "--all", f"--prefix={to}/")):
                if self._ask(*step, env={"GIT_INDEX_FILE": f"{temporary}/index"}) is None:
                    raise UserError(f"git cannot check out {commit[:12]} in {self.top}; fetch it first")
        for entry in self._list("ls-tree", "-r", "-z", commit):
            details, _, name = entry.partition("\t")
            _, kind, revision = details.split()
            if kind == "commit" and (self.top / name / ".git").exists():
                shutil.rmtree(to / name, ignore_errors=True)
                Repository(self.top / name).export(revision, to / name)
        self._lend_ignored(to)

    def _lend_ignored(self, to: Path) -> None:
        for name in self._list(
            "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        ):
            source = self.top / name
            built_by_cargo = (source / "CACHEDIR.TAG").exists() and not (source / "pyvenv.cfg").exists()
            if _matters(name) and not built_by_cargo and not os.path.lexists(to / name):
                _bring(source, to / name, link=_large(source))

    def _list(self, *args: str) -> list[str]:
        return [name for name in (self._ask(*args) or "").split("\0") if name]

    def _ask(self, *args: str, env: dict[str, str] | None = None) -> str | None:
        try:
            done = subprocess.run(
                ["git", "--no-optional-locks", *args],
                cwd=self.top,
                env={**os.environ, **(env or {})},
                capture_output=True,
            )
        except FileNotFoundError:
            raise UserError("git is not installed") from None
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def _matters(name: str) -> bool:
    return CACHES.isdisjoint(name.split("/"))


def _large(path: Path) -> bool:
    size, count = path.lstat().st_size, 0
    for folder, _, names in os.walk(path):
        count += len(names)
        size += sum(os.lstat(os.path.join(folder, name)).st_size for name in names)
        if "pyvenv.cfg" in names or count > MOST_COPIED or size > LARGEST_COPIED:
            return True
    return size > LARGEST_COPIED


def _bring(source: Path, target: Path, link: bool) -> None:
    """Only files are linked. Through a link to a folder, a test could rename or delete the user's own."""
    target.parent.mkdir(parents=True, exist_ok=True)
    bring_file = _link_file if link else _copy_file
    if link and (source / "pyvenv.cfg").exists():
        target.symlink_to(source)
    elif source.is_dir() and not source.is_symlink():
        ignore = shutil.ignore_patterns(*CACHES)
        shutil.copytree(source, target, True, ignore, bring_file, dirs_exist_ok=True)
    else:
        bring_file(source, target)


def _link_file(source: Path | str, target: Path | str) -> None:
    os.symlink(source, target)


def _copy_file(source: Path | str, target: Path | str) -> None:
    """Links stay links. Sockets and pipes are left out."""
    if os.path.isfile(source) or os.path.islink(source):
        shutil.copy2(source, target, follow_symlinks=False)


def find_python(given: str | None, *folders: Path) -> str:
    """The one that was named, else the active environment's, else the project's, else the first found."""
    if given:
        found = shutil.which(os.path.expanduser(given))
        if not found:
            raise UserError(f"--python {given}: there is no such interpreter")
        return os.path.abspath(found)
    own = [folder / name for folder in folders for name in (".venv", "venv")]
    active = [Path(os.environ["VIRTUAL_ENV"])] if os.environ.get("VIRTUAL_ENV") else []
    for home in (*active, *own):
        if (home / "bin/python").exists():
            return str(home / "bin/python")
    return os.path.abspath(shutil.which("python") or shutil.which("python3") or sys.executable)


@dataclass(frozen=True, slots=True)
class Snapshots:
    head: Checkout
    base: Checkout | None
    changed: tuple[str, ...]


@contextmanager
def snapshots(repository: Repository, base: str | None, like: Checkout) -> Iterator[Snapshots]:
    """Head with its uncommitted changes, and the commit `base` unless it is the same tree.

    Both take all but their folders from `like`.
    """
    changed = repository.changed_since(base) if base else []
    with tempfile.TemporaryDirectory(prefix="flakebot-", ignore_cleanup_errors=True) as temporary:

        def place(side: str) -> Checkout:
            home = Path(temporary).resolve() / side
            (home / "scratch").mkdir(parents=True)
            tree = home / "tree" / repository.top.name
            return replace(like, tree=tree, scratch=home / "scratch", origin=repository.top)

        head, other = place("head"), place("base") if changed else None
        with ThreadPoolExecutor(1) as pool:
            exported = pool.submit(repository.export, base, other.tree) if base and other else None
            repository.copy_working_tree(head.tree)
            if exported:
                exported.result()
        yield Snapshots(head, other, tuple(changed))
