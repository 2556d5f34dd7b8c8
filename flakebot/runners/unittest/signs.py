"""Whether a Python project's tests are for unittest's or Django's runner, and not for pytest."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from flakebot.reports.sites import files_of
from flakebot.runners.launcher import run_to_end
from flakebot.runners.protocol import Checkout

MANAGE = "manage.py"
APP_SETTINGS = ("tests.settings", "tests.test_settings", "test_settings")
SETTINGS = re.compile(
    r"pyproject\.toml|setup\.(cfg|py)|tox\.(ini|toml)|noxfile\.py|Pipfile|Makefile"
    r"|[\w.-]*requirements[\w.-]*(/[\w.-]+)?\.(txt|in)|\.git(hub|ea)/workflows/[^/]+"
)
PYTEST_FILE = re.compile(r"(\w+/)?conftest\.py|pytest\.(ini|toml)")
PYTEST = re.compile(r"(?<![\w.-])py\.?test(?!_cache)|tool\.pytest")
COMMAND = re.compile(r"-m +unittest\b|\b(manage\.py|django(-admin)?) +test\b")
TEST_CASE = re.compile(r"^class .*\(.*Test\w*Case\b", re.MULTILINE)
TEST_FUNCTION = re.compile(r"^(async )?def test|^(import|from) pytest\b", re.MULTILINE)
HAS_PYTEST = "import importlib.util, sys; sys.exit(0 if importlib.util.find_spec('pytest') else 3)"
NOT_SEARCHED = ("node_modules", "target", "site-packages", "__pycache__")
MOST_FILES, MOST_READ = 20_000, 200

Read = Callable[[str], str | None]


def has_manage_script(read: Read) -> bool:
    return "django" in (read(MANAGE) or "").lower()


def app_settings(read: Read) -> str:
    """The settings with which a reusable app is tested. It has no script to name them."""
    modules = (
        name for name in APP_SETTINGS if "INSTALLED_APPS" in (read(name.replace(".", "/") + ".py") or "")
    )
    return next(modules, "")


def names_pytest(files: Iterable[str], read: Read) -> bool:
    return any(
        PYTEST_FILE.fullmatch(path) or (SETTINGS.fullmatch(path) and PYTEST.search(read(path) or ""))
        for path in files
    )


def names_unittest(files: Iterable[str], read: Read) -> bool:
    """Whether the project's own files say how it is tested. Paths are from its root."""
    files = list(files)
    commands = (COMMAND.search(read(path) or "") for path in files if SETTINGS.fullmatch(path))
    return (has_manage_script(read) or any(commands)) and not names_pytest(files, read)


def needs_unittest(checkout: Checkout) -> bool:
    """Where pytest is at hand and can run the tests, it does."""
    root, read = checkout.tree / checkout.root, files_of(checkout.tree, checkout.root)
    files = list(near_the_root(root))
    if names_pytest(files, read):
        return False
    has_cases = False
    for path in islice(test_files(root), MOST_READ):
        text = read(path) or ""
        if TEST_FUNCTION.search(text):
            return names_unittest(files, read) and _lacks_pytest(checkout)
        has_cases |= bool(TEST_CASE.search(text))
    return has_manage_script(read) or (has_cases and (bool(app_settings(read)) or _lacks_pytest(checkout)))


def near_the_root(root: Path) -> Iterator[str]:
    for pattern in ("*", "*/conftest.py", "requirements*/*", ".git*/workflows/*"):
        yield from (str(path.relative_to(root)) for path in root.glob(pattern))


def test_files(root: Path) -> Iterator[str]:
    for folder, folders, names in islice(os.walk(root), MOST_FILES):
        folders[:] = [] if "pyvenv.cfg" in names else sorted(filter(_is_searched, folders))
        tests = (name for name in sorted(names) if "test" in name and name.endswith(".py"))
        yield from (os.path.relpath(os.path.join(folder, name), root) for name in tests)


def _is_searched(folder: str) -> bool:
    return not folder.startswith(".") and folder not in NOT_SEARCHED


def _lacks_pytest(checkout: Checkout) -> bool:
    argv = [checkout.python or "python3", "-B", "-c", HAS_PYTEST]
    try:
        return run_to_end(checkout.launcher, argv, cwd=Path("/"), env={}, timeout=60).status == 3
    except OSError:
        return False
