"""The outside programs that tests need. `python -m tests.support.programs` fetches those that it can."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from demo import tools
from tests.support import github_schemas, node_modules

FROM_CONDA = {
    "gitea": "gitea",
    "initdb": "postgresql",
    "bwrap": "bubblewrap",
    "cargo": "rust",
    "go": "go",
    "npm": "nodejs",
    "ctest": "cmake",
    "actionlint": "actionlint",
}


def extend_path():
    """Fetched programs come last, so that your own are preferred. Debian keeps PostgreSQL's off PATH."""
    folders = [*Path("/usr/lib/postgresql").glob("*/bin"), *tools.FOLDER.glob("*/bin")]
    os.environ["PATH"] = os.pathsep.join(dict.fromkeys([*os.get_exec_path(), *map(str, folders)]))


def fetch():
    extend_path()
    for program, package in FROM_CONDA.items():
        try:
            tools.find_or_install(program, package)
        except tools.Unavailable as reason:
            print(reason)
    extend_path()
    try:
        github_schemas.fetch()
    except (OSError, subprocess.CalledProcessError) as reason:
        print(f"npm could not fetch GitHub's API description: {reason}")
    try:
        node_modules.fetch()
    except (OSError, subprocess.CalledProcessError) as reason:
        print(f"npm could not fetch Vitest and Jest: {reason}")


def lacking():
    """What is not installed, each with the way to get it."""
    for program, package in FROM_CONDA.items():
        if not shutil.which(program):
            yield f"{package}: install it, or micromamba, with which `make test` fetches it"
    if not github_schemas.fetched():
        yield "GitHub's API description: `make test` fetches it with npm"
    if not node_modules.FOLDER.exists():
        yield "Vitest and Jest: `make test` fetches them with npm"
    for program in ("chromium", "faketime", "podman"):
        if not shutil.which(program):
            yield f"{program}: install it with your system's package manager"
    if not importlib.util.find_spec("torch"):
        yield "PyTorch: `make torch` installs it, which can take several GB"


def missing(what):
    """A laptop may lack a program. CI may not."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def need(program):
    return shutil.which(program) or missing(program)


def lend_node_modules(folder):
    """Lets the project in `folder` use Vitest and Jest."""
    if not node_modules.FOLDER.exists():
        missing("Vitest and Jest")
    (folder / "node_modules").mkdir()  # Not itself a link, since Vitest keeps a cache there.
    for package in node_modules.FOLDER.iterdir():
        (folder / "node_modules" / package.name).symlink_to(package)


def need_module(name):
    if importlib.util.find_spec(name) is None:
        missing(name)


if __name__ == "__main__":
    fetch()
