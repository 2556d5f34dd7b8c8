"""Writing one side's copy of the checkout."""

import fcntl
import os
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flakebot.workspaces.folders import remove
from flakebot.workspaces.gitdir import FOR_EACH_REF, GitHistory, write_gitdir
from flakebot.workspaces.inventory import Inventory, Item, ItemKind, files_in
from flakebot.workspaces.launcher import Layout
from flakebot.workspaces.links import relink, surround, to_overlay
from flakebot.workspaces.overlay import OverlayView
from flakebot.workspaces.repository import SUBMODULE, Repository, git

FICLONE = 0x40049409
# These describe how the user's own `.git` is laid out, or would lead git back to it.
NOT_FOR_COPIES = re.compile(
    r"core\.(worktree|bare|hookspath|fsmonitor|splitindex)|extensions\.(worktreeconfig|refstorage)"
    r"|include(if)?\..*|lfs\.storage|maintenance\..*"
)


@dataclass(frozen=True, slots=True)
class TreeDifference:
    """How base differs from the checkout, submodules included."""

    commits: Mapping[str, str]
    """Base's commit for each of the inventory's repositories that it has."""
    changed: tuple[str, ...]
    entries: Mapping[str, tuple[str, str]]
    """The mode and the id of each of base's paths."""


def difference(inventory: Inventory, base: str) -> TreeDifference:
    commits, changed, entries = {}, set[str](), dict[str, tuple[str, str]]()
    for prefix, repository in inventory.repositories.items():
        mode, commit = entries.get(prefix[:-1], ("", "")) if prefix else (SUBMODULE, base)
        if mode == SUBMODULE:
            commits[prefix] = commit
            changed |= {prefix + path.rstrip("/") for path in repository.changed_since(commit)}
            entries |= {prefix + path: entry for path, entry in repository.entries(commit).items()}
        else:
            changed |= {i.path for i in inventory.items if i.path.startswith(prefix) and not i.ignored}
    return TreeDifference(commits, tuple(sorted(changed)), entries)


class Tree:
    """Nothing is ever written through a link: base may have one where head has a folder."""

    def __init__(self, inventory: Inventory, view: OverlayView, home: Path, guarded: bool) -> None:
        self.inventory, self.view, self.home, self.guarded = inventory, view, home, guarded
        self.around = home / "tree"
        self.path = surround(view, self.around)
        self.mounted: dict[str, Path] = {}
        self.leaving: dict[str, Path] = {}
        """The targets of the links that leave the checkout."""
        self.linked: list[str] = []
        """The files that are links to the user's own."""
        self._rewritten: list[str] = []
        self._folders = {""}
        self._clones = sys.platform == "linux"

    def layout(self) -> Layout:
        outside = to_overlay(self.view, self.leaving.values())
        return Layout(self.view, self.home, self.path, self.guarded, dict(self.mounted), outside)

    def write_head(self, items: Iterable[Item]) -> None:
        self.bring(items)
        for prefix in self.inventory.repositories:
            self._add_git(prefix, None)

    def write_base(self, items: Iterable[Item], base: TreeDifference) -> None:
        """What the change left alone comes from the checkout, so that large tracked files are shared too."""
        changed = {*base.changed}
        own = sorted(changed & base.entries.keys())
        for prefix, commit in base.commits.items():
            paths = [p for p in own if _owner(p, base.commits) == prefix and base.entries[p][0] != SUBMODULE]
            if paths and self._folder(prefix[:-1]):
                inside = (path.removeprefix(prefix) for path in paths)
                self.inventory.repositories[prefix].export(commit, inside, self.path / prefix)
        self._relink(own)
        self.bring(item for item in items if item.path not in changed)
        for path in own:
            if base.entries[path][0] == SUBMODULE:
                self._folder(path)
        for prefix in self.inventory.repositories:
            if prefix in base.commits or prefix[:-1] not in changed:
                self._add_git(prefix, base.commits.get(prefix))

    def bring(self, items: Iterable[Item], link: bool = False) -> None:
        """What the copy already has is left as it is."""
        self._folders = {""}  # A set-up may have run since they were made.
        links = []
        for item in items:
            source, target = self.inventory.top / item.path, self.path / item.path
            if not self._folder(os.path.dirname(item.path)) or os.path.lexists(target):
                continue
            with suppress(FileNotFoundError, PermissionError):  # The tests could not read it either.
                if item.kind is ItemKind.LINK:
                    target.symlink_to(os.readlink(source))
                    links.append(item.path)
                elif item.kind is ItemKind.FOLDER:
                    self._folder(item.path)
                elif item.kind is not ItemKind.FILE:
                    self.stand_in(item, source)
                elif not link and item.path not in self.inventory.large:
                    shutil.copy2(source, target)
                elif not self._clone(source, target):
                    target.symlink_to(self.view.shared / item.path)
                    self.linked.append(item.path)
        self._relink(links)

    def put(self, path: str, source: Path) -> None:
        """A file that is not the checkout's, in place of whatever has its name."""
        if self._folder(os.path.dirname(path)):
            if os.path.lexists(self.path / path):
                remove(self.path / path)
            shutil.copy2(source, self.path / path, follow_symlinks=False)

    def stand_in(self, item: Item, source: Path) -> None:
        """For a folder that is never copied. With no overlay, no link to it is made either."""
        if not self._folder(item.path):
            return
        if self.guarded:
            own = source.is_relative_to(self.inventory.top)
            self.mounted[item.path] = self.view.shared / item.path if own else source
        elif (source / "bin/python").exists():
            self.mounted[item.path] = source
            self._folder(f"{item.path}/bin")
            for program in (source / "bin").iterdir():
                _forward(program, self.path / item.path / "bin" / program.name)
        elif source.name not in (".tox", ".nox", ".pixi"):
            self.bring(files_in(self.inventory.top, item), link=True)

    def _folder(self, path: str) -> bool:
        """Make it. False if a file or a link is in the way."""
        if path not in self._folders:
            if not self._folder(os.path.dirname(path)) or (self.path / path).is_symlink():
                return False
            try:
                (self.path / path).mkdir(exist_ok=True)
            except FileExistsError:
                return False
            self._folders.add(path)
        return True

    def _clone(self, source: Path, target: Path) -> bool:
        """A reflink is a file of its own that takes no room until it is written to."""
        if self._clones:
            try:
                with source.open("rb") as original, target.open("xb") as clone:
                    fcntl.ioctl(clone, FICLONE, original.fileno())
                shutil.copystat(source, target)
            except OSError:
                target.unlink(missing_ok=True)
                self._clones = False
        return self._clones

    def _relink(self, paths: Iterable[str]) -> None:
        rewritten, leaving = relink(self.inventory.top, self.path, paths)
        self._rewritten += rewritten
        self.leaving |= leaving

    def _add_git(self, prefix: str, commit: str | None) -> None:
        """Base is the same branch as head, without the change."""
        if not self._folder(prefix[:-1]):
            return
        tree = self.path / prefix
        write_gitdir(tree, _history(self.inventory.repositories[prefix], self.view, commit))
        if commit:
            git(tree, "read-tree", "--reset", commit)
        stand_ins = [
            path.removeprefix(prefix)
            for path in (*self.linked, *self._rewritten)
            if _owner(path, self.inventory.repositories) == prefix
        ]
        if stand_ins:
            tracked = (git(tree, "ls-files", "-z") or "").split("\0")
            git(tree, "update-index", "--assume-unchanged", "-z", "--stdin", names={*stand_ins} & {*tracked})
        if commit:
            git(tree, "update-index", "-q", "--refresh")


def _owner(path: str, prefixes: Collection[str]) -> str:
    return max((prefix for prefix in prefixes if path.startswith(prefix)), key=len)


def _history(repository: Repository, view: OverlayView, commit: str | None) -> GitHistory:
    kept = ("index", "shallow", "info/exclude", "info/attributes", "info/sparse-checkout")
    objects, *paths = repository.paths("objects", *kept)
    files = dict(zip(kept, paths, strict=True)) | {p.name: p for p in paths[0].parent.glob("sharedindex.*")}
    if repository.fetched:
        files["shallow"] = repository.fetched / "shallow"
    if objects.is_relative_to(view.checkout):
        objects = view.shared / objects.relative_to(view.checkout)
    settings = (
        entry.partition("\n") for entry in repository.listing("config", "--local", "--includes", "-lz")
    )
    return GitHistory(
        objects,
        repository.ask(*FOR_EACH_REF) or "",
        commit or repository.find("HEAD"),
        repository.ask("symbolic-ref", "--quiet", "HEAD"),
        [
            (key, value if given else "true")
            for key, given, value in settings
            if not NOT_FOR_COPIES.fullmatch(key)
        ],
        {name: path.read_bytes() for name, path in files.items() if path.is_file()},
        repository.fetched and repository.fetched / "objects",
    )


def _forward(program: Path, target: Path) -> None:
    """An interpreter finds its packages by the path that it is started by, so a link would not do."""
    if os.access(program, os.X_OK):
        target.write_text(f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n')
        target.chmod(0o755)
    elif program.is_file():
        shutil.copyfile(program, target)
