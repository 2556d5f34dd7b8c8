"""What a command that starts unittest or Django says of where and how its tests run."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from flakebot.runners.unittest.signs import MANAGE

PYTHON = re.compile(r"(python|pypy)[\d.]*")


def folder_of(command: Sequence[str]) -> Path:
    """A Django project's root is where its script is, from wherever that is started."""
    scripts = (Path(word) for word in command if os.path.basename(word) == MANAGE and os.path.isfile(word))
    return next((script.absolute().parent for script in scripts), Path.cwd())


def python_of(command: Sequence[str]) -> str | None:
    """None where a script or another program chooses it."""
    found = shutil.which(command[0]) if PYTHON.fullmatch(os.path.basename(command[0])) else None
    return found and os.path.abspath(found)
