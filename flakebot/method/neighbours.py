"""Guessing, from their text alone, which other files hold a test's polluter."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from flakebot.method.change import NOT_SEARCHED
from flakebot.method.changed_tests import TEST_FILE
from flakebot.reports.sites import files_of

MOST_READ = 3000


def likeliest_files(root: Path, own: str, covered: Sequence[str]) -> list[str]:
    """The Python test files outside `covered`. Those that share rare names with `own` come first."""
    text_of = files_of(root)
    files = [own, *islice(_test_files(root), MOST_READ)]
    names = {file: set(re.findall(r"[A-Za-z_]\w+", text_of(file) or "")) for file in files}
    users = Counter(name for each in names.values() for name in each)
    inside = tuple(f"{path}/" for path in (own, *covered))
    others = [file for file in names if not f"{file}/".startswith(inside)]
    return sorted(
        others, key=lambda file: (-sum(1 / users[name] for name in sorted(names[file] & names[own])), file)
    )


def _test_files(root: Path) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        folders[:] = (
            [] if "pyvenv.cfg" in names else [f for f in folders if f not in NOT_SEARCHED and f[0] != "."]
        )
        paths = (os.path.relpath(os.path.join(folder, name), root) for name in names if name.endswith(".py"))
        yield from filter(TEST_FILE.search, paths)
