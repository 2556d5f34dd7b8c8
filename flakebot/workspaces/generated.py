"""Which of the checkout's ignored files the change may have had a hand in.

Base would borrow them from head. Nothing records how they were made, so this goes by names and mentions.
"""

import fnmatch
import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from flakebot.workspaces import file_kinds
from flakebot.workspaces.inventory import CODE, Inventory, Item, ItemKind

GENERATOR_INPUT = re.compile(
    r"\.(proto|j2|jinja2?|tm?pl|template|mako|mustache|in|fbs|thrift|capnp|avsc|graphql|xsd|g4|y|l|lark|peg"
    r"|ui|qrc|po|idl)$|schema|(^|/)templates?/",
    re.IGNORECASE,
)
GENERATOR = re.compile(r"(^|[/_.-])(gen|generated?|generators?|codegen|build|compile|make|render)([/_.-]|$)")
WRITES = re.compile(
    r"write|Write|dump|\.save|to_(csv|json|parquet|pickle)|open\(.*[\"'][wx]b?[\"']|_out\b|--output|file="
)
PICTURE = re.compile(r"\.(png|jpe?g|gif|svg|ico)$")
# In a folder with more ignored files than this, they go by the folder's name.
MOST_NAMED = 50


@dataclass(slots=True)
class Product:
    """An ignored file or folder."""

    path: str
    items: list[Item] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    """What a script that makes it would call it."""
    cause: str = ""
    """A changed file that may have gone into it."""

    def has(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(item.path) for item in self.items)


def affected(
    inventory: Inventory,
    items: Iterable[Item],
    changed: Sequence[str],
    read: Callable[[str], bytes],
    shared: Collection[str],
    builds_itself: bool,
) -> list[Product]:
    """`read` gives a changed file's text on both commits. `builds_itself` is for cargo and go."""
    sources = [
        path for path in changed if not file_kinds.PROSE.search(path) and not file_kinds.TEST.search(path)
    ]
    products = _products(inventory, items, shared) if sources else []
    if not products:
        return []
    mentions = _mentions(inventory, {name for product in products for name in product.names})
    generators = [
        path
        for path in sources
        if GENERATOR.search(path) and CODE.search(path) and WRITES.search(read(path).decode(errors="replace"))
    ]
    for product in products:
        product.cause = _cause(inventory, product, sources, generators, mentions, builds_itself)
    return [product for product in products if product.cause]


def _cause(
    inventory: Inventory,
    product: Product,
    sources: Sequence[str],
    generators: Sequence[str],
    mentions: dict[str, str],
    builds_itself: bool,
) -> str:
    native = next((path for path in sources if file_kinds.NATIVE.search(path)), "")
    if product.items[0].kind is ItemKind.ENVIRONMENT:
        home = inventory.top / product.path
        if home.name == "node_modules":
            return next((path for path in sources if file_kinds.NODE.search(path)), "")
        return native if (home.parent / "Cargo.toml").exists() and home.name == "target" else ""
    if native and (product.has(file_kinds.COMPILED) or any(_is_program(inventory, i) for i in product.items)):
        # A program that was built by hand lies about in most Go checkouts, and few tests run it.
        used = (f"{product.path}/" in text for path, text in mentions.items() if file_kinds.TEST.search(path))
        if not builds_itself or product.has(file_kinds.LIBRARY) or any(used):
            return native

    code = product.has(CODE)
    small = not any(item.path in inventory.large or item.kind is ItemKind.CROWD for item in product.items)
    makers = {path: said for path, text in mentions.items() if (said := _as_maker(path, text, product.names))}
    headers = [_start(inventory, item) for item in product.items[:MOST_NAMED] if CODE.search(item.path)]
    for path in sources:
        data = not any(
            kind.search(path) for kind in (CODE, PICTURE, file_kinds.SETTINGS, file_kinds.DECLARES_NEEDS)
        )
        if (
            path in makers
            or any(_refers_to(path, text) for text in makers.values() if data or CODE.search(path))
            or any(posixpath.basename(path) in header for header in headers)
            or any(_named_after(path, item.path) for item in product.items[:1000] if data or code)
            or (code and data and not path.endswith(".txt"))
            or ((code or small) and (path in generators or (data and GENERATOR_INPUT.search(path))))
        ):
            return path
    return ""


def _products(inventory: Inventory, items: Iterable[Item], shared: Collection[str]) -> list[Product]:
    products: dict[str, Product] = {}
    current = None
    for item in items:  # A folder comes just before what it holds.
        if not item.ignored or file_kinds.BOOKKEEPING.search(item.path) or _is_shared(item.path, shared):
            continue
        if current is None or not item.path.startswith(f"{current.path}/"):
            current = products[item.path] = Product(item.path)
        if item.kind not in (ItemKind.FOLDER, ItemKind.LINK):
            current.items.append(item)
    crowded = Counter(map(posixpath.dirname, products))
    for product in products.values():
        folder = posixpath.dirname(product.path)
        paths = [product.path, *(item.path for item in product.items[: MOST_NAMED + 1])]
        named = (
            [folder]
            if folder and crowded[folder] > MOST_NAMED
            else paths[: 1 if paths[MOST_NAMED:] else None]
        )
        product.names = {posixpath.basename(path) for path in named} - {"__init__.py"}
    return [product for product in products.values() if product.items]


def _is_shared(path: str, shared: Collection[str]) -> bool:
    return any(fnmatch.fnmatchcase(f"{path}/", f"{pattern.strip('/')}/*") for pattern in shared)


def _mentions(inventory: Inventory, names: Collection[str]) -> dict[str, str]:
    """The text of each script that has one of these names in it."""
    kinds = (
        "*.py",
        "*.sh",
        "*.js",
        "*.ts",
        "*.go",
        "*.rs",
        "*.mk",
        "*.cmake",
        "*[Mm]akefile",
        "*[Jj]ustfile",
    )
    others = ("*CMakeLists.txt", "*meson.build", "*Taskfile.y*ml", "*package.json")
    patterns = "\n".join(sorted(names)[:2000])
    search = ("grep", "-lzIF", "--untracked", "-e", patterns, "--", *kinds, *others)
    paths = inventory.repositories[""].listing(*search) if names else []
    return {path: (inventory.top / path).read_text(errors="replace") for path in paths}


def _as_maker(path: str, text: str, names: Collection[str]) -> str:
    """The part of a script that may make a file of such a name."""
    if file_kinds.TEST.search(path) or not names:
        return ""
    name = f"(?:{'|'.join(map(re.escape, names))})"
    if file_kinds.BUILD_SCRIPT.search(path):
        return "\n".join(
            part for part in text.split("\n\n") if re.search(rf"(?<![\w-]){name}(?![\w-])", part)
        )
    return text if re.search(rf"[\"'/=]{name}[\"'/]", text) and WRITES.search(text) else ""


def _refers_to(path: str, text: str) -> bool:
    folder, name = posixpath.split(path)
    stem, suffix = posixpath.splitext(name)
    if suffix == ".py":
        module = re.escape(posixpath.basename(folder) if stem == "__init__" else stem)
        return bool(
            re.search(rf"(^\s*(from|import) .*|-m [\w.]*)\b{module}\b|\b{re.escape(name)}", text, re.M)
        )
    by_folder = folder and re.search(rf"[\"'/ ]{re.escape(posixpath.basename(folder))}([\"']|/\*)", text)
    return name in text or f"*{suffix or '/'}" in text or bool(by_folder)


def _named_after(source: str, product: str) -> bool:
    """As `shop_pb2.py` is after `shop.proto`. A copy under the same name is a stale build's."""
    ours, theirs = posixpath.basename(source), posixpath.basename(product)
    stem = ours.partition(".")[0]
    if not stem or posixpath.splitext(ours)[1] == posixpath.splitext(theirs)[1]:
        return False
    return re.match(rf"_?{re.escape(stem)}[._-]", theirs) is not None


def _is_program(inventory: Inventory, item: Item) -> bool:
    path = inventory.top / item.path
    return item.kind is ItemKind.FILE and os.access(path, os.X_OK) and "\0" in _start(inventory, item)


def _start(inventory: Inventory, item: Item) -> str:
    try:
        with (inventory.top / item.path).open("rb") as file:
            return file.read(400).decode(errors="replace")
    except OSError:
        return ""
