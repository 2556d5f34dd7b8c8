"""What base cannot borrow from head, because the change concerns it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from flakebot.runners.protocol import Checkout
from flakebot.workspaces import file_kinds
from flakebot.workspaces.generated import Product, affected
from flakebot.workspaces.interpreter import installed_copies
from flakebot.workspaces.inventory import Inventory, Item
from flakebot.workspaces.missing import NOT_FOR_TESTS
from flakebot.workspaces.options import CopyOptions
from flakebot.workspaces.trees import TreeDifference


class Sources:
    """The files of both commits. One that is absent reads as empty."""

    def __init__(self, inventory: Inventory, change: TreeDifference) -> None:
        self.inventory, self.change = inventory, change
        self.base = cache(self._base)

    def head(self, path: str) -> bytes:
        with suppress(OSError):
            return (self.inventory.top / path).read_bytes()
        return b""

    def _base(self, path: str) -> bytes:
        if path not in self.change.changed:
            return self.head(path)
        prefix = max((prefix for prefix in self.change.commits if path.startswith(prefix)), key=len)
        blob = self.change.entries.get(path)
        return self.inventory.repositories[prefix].blob(blob[1]) if blob else b""


@dataclass(frozen=True, slots=True)
class Concerns:
    manifests: list[str]
    """Changed files that declare Python packages, or say how the project is installed."""
    native: list[str]
    conda: list[str]
    products: list[Product]

    def __bool__(self) -> bool:
        return bool(self.manifests or self.native or self.conda or self.products)


def concerns(sources: Sources, items: list[Item], like: Checkout, options: CopyOptions) -> Concerns:
    """Goes by names alone, so that a change which concerns nothing costs nothing."""
    changed = [
        path for path in sources.change.changed if not NOT_FOR_TESTS.search(path) or ".github/" in path
    ]
    compiled = like.runner in ("cargo", "go")
    python = changed if like.python and not compiled else []

    top = sources.inventory.top
    copies = installed_copies(like.python, top) if like.python and python else {}
    # The sources of a compiled package do not run from the tree, so base needs its build for them too.
    built = [folder for folder, pure in copies.items() if not pure]

    def needs_build(path: str) -> bool:
        module = path.endswith(".py") and not file_kinds.TEST.search(path)
        return bool(file_kinds.NATIVE.search(path)) or (
            module and any(map((top / path).is_relative_to, built))
        )

    def both(path: str) -> bytes:
        return sources.base(path) + sources.head(path)

    return Concerns(
        list(filter(file_kinds.DECLARES_NEEDS.search, python)),
        list(filter(needs_build, python)),
        list(filter(file_kinds.CONDA.search, python)),
        affected(sources.inventory, items, changed, both, options.shared, builds_itself=compiled),
    )
