"""Disposable copies of the user's working tree and of a base commit. The checkout itself is only read."""

import copy
import errno
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from flakebot.model.errors import UserError
from flakebot.model.gap import Gap, Requirement
from flakebot.runners.protocol import Checkout
from flakebot.workspaces.concerns import Sources, concerns
from flakebot.workspaces.folders import remove
from flakebot.workspaces.interpreter import activated, editable_folders, find_python, installed_copies
from flakebot.workspaces.inventory import Inventory, Item, ItemKind, take_inventory
from flakebot.workspaces.launcher import CopyLauncher
from flakebot.workspaces.leftovers import cache_folder, run_folder
from flakebot.workspaces.links import neighbours
from flakebot.workspaces.missing import missing_files
from flakebot.workspaces.options import CopyOptions
from flakebot.workspaces.overlay import OverlayView, why_no_overlay
from flakebot.workspaces.repository import SUBMODULE, Repository
from flakebot.workspaces.trees import Tree, TreeDifference, difference


@dataclass(frozen=True, slots=True)
class Snapshots:
    head: Checkout
    base: Checkout | None
    changed: tuple[str, ...]
    other: Callable[[str], AbstractContextManager[tuple[Checkout, tuple[str, ...]]]]
    """A copy of one more commit, made as base's is, and the paths in which it differs from head."""


@contextmanager
def snapshots(
    repository: Repository, base: str | None, like: Checkout, options: CopyOptions | None = None
) -> Iterator[Snapshots]:
    """Head with its uncommitted changes, and the commit `base` unless it is the same tree.

    Both take from `like` what they do not have of their own.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(run_folder(repository.top))
        try:
            yield _Maker(stack, folder, repository, like, options or CopyOptions.of({})).make(base)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            full = error.filename or folder
            raise UserError(f"the disk is full at {full}; make room, or set TMPDIR") from None


class _Maker:
    def __init__(
        self, stack: ExitStack, folder: Path, repository: Repository, like: Checkout, options: CopyOptions
    ) -> None:
        self._stack, self._folder, self._like, self._options = stack, folder, like, options
        self._view = OverlayView(repository.top, folder / "view", neighbours(repository.top))
        self._view.create()
        with ThreadPoolExecutor(1) as pool:
            refusal = pool.submit(why_no_overlay, self._view) if options.overlay else None
            self._inventory = take_inventory(repository)
            self._refusal = refusal.result() if refusal else "they are switched off"
        self._items = [item for item in self._inventory.items if not self._built_afresh(item)]

    def make(self, base: str | None) -> Snapshots:
        with ThreadPoolExecutor(1) as pool:
            tree = self._tree("head")
            written = pool.submit(tree.write_head, self._items)
            change = difference(self._inventory, base) if base else None
            other = self._base(change) if change and change.changed else None
            written.result()
        head = self._checkout(tree, self._like)
        head = replace(head, flaws=(*head.flaws, *_lacks(tree)), notes=(*head.notes, *self._notes(tree)))
        return Snapshots(head, other, change.changed if change else (), self._other)

    @contextmanager
    def _other(self, commit: str) -> Iterator[tuple[Checkout, tuple[str, ...]]]:
        maker, name = copy.copy(self), uuid.uuid4().hex[:8]
        with ExitStack() as maker._stack:
            maker._stack.callback(remove, self._folder / name)
            change = difference(self._inventory, commit)
            yield maker._base(change, name), change.changed

    def _base(self, change: TreeDifference, name: str = "base") -> Checkout:
        tree, items = self._tree(name), self._items
        named = self._options.base_python
        python = find_python(named, source="base_python") if named else self._like.python
        like = replace(self._like, python=python, lent=python == self._like.python)
        sources = Sources(self._inventory, change)
        if concerned := concerns(sources, items, like, self._options):
            from flakebot.workspaces.own_base import OwnBase  # Most changes need none of its imports.

            like = OwnBase(sources, concerned, like, self._options).write(self._stack, tree, items)
        else:
            tree.write_base(items, change)
        own = like.python != self._like.python
        base = self._checkout(tree, like, activated(like.python) if own else {})
        return replace(base, flaws=(*base.flaws, *_lacks_of_base(self._inventory, change)))

    def _built_afresh(self, item: Item) -> bool:
        """cargo tells what is fresh by the files' times, and would take head's build for base's."""
        cargo = self._like.runner == "cargo" or "cargo" in (self._like.command or "")
        tagged = (
            item.kind is ItemKind.ENVIRONMENT and (self._inventory.top / item.path / "CACHEDIR.TAG").exists()
        )
        return tagged and cargo and not (self._inventory.top / item.path / "pyvenv.cfg").exists()

    def _tree(self, side: str) -> Tree:
        (self._folder / side / "scratch").mkdir(parents=True)
        return Tree(self._inventory, self._view, self._folder / side, guarded=self._refusal is None)

    def _checkout(self, tree: Tree, like: Checkout, variables: Mapping[str, str] = {}) -> Checkout:
        stand_ins = self._for_python(like.python, tree.guarded) if like.python else {}
        variables = {**self._options.variables, **stand_ins, **variables}
        launcher = self._stack.enter_context(closing(CopyLauncher(tree.layout(), variables)))
        places = replace(like, tree=tree.path, around=tree.around, scratch=tree.home / "scratch")
        return replace(places, launcher=launcher, origin=self._inventory.top)

    def _for_python(self, python: str, guarded: bool) -> dict[str, str]:
        """Variables with which any Python process imports the copy's code, and leaves the checkout alone."""
        top, variables = self._inventory.top, {}
        pure = [folder for folder, is_pure in installed_copies(python, top).items() if is_pure]
        folders = [str(folder / "src" if (folder / "src").is_dir() else folder) for folder in pure]
        if folders := folders + ([] if guarded else editable_folders(python, top)):
            given = self._options.variables.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [given, *folders]))
        if not guarded and Path(python).is_relative_to(top) and not os.environ.get("PYTHONPYCACHEPREFIX"):
            bytecode = (cache_folder(top) or self._folder) / "bytecode"
            variables["PYTHONPYCACHEPREFIX"] = str(bytecode)
            self._stack.callback(remove, bytecode.joinpath(*self._folder.parts[1:]))
        return variables

    def _notes(self, tree: Tree) -> list[str]:
        if not self._refusal or not tree.linked:
            return []
        return [
            f"There are no overlays here ({self._refusal}), so large files such as `{tree.linked[0]}` are "
            "links to your own. Outside a pytest trial's own process, writing into one or changing its mode "
            "changes yours."
        ]


def _lacks(tree: Tree) -> tuple[Gap, ...]:
    """The checkout lacks these too, but CI may not."""
    inventory = tree.inventory
    dangling = (p for p, to in tree.leaving.items() if p in inventory.tracked and not os.path.exists(to))
    return (
        *missing_files(
            inventory.absent_submodules(),
            "The submodule {} is not checked out.",
            "Run `git submodule update --init --recursive`.",
        ),
        *missing_files(
            dangling, "The link {} leads to nothing here.", "Put its target where the link points."
        ),
    )


def _lacks_of_base(inventory: Inventory, change: TreeDifference) -> tuple[Gap, ...]:
    submodules = (path for path in change.changed if change.entries.get(path, ("",))[0] == SUBMODULE)
    return missing_files(
        (path for path in submodules if f"{path}/" not in inventory.repositories),
        "Base has the submodule {}, which this checkout does not hold.",
        "Clone it into that folder, so that base's commit of it is at hand.",
        Requirement.BASE_IS_BASE,
    )
