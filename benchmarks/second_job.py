"""Seconds from a commit to a set-up checkout, and to the end of its first trial. Needs a package index."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from flakebot.runners.launcher import run_to_end
from flakebot.sandbox import Sandbox
from flakebot.settings.project import Environment
from flakebot.workspaces.sandboxed import DEFAULT_BRANCH, TrustScope, Workspaces

QUICK = "--quick" in sys.argv
PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "shop"
version = "1"
dependencies = {}
"""
NEEDS = [] if QUICK else ["scikit-learn"]
FILES = {
    "pyproject.toml": PYPROJECT.format(NEEDS),
    "src/shop/__init__.py": "",
    "tests/test_shop.py": "import shop\n\ndef test_shop():\n    pass\n",
    **{f"src/shop/part{n}.py": f"SIZE = {n}\n" for n in range(10 if QUICK else 1000)},
}
JOBS = [
    ("first job", DEFAULT_BRANCH, FILES),
    ("the same commit again", DEFAULT_BRANCH, {}),
    ("a later commit", DEFAULT_BRANCH, {"src/shop/part0.py": "SIZE = -1\n"}),
    ("a pull request", TrustScope("pull/1"), {"src/shop/part1.py": "SIZE = -1\n"}),
    ("a new dependency", DEFAULT_BRANCH, {"pyproject.toml": PYPROJECT.format([*NEEDS, "six"])}),
]


def commit(origin: Path, files: dict[str, str]) -> str:
    git = ["git", "-C", str(origin), "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for name, text in files.items():
        (origin / name).parent.mkdir(parents=True, exist_ok=True)
        (origin / name).write_text(text)
    if files:
        for step in (
            ["init", "-q", "-b", "main"],
            ["add", "."],
            ["commit", "-qm", "Update", "--no-gpg-sign"],
        ):
            subprocess.run([*git, *step], check=True, stderr=subprocess.DEVNULL)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def main(folder: Path) -> None:
    index = {n: v for n, v in os.environ.items() if re.match(r"(PIP|UV|SSL_CERT)_|HTTPS?_PROXY", n, re.I)}
    workspaces = Workspaces(folder / "data", Sandbox(), setup_env=index)
    mirror = workspaces.mirror("bench/shop", str(folder / "origin"))
    print(f"{'job':<24}{'set up':>10}{'first trial':>14}")
    for name, scope, files in JOBS:
        head = commit(folder / "origin", files)
        started = time.monotonic()
        with workspaces.checkout(mirror, head, Environment(), scope) as checkout:
            ready = time.monotonic() - started
            argv = ["python", "-m", "pytest", "-q"]
            trial = run_to_end(checkout.launcher, argv, cwd=checkout.tree, env={}, timeout=120)
            if trial.status != 0:
                sys.exit(trial.output)
            print(f"{name:<24}{ready:>8.2f} s{time.monotonic() - started:>12.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
