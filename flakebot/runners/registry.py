"""The runners, and which one a checkout needs."""

import importlib
from pathlib import Path

from flakebot.model.profile import Profile
from flakebot.runners.protocol import Checkout, Runner, RunnerFactory

# Each runner's class, and the files at a project's root that call for it.
RUNNERS: dict[str, tuple[str, tuple[str, ...]]] = {
    "pytest": ("pytest.runner.PytestRunner", ("pyproject.toml", "setup.py", "pytest.ini", "conftest.py")),
    "cargo": ("cargo.runner.CargoRunner", ("Cargo.toml",)),
    "go": ("go.runner.GoRunner", ("go.mod",)),
    "command": ("command.runner.CommandRunner", ()),
}


def detect(root: Path, test: str = "") -> str:
    """A test's id decides for a project in two languages."""
    if test.split("::")[0].endswith(".py"):
        return "pytest"
    marked = [name for name, (_, files) in RUNNERS.items() if any((root / file).exists() for file in files)]
    if test and not (root / test).exists():
        marked = [name for name in marked if name != "pytest"]
    return marked[0] if marked else "pytest"


def runner_for(checkout: Checkout, profile: Profile) -> Runner:
    name = checkout.runner or ("command" if checkout.command else detect(checkout.tree / checkout.root))
    module, _, attribute = RUNNERS[name][0].rpartition(".")
    factory: RunnerFactory = getattr(importlib.import_module(f"flakebot.runners.{module}"), attribute)
    return factory(checkout, profile)
