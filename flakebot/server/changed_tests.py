"""Which tests differ between two commits of a mirror."""

import posixpath
from collections.abc import Iterable
from contextlib import suppress

from flakebot.method.changed_tests import TEST_FILE, touched
from flakebot.model.errors import CannotRun, UserError
from flakebot.server.engines import TrialEngine
from flakebot.workspaces.sandboxed import Mirror

MOST_FILES = 50


def changed_tests(
    engine: TrialEngine, mirror: Mirror, old: str | None, new: str, paths: Iterable[str], root: str
) -> list[str]:
    """Of `paths`, which differ between the commits. With no `old`, every test in them is new."""
    inside = [path for path in paths if not posixpath.relpath(path, root).startswith("../")]
    found: list[str] = []
    for path in [path for path in inside if TEST_FILE.search(path)][:MOST_FILES]:
        with suppress(UserError):  # A file that is too large to read, or in which the runner finds no test.
            after = (mirror.read(new, path) or b"").decode(errors="replace")
            before = ((old and mirror.read(old, path)) or b"").decode(errors="replace")
            if "test" in after.lower():
                found += touched(_listed(engine, posixpath.relpath(path, root)), before, after)
    return list(dict.fromkeys(found))


def _listed(engine: TrialEngine, path: str) -> list[str]:
    """Only pytest's ids begin with their file."""
    if path.startswith(("-", "@")):
        raise CannotRun(f"a test runner would take {path} for a flag")
    return engine.tests([path] if path.endswith(".py") else [])
