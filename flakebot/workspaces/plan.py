"""How to set a project up: as `.flakebot.toml` says, or as its files suggest."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from flakebot.model.errors import UserError
from flakebot.settings.toml import parse_toml

if TYPE_CHECKING:
    from flakebot.settings.project import Environment

Read = Callable[[str], bytes | None]

FOR_TESTS = ("test", "tests", "testing")
FOR_WORK = ("dev", "develop", "development")
"""Second choice: these tend to bring linters and documentation tools along."""
REQUIREMENTS = r"requirements[-_./]({0})\.txt|({0})[-_/]requirements\.txt"
PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
PYTHON_COMMAND = re.compile(r"\b(pip3?|python3?|pytest|uv|poetry|pdm)\b")

# These two only fill the caches that the runners use.
# What does not compile is for the engine to find: it may be a regression.
WARM_CARGO = 'cargo test --no-run --tests --target-dir "$FLAKEBOT_SCRATCH/cargo" || true'
WARM_GO = "go test -vet=off -exec true ./... || true"


@dataclass(frozen=True, slots=True)
class SetupPlan:
    commands: tuple[str, ...]
    """Shell text, run one after another in the project's folder."""
    virtualenv: bool
    python: str | None = None
    """The interpreter that the project asks for."""
    guessed: bool = True


def plan_setup(environment: "Environment", files: Collection[str], read: Read) -> SetupPlan:
    """`files` and `read` are relative to the environment's root."""
    runner = environment.runner
    compiled = "Cargo.toml" in files or "go.mod" in files
    python = (
        runner == "pytest"
        or environment.python is not None
        or any(
            PYTHON_COMMAND.search(text) for text in (*(environment.setup or ()), environment.command or "")
        )
        or (runner is None and (not compiled or any(PYTHON_TEST.search(path) for path in files)))
    )
    commands = environment.setup
    for name in environment.env:
        if not name or "=" in name:
            raise UserError(f"{name!r} in env is not a variable's name")
    if commands is None:
        commands = (*(_python(files, read) if python else ()), *_others(runner, files, warm=not python))
    if any("\0" in text for text in (*commands, *environment.env, *environment.env.values())):
        raise UserError("a command or a variable holds a NUL character")
    return SetupPlan(
        commands,
        virtualenv=python,
        python=environment.python or (_pinned_python(read) if python else None),
        guessed=environment.setup is None,
    )


def rebuild_command(folder: str, editable: bool, pyproject: bytes) -> str:
    """Installs the project alone, where its dependencies already are."""
    # meson-python's editable installs build again on import, in a folder that they remember.
    words = ["--no-deps", "--reinstall", *(["-e"] if editable and b"mesonpy" not in pyproject else [])]
    words.append(folder if folder.startswith(".") else f"./{folder}")
    return f"{_install(*words)} || {_install('--no-build-isolation', *words)}"


def _others(runner: str | None, files: Collection[str], *, warm: bool) -> list[str]:
    commands = []
    if "Cargo.toml" in files or runner == "cargo":
        commands += ["cargo fetch", *([WARM_CARGO] if warm or runner == "cargo" else [])]
    if "go.mod" in files or runner == "go":
        commands += ["go mod download", *([WARM_GO] if warm or runner == "go" else [])]
    if "package-lock.json" in files and runner == "command":
        commands.append("npm ci")
    return commands


def _python(files: Collection[str], read: Read) -> list[str]:
    pyproject = parse_toml(read("pyproject.toml") or b"", "pyproject.toml")
    offered = table(pyproject, "project", "optional-dependencies")
    extras = _each("--extra", _for_tests(offered))
    groups = _each("--group", _for_tests(table(pyproject, "dependency-groups")))
    if "uv.lock" in files and "project" in pyproject:
        return [shlex.join(["uv", "sync", "--frozen", *extras, *groups]), _install("pytest")]

    wanted = [*groups, *_requirements(files), *_poetry_tools(pyproject), "pytest"]
    builds = "setup.py" in files or "build-system" in pyproject or bool(table(pyproject, "tool", "poetry"))
    if table(pyproject, "tool", "poetry").get("package-mode") is False:
        return [_install(*_poetry_names(table(pyproject, "tool", "poetry", "dependencies")), *wanted)]
    if not builds and "project" not in pyproject:
        return [_install(*wanted)]

    # Only running setup.py would tell which extras it has, and an unknown one is just a warning.
    project = f".[{','.join(_for_tests(offered) or FOR_TESTS)}]"
    system = table(pyproject, "build-system")
    if system.get("build-backend") == "mesonpy" and isinstance(tools := system.get("requires"), list):
        # Its editable installs rebuild on import, so the build tools have to stay.
        return [_install("ninja", *map(str, tools), *wanted), _install("--no-build-isolation", "-e", project)]
    if builds:
        return [_install("-e", project, *wanted)]
    # With no build system it may be an application, which lists its needs but cannot be built.
    return [f"{_install('-e', project, *wanted)} || {_install('-r', 'pyproject.toml', *extras, *wanted)}"]


def _install(*words: str) -> str:
    return shlex.join(["uv", "pip", "install", *words])


def _each(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _requirements(files: Collection[str]) -> list[str]:
    def named(purposes: Iterable[str]) -> list[str]:
        pattern = re.compile(REQUIREMENTS.format("|".join(purposes)), re.IGNORECASE)
        return sorted(filter(pattern.fullmatch, files))

    main = sorted(path for path in files if path.lower() in ("requirements.txt", "requirements/base.txt"))
    return _each("-r", [*main, *(named(FOR_TESTS) or named(FOR_WORK))])


def _poetry_tools(pyproject: dict[str, Any]) -> list[str]:
    groups = table(pyproject, "tool", "poetry", "group")
    tables = [table(groups, name, "dependencies") for name in _for_tests(groups)]
    tables = tables or [table(pyproject, "tool", "poetry", "dev-dependencies")]
    return [name for each in tables for name in _poetry_names(each)]


def _poetry_names(needs: dict[str, Any]) -> list[str]:
    # One that comes from a folder, git or a private index must not be looked up by name.
    elsewhere = {"path", "git", "url", "source"}
    return [name for name in needs if name != "python" and not elsewhere & table(needs, name).keys()]


def _for_tests(names: Collection[str]) -> list[str]:
    return [n for n in names if n.lower() in FOR_TESTS] or [n for n in names if n.lower() in FOR_WORK]


def table(values: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        values = values.get(key) if isinstance(values, dict) else None
    return values if isinstance(values, dict) else {}


def _pinned_python(read: Read) -> str | None:
    text = (read(".python-version") or b"").decode("utf-8-sig", errors="replace")
    return found[1] if (found := re.search(r"^[ \t]*(3\.\d+)", text, re.MULTILINE)) else None
