"""Whether a test or a project is JavaScript's. Many a Python project has a `package.json` for its pages."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from flakebot.runners.node.ids import split_id

PYTHON_TEST = re.compile(r"(^|/)(tests?(_[^/]*)?|[^/]*_test|conftest|manage)\.py$")


def names_a_script(root: Path, test: str) -> bool:
    """Whether it is a JavaScript file, a test in one, or the folder of a package inside the project."""
    if file := split_id(test)[0]:
        return os.path.isfile(root / file)
    return os.path.normpath(test) != "." and _only_a_package(root / test)


def is_javascript(root: Path, test: str) -> bool:
    return os.path.isfile(root / "package.json") and (bool(split_id(test)[0]) or _only_a_package(root))


def own_files(root: Path) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        installed = "pyvenv.cfg" in names
        folders[:] = [name for name in folders if name != "node_modules" and name[0] != "." and not installed]
        yield from (os.path.relpath(os.path.join(folder, name), root) for name in names)


def _only_a_package(folder: Path) -> bool:
    return os.path.isfile(folder / "package.json") and not any(map(PYTHON_TEST.search, own_files(folder)))
