"""How to set a project up: as `.flakebot.toml` says, or as its files suggest."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from flakebot.model.errors import UserError
from flakebot.model.job_host import WORKSPACE
from flakebot.runners.unittest.signs import names_unittest
from flakebot.settings.toml import parse_toml, table
from flakebot.workspaces.javascript import install_commands
from flakebot.workspaces.tox import ToxEnvironment, read_tox

if TYPE_CHECKING:
    from flakebot.settings.project import Environment

Read = Callable[[str], bytes | None]

FOR_TESTS = ("test", "tests", "testing")
FOR_WORK = ("dev", "develop", "development")
"""Second choice: these tend to bring linters and documentation tools along."""
REQUIREMENTS = r"requirements[-_./]({0})\.txt|({0})[-_/]requirements\.txt"
PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
PYTHON_PROJECT = ("pyproject.toml", "setup.py", "requirements.txt", "Pipfile.lock")
CONDA_LOCKS = ("conda-lock.yml", "conda-linux-64.lock")
CONDA_FILES = ("environment.yml", "environment.yaml")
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
    extra: tuple[str, ...] = ()
    """The last of `commands`, which were given even if the others are guessed."""
    conda: str | None = None
    """A command that makes the environment, with an interpreter of its own, in place of a virtual one."""
    env: Mapping[str, str] = field(default_factory=dict)


def plan_setup(
    environment: "Environment", tree: Collection[str], read_tree: Read, *, has_conda: bool = True
) -> SetupPlan:
    """`tree` and `read_tree` take paths from the top of the repository."""
    prefix = "" if environment.root == "." else f"{environment.root}/"
    files = {path.removeprefix(prefix) for path in tree if path.startswith(prefix)}

    def read(path: str) -> bytes | None:
        return read_tree(prefix + path) if path in files else None

    runner: str | None = environment.runner
    given = (*(environment.setup or ()), *environment.extra_setup, environment.command or "")
    javascript = "package.json" in files and files.isdisjoint((*PYTHON_PROJECT, "manage.py"))
    other = javascript or "Cargo.toml" in files or "go.mod" in files
    python = (
        runner in ("pytest", "unittest")
        or any((environment.python, environment.tox, environment.conda))
        or any(map(PYTHON_COMMAND.search, given))
        or (runner is None and (not other or any(PYTHON_TEST.search(path) for path in files)))
    )
    for name in environment.env:
        if not name or "=" in name:
            raise UserError(f"{name!r} in env is not a variable's name")
    version = environment.python or (_pinned_python(read) if python else None)
    commands, conda, tox = environment.setup, environment.conda and _up(prefix) + environment.conda, None
    if environment.tox:
        root = f"{WORKSPACE}/{prefix}".rstrip("/")
        tox = read_tox(environment.tox, version, root, lambda path: _text(read, path))
    if commands is None:
        bare = runner == "unittest" or (runner is None and names_unittest(files, lambda f: _text(read, f)))
        installs = _python(files, read, tox, version, [] if bare else ["pytest"]) if python else []
        if runner == "node" or ("package.json" in files and runner in (None, "command") and not python):
            installs += install_commands(environment.root, tree, lambda path: _text(read_tree, path))
        elif "package-lock.json" in files and runner == "command":
            installs.append("npm ci")
        commands = (*installs, *_others(runner, files, warm=not python))
        conda = conda or (_conda_file(files) if python and has_conda else None)
    commands += environment.extra_setup
    if any("\0" in text for text in (*commands, conda or "", *environment.env, *environment.env.values())):
        raise UserError("a command or a variable holds a NUL character")
    return SetupPlan(
        commands,
        virtualenv=python,
        python=version,
        guessed=environment.setup is None,
        extra=environment.extra_setup,
        conda=conda and _conda(conda, environment.python),
        env=tox.env if tox else {},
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
    return commands


def _up(prefix: str) -> str:
    return "../" * prefix.count("/")


def _conda_file(files: Collection[str]) -> str | None:
    """Beside a project that pip can install, an environment file is often just for its documentation."""
    wanted = CONDA_LOCKS if any(name in files for name in PYTHON_PROJECT) else (*CONDA_LOCKS, *CONDA_FILES)
    return next((name for name in wanted if name in files), None)


def _conda(file: str, python: str | None) -> str:
    more = ["--category", "main", "--category", "dev"] if re.search(r"-lock\.ya?ml$", file) else []
    if not more and file.endswith((".yml", ".yaml")):
        version = re.search(r"3\.\d+", python or "")
        more = [f"python={version[0]}" if version else "python"]
    return f'micromamba create --yes --quiet --prefix "$VIRTUAL_ENV" {shlex.join(["--file", file, *more])}'


def _python(
    files: Collection[str], read: Read, tox: ToxEnvironment | None, version: str | None, runner: list[str]
) -> list[str]:
    pyproject = parse_toml(read("pyproject.toml") or b"", "pyproject.toml")
    extras = _for_tests(table(pyproject, "project", "optional-dependencies"))
    extras = extras or _for_tests(table(pyproject, "tool", "poetry", "extras"))
    groups = _for_tests(table(pyproject, "dependency-groups"))
    listed = [*_requirements(files, FOR_TESTS, FOR_WORK), *_poetry_tools(pyproject), *_pdm_tools(pyproject)]
    if tox is None and not (extras or groups or listed != _requirements(files)):
        # Nothing else says what the tests need.
        with suppress(UserError):
            tox = read_tox("py", version, ".", lambda path: _text(read, path))
    if tox and (tox.deps or tox.extras or tox.groups):
        extras, groups, listed = list(tox.extras), list(tox.groups), _requirements(files)
    deps = tox.deps if tox else ()
    after = [_install(*deps, *runner)] if deps or runner else []
    chosen = [*_each("--extra", extras), *_each("--group", groups)]
    if "uv.lock" in files and "project" in pyproject:
        members = ["--all-packages"] if table(pyproject, "tool", "uv", "workspace") else []
        return [shlex.join(["uv", "sync", "--frozen", *members, *chosen]), *after]
    wanted = [*_each("--group", groups), *listed]
    if locked := _from_lock(files, pyproject, extras):
        # These tools read no variable that names a mirror, so they may fail where uv does not.
        unlocked = " && ".join(f"( {each} )" for each in _unlocked(files, pyproject, extras, wanted))
        return [f"{locked} || {{ {unlocked}; }}" if unlocked else locked, *after]
    return _unlocked(files, pyproject, extras, [*wanted, *deps, *runner])


def _from_lock(files: Collection[str], pyproject: dict[str, Any], extras: list[str]) -> str | None:
    if "poetry.lock" in files and "pyproject.toml" in files:
        groups = _each("--with", _for_tests(table(pyproject, "tool", "poetry", "group")))
        words = ["poetry", "install", "--no-interaction", *groups, *_each("--extras", extras)]
    elif "pdm.lock" in files and "pyproject.toml" in files:
        words = ["pdm", "sync"]  # With no group named, it takes those of the lock.
    elif "Pipfile.lock" in files and "Pipfile" in files:
        words = ["pipenv", "sync", "--dev"]
    else:
        return None
    return shlex.join(["uv", "tool", "run", *words])


def _unlocked(
    files: Collection[str], pyproject: dict[str, Any], extras: list[str], wanted: list[str]
) -> list[str]:
    builds = "setup.py" in files or "build-system" in pyproject or bool(table(pyproject, "tool", "poetry"))
    if table(pyproject, "tool", "poetry").get("package-mode") is False:
        wanted = [*_poetry_names(table(pyproject, "tool", "poetry", "dependencies")), *wanted]
        return [_install(*wanted)] if wanted else []
    if not builds and "project" not in pyproject:
        return [_install(*wanted)] if wanted else []

    # Only running setup.py would tell which extras it has, and an unknown one is just a warning.
    project = f".[{','.join(extras or FOR_TESTS)}]"
    system = table(pyproject, "build-system")
    if system.get("build-backend") == "mesonpy" and isinstance(tools := system.get("requires"), list):
        # Its editable installs rebuild on import, so the build tools have to stay.
        return [_install("ninja", *map(str, tools), *wanted), _install("--no-build-isolation", "-e", project)]
    if builds:
        return [_install("-e", project, *wanted)]
    # With no build system it may be an application, which lists its needs but cannot be built.
    needs = _install("-r", "pyproject.toml", *_each("--extra", extras), *wanted)
    return [f"{_install('-e', project, *wanted)} || {needs}"]


def _install(*words: str) -> str:
    return shlex.join(["uv", "pip", "install", *words])


def _each(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _requirements(files: Collection[str], *choices: Iterable[str]) -> list[str]:
    """The main files, and those for the first choice of purposes that has any."""

    def named(purposes: Iterable[str]) -> list[str]:
        pattern = re.compile(REQUIREMENTS.format("|".join(purposes)), re.IGNORECASE)
        return sorted(filter(pattern.fullmatch, files))

    main = sorted(path for path in files if path.lower() in ("requirements.txt", "requirements/base.txt"))
    return _each("-r", [*main, *next(filter(None, map(named, choices)), [])])


def _poetry_tools(pyproject: dict[str, Any]) -> list[str]:
    groups = table(pyproject, "tool", "poetry", "group")
    tables = [table(groups, name, "dependencies") for name in _for_tests(groups)]
    tables = tables or [table(pyproject, "tool", "poetry", "dev-dependencies")]
    return [name for each in tables for name in _poetry_names(each)]


def _pdm_tools(pyproject: dict[str, Any]) -> list[str]:
    groups = table(pyproject, "tool", "pdm", "dev-dependencies")
    needs = (need for name in _for_tests(groups) if isinstance(groups[name], list) for need in groups[name])
    return [need for need in needs if isinstance(need, str) and not need.startswith("-")]


def _poetry_names(needs: dict[str, Any]) -> list[str]:
    # One that comes from a folder, git or a private index must not be looked up by name.
    elsewhere = {"path", "git", "url", "source"}
    return [name for name in needs if name != "python" and not elsewhere & table(needs, name).keys()]


def _for_tests(names: Collection[str]) -> list[str]:
    return [n for n in names if n.lower() in FOR_TESTS] or [n for n in names if n.lower() in FOR_WORK]


def _text(read: Read, path: str) -> str:
    return (read(path) or b"").decode("utf-8-sig", errors="replace")


def _pinned_python(read: Read) -> str | None:
    text = _text(read, ".python-version")
    return found[1] if (found := re.search(r"^[ \t]*(3\.\d+)", text, re.MULTILINE)) else None
