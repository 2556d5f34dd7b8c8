"""What a checkout holds, and which of it is too large to copy for every job."""

import fnmatch
import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice
from pathlib import Path

from flakebot.model.errors import UserError
from flakebot.workspaces.repository import CACHES, SUBMODULE, Repository, matters

MIB = 1 << 20
# Files of one type in one top folder are data if they weigh this much together.
HEAVY = 8 * MIB
# Tests write to small files more often than to large ones, so the smallest of them are still copied.
SMALLEST_COPIED = MIB // 4
MOST_COPIED = 32 * MIB
# An ignored folder with more entries would take seconds to link file by file.
MOST_LISTED = 20_000
# Code finds its neighbours by resolving its own path, so it is never a link.
CODE = re.compile(r"\.(py[ix]?|[cm]?[jt]sx?|rs|go|[ch](pp|xx|c)?|cu|java|rb|sh)$")
ENVIRONMENTS = {"node_modules", ".tox", ".nox", ".pixi"}


class ItemKind(Enum):
    FILE = auto()
    LINK = auto()
    FOLDER = auto()
    ENVIRONMENT = auto()
    """A folder that tools made, such as a virtual environment or cargo's `target`."""
    CROWD = auto()
    """An ignored folder of very many files."""


@dataclass(frozen=True, slots=True)
class Item:
    path: str
    kind: ItemKind
    size: int = 0
    ignored: bool = False


@dataclass(slots=True)
class Inventory:
    top: Path
    items: list[Item] = field(default_factory=list)
    repositories: dict[str, Repository] = field(default_factory=dict)
    """The checkout's own under the prefix "", and those inside it under prefixes such as `vendor/lib/`."""
    tracked: dict[str, str] = field(default_factory=dict)
    """git's mode for each path."""
    large: set[str] = field(default_factory=set)

    def absent_submodules(self) -> list[str]:
        paths = (path for path, mode in self.tracked.items() if mode == SUBMODULE)
        return [path for path in paths if f"{path}/" not in self.repositories]


def take_inventory(repository: Repository) -> Inventory:
    inventory = Inventory(repository.top)
    _add_repository(inventory, repository, "", ignored=False)
    inventory.large = _large(inventory.items)
    if inventory.large and any(path.endswith("go.mod") for path in inventory.tracked):
        for pattern in _embedded(repository):
            inventory.large -= {
                path for path in inventory.large if fnmatch.fnmatchcase(f"{path}/", f"{pattern}/*")
            }
    return inventory


def files_in(top: Path, folder: Item) -> Iterator[Item]:
    """All that lies in a folder which the inventory lists as one item."""
    for parent, folders, names in os.walk(top / folder.path):
        folders[:] = [name for name in folders if name not in CACHES]
        for name in (*folders, *names):
            path = os.path.join(parent, name)
            if item := _item(os.path.relpath(path, top), os.lstat(path), folder.ignored):
                yield item


def _add_repository(inventory: Inventory, repository: Repository, prefix: str, ignored: bool) -> None:
    inventory.repositories[prefix] = repository
    modes = repository.modes()
    inventory.tracked |= {prefix + path: mode for path, mode in modes.items()}
    untracked = {path.rstrip("/") for path in repository.untracked()}
    own = {*modes, *untracked}
    folders = {posixpath.dirname(path) for path in own}
    for folder in list(folders):
        while (folder := posixpath.dirname(folder)) not in folders:
            folders.add(folder)

    def add(folder: str) -> None:
        """Only folders that hold files of git's are entered here. No link is followed."""
        for name in _names(repository.top / folder):
            path = posixpath.join(folder, name)
            full = repository.top / path
            if path in folders and full.is_dir() and not full.is_symlink():
                add(path)
            elif path in modes or matters(name):
                _add(inventory, prefix + path, ignored or path not in own)

    add("")


def _add(inventory: Inventory, path: str, ignored: bool, counted: bool = False) -> None:
    full = inventory.top / path
    try:
        item = _item(path, full.lstat(), ignored)
    except OSError:
        return  # It has just been removed.
    if item is None or item.kind is not ItemKind.FOLDER:
        inventory.items += [item] if item else []
        return
    names = _names(full)
    if full.name in ENVIRONMENTS or {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"} & {*names}:
        inventory.items.append(Item(path, ItemKind.ENVIRONMENT, ignored=True))
    elif ignored and not counted and next(islice(_entries(full), MOST_LISTED, None), None):
        inventory.items.append(Item(path, ItemKind.CROWD, ignored=True))
    elif ".git" in names and (inner := _repository_at(full)):
        inventory.items.append(item)
        _add_repository(inventory, inner, f"{path}/", ignored)
    else:
        inventory.items.append(item)
        for name in filter(matters, names):
            _add(inventory, f"{path}/{name}", ignored, counted=True)


def _item(path: str, status: os.stat_result, ignored: bool) -> Item | None:
    """Sockets and pipes are left out."""
    kinds = {stat.S_IFREG: ItemKind.FILE, stat.S_IFLNK: ItemKind.LINK, stat.S_IFDIR: ItemKind.FOLDER}
    kind = kinds.get(stat.S_IFMT(status.st_mode))
    return kind and Item(path, kind, status.st_size, ignored)


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []  # The tests could not read it either.


def _entries(folder: Path) -> Iterator[str]:
    return (name for _, _, names in os.walk(folder) for name in names)


def _repository_at(folder: Path) -> Repository | None:
    with suppress(UserError):
        if (found := Repository(folder)).top == folder:
            return found
    return None


def _embedded(repository: Repository) -> Iterator[str]:
    """Go refuses to embed a link."""
    for line in (repository.ask("grep", "--untracked", "-z", "^//go:embed ", "--", "*.go") or "").split("\n"):
        path, _, directive = line.partition("\0")
        for word in directive.split()[1:]:
            yield posixpath.join(posixpath.dirname(path), word.strip('"`').removeprefix("all:"))


def _large(items: list[Item]) -> set[str]:
    groups: dict[tuple[str, str], list[Item]] = defaultdict(list)
    for item in items:
        if item.kind is ItemKind.FILE and not CODE.search(item.path):
            folder, slash, _ = item.path.partition("/")
            groups[folder if slash else "", re.sub(r"\d", "", posixpath.splitext(item.path)[1])].append(item)
    large: set[str] = set()
    copied = 0
    for weight, group in sorted(((sum(i.size for i in g), g) for g in groups.values()), key=lambda x: x[0]):
        allowance = weight if weight < HEAVY and copied + weight <= MOST_COPIED else SMALLEST_COPIED
        for item in sorted(group, key=lambda item: item.size):
            allowance -= item.size
            if allowance < 0:
                large.add(item.path)
            else:
                copied += item.size
    return large
