"""The runners, and which one a checkout needs."""

import importlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flakebot.model.profile import Profile
from flakebot.runners.node.signs import is_javascript, names_a_script
from flakebot.runners.protocol import Checkout, Runner, RunnerFactory
from flakebot.runners.unittest.signs import needs_unittest

if TYPE_CHECKING:
    from flakebot.reports.format import Format

# For each runner's folder: the classes in its `runner.py` and `format.py`, and the files at a project's root
# that call for it. They are imported only when needed. The last format takes the JUnit entries that are left.
RUNNERS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "pytest": ("PytestRunner", "PytestFormat", ("pyproject.toml", "setup.py", "pytest.ini", "conftest.py")),
    "unittest": ("UnittestRunner", "UnittestFormat", ()),
    "cargo": ("CargoRunner", "CargoFormat", ("Cargo.toml",)),
    "go": ("GoRunner", "GoFormat", ("go.mod",)),
    "node": ("NodeRunner", "NodeFormat", ()),
    "command": ("CommandRunner", "CommandFormat", ()),
}


def detect(root: Path, test: str = "") -> str:
    """A test's id decides for a project in two languages."""
    if test.split("::")[0].endswith(".py"):
        return "pytest"
    if names_a_script(root, test):
        return "node"
    marked = [name for name, (*_, files) in RUNNERS.items() if any((root / file).exists() for file in files)]
    if test and not (root / test).exists():
        marked = [name for name in marked if name != "pytest"]
    return marked[0] if marked else "node" if is_javascript(root, test) else "pytest"


def runner_of(checkout: Checkout, test: str = "") -> str:
    name = detect(checkout.tree / checkout.root, test)
    return "unittest" if name == "pytest" and needs_unittest(checkout) else name


def runner_for(checkout: Checkout, profile: Profile) -> Runner:
    name = checkout.runner or ("command" if checkout.command else runner_of(checkout))
    factory: RunnerFactory = _load(f"{name}.runner", RUNNERS[name][0])
    return factory(checkout, profile)


@cache
def formats() -> tuple["Format", ...]:
    return tuple(_load(f"{name}.format", format)() for name, (_, format, _) in RUNNERS.items())


def _load(module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"flakebot.runners.{module}"), name)
