"""Which tests a change adds or edits. The source narrows it down, and the runner has the last word."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

TEST_FILE = re.compile(r"(^|/)(test[^/]*\.py|[^/]*_tests?\.(py|go))$|\.rs$")
_DEFINITION = re.compile(
    r"^(?:[ \t]*(?:@|#\[).*\n){0,20}[ \t]*(?:pub |async )*(?:def|fn|func)[ \t]+(\w+)", re.MULTILINE
)
_IMPORT = re.compile(r"^[ \t]*(?:from|import) (?:.*\([^)]*|.*)", re.MULTILINE)

Read = Callable[[str], str]
"""A file's text in one commit. Empty if it has none."""


def affected(tests: Sequence[str], paths: Sequence[str], before: Read, after: Read) -> list[str]:
    """The tests that were edited, lie under a changed `conftest.py`, or import a changed module.

    `paths` differ between the two commits, and are relative to the project's root as the ids are.
    """
    by_file: defaultdict[str, list[str]] = defaultdict(list)
    for test in tests:
        by_file[test.partition("::")[0]].append(test)
    found: set[str] = set()
    modules = set()
    for path in paths:
        folder, name = posixpath.split(path)
        if name == "conftest.py":
            found.update(test for test in tests if test.startswith(posixpath.join(folder, "")))
        elif path in by_file:
            found.update(touched(by_file[path], before(path), after(path)), {path} & set(by_file[path]))
        elif name.endswith(".py"):
            modules.add(posixpath.basename(folder) if name == "__init__.py" else name.removesuffix(".py"))
        elif TEST_FILE.search(path):
            found.update(touched(tests, before(path), after(path)))
    for file, own in by_file.items() if modules else ():
        if not modules.isdisjoint(re.findall(r"\w+", " ".join(_IMPORT.findall(after(file))))):
            found.update(own)
    return [test for test in tests if test in found]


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
