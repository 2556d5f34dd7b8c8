"""Which tests a change adds or edits. The source narrows it down, and the runner has the last word."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise

from flakebot.model.errors import CannotRun, UserError
from flakebot.server.engines import TrialEngine
from flakebot.workspaces.sandboxed import Mirror

MOST_FILES = 50

_TEST_FILE = re.compile(r"(^|/)(test[^/]*\.py|[^/]*_tests?\.(py|go))$|\.rs$")
_DEFINITION = re.compile(
    r"^(?:[ \t]*(?:@|#\[).*\n){0,20}[ \t]*(?:pub |async )*(?:def|fn|func)[ \t]+(\w+)", re.MULTILINE
)


def changed_tests(
    engine: TrialEngine, mirror: Mirror, old: str | None, new: str, paths: Iterable[str], root: str
) -> list[str]:
    """Of `paths`, which differ between the commits. With no `old`, every test in them is new."""
    inside = [path for path in paths if not posixpath.relpath(path, root).startswith("../")]
    found: list[str] = []
    for path in [path for path in inside if _TEST_FILE.search(path)][:MOST_FILES]:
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


def touched(tests: Sequence[str], before: str, after: str) -> list[str]:
    """The file's tests whose own text changed. If none did, a helper did, and that touches them all."""
    old, new = _functions(before), _functions(after)
    names = {test: next((name for name in _names(test) if name in new), None) for test in tests}
    own = [test for test, name in names.items() if name]
    edited = [test for test, name in names.items() if name and old.get(name) != new[name]]
    return edited or ([] if old.keys() - new.keys() else own)


def _names(test: str) -> list[str]:
    return re.findall(r"\w+", test.partition("[")[0])[-1:]


def _functions(source: str) -> dict[str, str]:
    """Each function's text, from its decorators to the next one's. Namesakes in two classes count as one."""
    texts: dict[str, str] = defaultdict(str)
    for this, following in pairwise([*_DEFINITION.finditer(source), None]):
        if this:
            texts[this[1]] += source[this.start() : following.start() if following else None].strip()
    return dict(texts)
