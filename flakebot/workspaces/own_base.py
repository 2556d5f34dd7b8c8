"""Giving base its own dependencies, generated files and builds, or saying why it has none."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from flakebot.model.errors import CannotRun
from flakebot.model.gap import Gap, Requirement
from flakebot.runners.protocol import Checkout
from flakebot.workspaces import file_kinds
from flakebot.workspaces.base_build import BaseBuild, BuildSteps
from flakebot.workspaces.concerns import Concerns, Sources
from flakebot.workspaces.declared import index_options, packaging_of
from flakebot.workspaces.dependencies import Amendment, amend, differing
from flakebot.workspaces.generated import Product
from flakebot.workspaces.installed import Installed, inspect
from flakebot.workspaces.inventory import Item, ItemKind
from flakebot.workspaces.missing import listed
from flakebot.workspaces.options import CopyOptions
from flakebot.workspaces.plan import PYTHON_COMMAND, rebuild_command
from flakebot.workspaces.trees import Tree

BUILD_FILES = ("pyproject.toml", "setup.py")
# Another way of building the package may leave these elsewhere, or nowhere in the tree.
BY_PACKAGE_BUILD = re.compile(r"(^|/)(_?build[^/]*|_skbuild|target)$|\.(cpython-[^/]*|abi3)\.so$")
NAME_IT = "set `FLAKEBOT_BASE_PYTHON` to an interpreter that has base's dependencies"
SAY_HOW = "Give the command that makes it as `setup` under `[environments.NAME]` in `.flakebot.toml`"


@dataclass(frozen=True, slots=True)
class _Project:
    """A folder of the checkout that is installed, or with no name, built in place."""

    name: str
    folder: str
    editable: bool
    compiled: bool


class OwnBase:
    def __init__(self, sources: Sources, concerns: Concerns, like: Checkout, options: CopyOptions) -> None:
        self._sources, self._like, self._options = sources, like, options
        self._top = sources.inventory.top
        self._setup = tuple(options.environment.setup or ()) if options.environment else ()
        self._flaws: list[Gap] = []
        self._products = concerns.products
        self._amendment, self._projects = Amendment(), list[_Project]()
        self._installed: Installed | None = None
        self._why = ""
        """A changed file for which base needs an environment of its own."""
        self._judge(concerns)

    def write(self, stack: ExitStack, tree: Tree, items: list[Item]) -> Checkout:
        """Returns base, lacking only its folders."""
        like, order = self._like, self._order()
        if order is None or not self._options.base_setup:
            tree.write_base(items, self._sources.change)
            if order:
                self._lacks_environment("its set-up is switched off", "Set `FLAKEBOT_BASE_SETUP=on`")
            return self._flawed(like, self._products)

        withheld = {item.path for product in self._products for item in product.items}
        if not tree.guarded:  # Set-up might write through a link to one of these.
            large = tree.inventory.large
            withheld |= {i.path for i in items if i.ignored and (i.kind is ItemKind.CROWD or i.path in large)}
        tree.write_base([item for item in items if item.path not in withheld], self._sources.change)
        build, made = BaseBuild(stack, order, tree, self._options), []
        try:
            made = build.apply()
        except CannotRun as error:
            self._lacks_environment(str(error), "Give commands that work as `setup` in `.flakebot.toml`")
        else:
            build.replace_environment()
            like = replace(like, python=build.python or like.python, lent=like.lent and not build.python)
            if self._projects:
                made += [product.path for product in self._products if BY_PACKAGE_BUILD.search(product.path)]
        stale = [product for product in self._products if not _remade(product, made)]
        remade = {item.path for product in self._products if product not in stale for item in product.items}
        tree.bring(item for item in items if item.path in withheld - remade)
        return self._flawed(like, stale)

    def _flawed(self, like: Checkout, borrowed: list[Product]) -> Checkout:
        """A flaw of the whole environment blocks anyway, and its remedy comes first."""
        return replace(like, flaws=(*like.flaws, *(self._flaws or _borrowed(borrowed))))

    def _judge(self, concerns: Concerns) -> None:
        base, head, named = self._sources.base, self._sources.head, self._options.base_python
        if concerns.conda and not named:
            missing = f"{listed(concerns.conda)} changed, and base would run with head's conda packages."
            self._flaws.append(
                Gap(Requirement.BASE_IS_BASE, missing, f"Make base's environment, and {NAME_IT}.")
            )
        needs = differing(concerns.manifests, base, head)
        packaging = [p for p in concerns.manifests if packaging_of(p, base(p)) != packaging_of(p, head(p))]
        by_build = [product.cause for product in self._products if self._made_by_build(product)]
        scripted = self._products and any(map(PYTHON_COMMAND.search, self._setup))
        if not self._like.python or not (needs or packaging or concerns.native or by_build or scripted):
            return
        installed = self._installed = inspect(self._like.python)
        if needs and not named:
            every = list(filter(file_kinds.DECLARES_NEEDS.search, self._sources.change.entries))
            self._amendment = amend(needs, every, base, head, self._like.root, installed)
            self._flaws += _unmet(self._amendment, installed)
        amended = needs if self._amendment.install or self._amendment.remove else []
        reasons = [*amended, *(product.cause for product in self._products if scripted)]
        for project in self._own_projects(installed):
            prefix = "" if project.folder == "." else f"{project.folder}/"
            causes = [*packaging, *by_build, *(concerns.native if project.compiled else ())]
            # A copy of head's code must not stay in base's environment.
            own = [path for path in causes if path.startswith(prefix)] or (
                [] if project.editable else reasons
            )
            if own:
                self._projects.append(project)
                self._why = own[0]
        self._why = next(iter(amended), self._why)

    def _own_projects(self, installed: Installed) -> list[_Project]:
        root, entries = self._like.root, self._sources.change.entries
        untracked = (item.path for item in self._sources.inventory.items if item.path not in entries)
        libraries = [path for path in untracked if file_kinds.LIBRARY.search(path)]
        texts = b"".join(self._sources.base(_join(root, name)) for name in (*BUILD_FILES, "setup.cfg"))
        own_name = re.search(r"\bname\s*=\s*[\"']?([\w.-]+)", texts.decode(errors="replace"))
        found: dict[str, _Project] = {}
        for name, package in installed.packages.items():
            if package.source and package.source.is_relative_to(self._top) and package.source.is_dir():
                folder = str(package.source.relative_to(self._top))
            elif own_name and name == canonicalize_name(own_name[1]):
                folder = root
            else:
                continue
            pure = "-none-any" in (package.distribution.read_text("WHEEL") or "-none-any")
            found[folder] = _Project(name, folder, package.editable, not pure or bool(libraries))
        if libraries and b"Extension" in texts:
            found.setdefault(root, _Project("", root, editable=True, compiled=True))
        return [p for p in found.values() if any(_join(p.folder, name) in entries for name in BUILD_FILES)]

    def _made_by_build(self, product: Product) -> bool:
        files = (_join(self._like.root, name) for name in ("setup.py", "hatch_build.py", "pdm_build.py"))
        text = b"".join(map(self._sources.base, files)).decode(errors="replace")
        return product.cause in text or any("." in name and name in text for name in product.names)

    def _order(self) -> BuildSteps | None:
        base, root, change = self._sources.base, self._like.root, self._sources.change
        projects = {
            project.name: rebuild_command(
                posixpath.relpath(project.folder, root),
                project.editable,
                base(_join(project.folder, "pyproject.toml")),
            )
            for project in self._projects
        }
        builds = [projects.pop("")] if "" in projects else []
        for product in self._products:
            folder, name = posixpath.split(product.path)
            if name == "node_modules" and _join(folder, "package-lock.json") in change.entries:
                builds.append(shlex.join(["npm", "ci", "--prefix", posixpath.relpath(folder or ".", root)]))
        if not (self._why or builds or (self._products and self._setup)):
            return None
        files = (
            path
            for path in change.entries
            if file_kinds.DECLARES_NEEDS.search(path) and path.endswith(".txt")
        )
        scripted = any(map(PYTHON_COMMAND.search, self._setup))
        return BuildSteps(
            change.commits[""],
            root,
            self._installed if self._why or scripted else None,
            self._amendment,
            sorted({line for path in files if path in change.changed for line in index_options(base(path))}),
            self._setup,
            projects,
            builds,
            self._options.environment.env if self._options.environment else {},
            [product.path for product in self._products],
        )

    def _lacks_environment(self, why: str, remedy: str) -> None:
        """Where only generated files were at stake, they speak for themselves."""
        if self._why:
            missing = f"`{self._why}` changed, but base ran on head's dependencies and builds: {why}."
            self._flaws.append(Gap(Requirement.BASE_IS_BASE, missing, f"{remedy}, or {NAME_IT}."))


def _join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def _remade(product: Product, made: Collection[str]) -> bool:
    """A library's name also says which interpreter it is for."""

    def plain(path: str) -> str:
        return re.sub(r"\.[^/]*$", "", path) if file_kinds.LIBRARY.search(path) else path

    return any(f"{plain(path)}/".startswith(f"{plain(product.path)}/") for path in made)


def _borrowed(products: list[Product]) -> Iterator[Gap]:
    """One flaw for all that lies in one folder and has one cause."""
    alike: dict[tuple[str, str, bool], list[str]] = {}
    for product in products:
        key = (posixpath.dirname(product.path), product.cause, product.has(file_kinds.LIBRARY))
        alike.setdefault(key, []).append(product.path)
    for (_, cause, library), paths in alike.items():
        yield Gap(
            Requirement.BASE_IS_BASE,
            f"Base borrowed the ignored {listed(paths)} from head, and the change to `{cause}` "
            "may have gone into that.",
            f"{SAY_HOW}. If no change affects it, list it as `shared` under `[copies]` there.",
            # No Python call opens a library that another library loads.
            () if library else tuple(paths),
        )


def _unmet(amendment: Amendment, installed: Installed) -> Iterator[Gap]:
    for path, need in amendment.unmet[:1]:
        package = installed.packages.get(need.name)
        has = f"has {need.name} {package.version}" if package else "lacks it"
        wanted = [each.text for _, each in amendment.unmet]
        command = shlex.join([installed.python, "-m", "pip", "install", *wanted[:5]])
        yield Gap(
            Requirement.BASE_IS_BASE,
            f"The change to `{path}` asks for `{need.text}`, but the tests' environment {has}, "
            "so the change itself was not tried.",
            f"Install head's dependencies, as with `{command}`, or pass a `--python` that has them.",
        )
