"""What a job's steps say about its interpreter and its packages."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flakebot.ci.expressions import Facts, fill, holds, known_text
from flakebot.ci.shapes import text
from flakebot.settings.toml import table

VERSION = re.compile(r"(pypy|graalpy)?[-@]?(?:c?python[-@]?)?(3\.\d+)(?:\.[\dx]+)?(t?)(?![\da-z])")
TOX_PYTHON = re.compile(r"(?<![a-z0-9.])(pypy|py|)3\.?(\d{1,2})(t?)(?![a-z0-9.])")
PIP_INSTALL = re.compile(r"(?:uv +pip|(?:python[\d.]* +-\w*m +)?pip3?) +install +(.*)")
SYNC_COMMANDS = {
    "uv sync": "uv sync --inexact",
    "poetry install": "uv tool run poetry install",
    "pdm install": "uv tool run pdm install",
    "pdm sync": "uv tool run pdm sync",
}
SYNC = re.compile(f"({'|'.join(SYNC_COMMANDS)})")
# The guess knows the lock, but not which of its parts this job asks for.
PARTS = re.compile(r" (--all-(?:extras|groups|packages)|(?:--(?:extras?|group|with)|-[EG])[ =][\w,:.-]+)")
BUILD = re.compile(r"(npm +run|(pnpm|yarn)( +-r)?( +run)?) +(build|compile)[\w:-]*")
# They drive the job or report on it, and no test imports them.
TOOLS = re.compile(
    r"(pip|uv|tox[\w-]*|nox|poetry|pdm|hatch|pipenv|pipx|codecov|coveralls|twine|pre-commit)(?![\w.-]).*"
)
WITH_VALUE = (
    "-r", "--requirement", "-c", "--constraint", "-e", "--editable", "--group",
    "-f", "--find-links", "-i", "--index-url", "--extra-index-url",
)  # fmt: skip
ALONE = ("--pre", "--no-deps", "--no-build-isolation")
IDLE = ("-U", "--upgrade", "-q", "--quiet", "-v", "--verbose", "--user", "--system", "--no-cache-dir")


@dataclass(frozen=True, slots=True)
class Installs:
    python: str | None = None
    """A program's name, such as `python3.12` or `pypy3.11`."""
    tox: str | None = None
    conda: str | None = None
    commands: tuple[str, ...] = ()
    """Those that install packages or build the project, in the bot's own form."""


def read_installs(steps: list[dict[str, Any]], command: str, env: dict[str, str], facts: Facts) -> Installs:
    """`steps` end with the one that runs `command`, which sees the variables `env`."""
    facts = {**facts, "success()": True, **{f"env.{name.lower()}": value for name, value in env.items()}}
    steps = [step for step in steps if holds(text(step, "if"), facts)]
    command = fill(command, facts)

    def given(key: str) -> str:
        values = (known_text(text(table(step, "with"), key), facts) for step in steps)
        return next(filter(None, values), "")

    tox = None
    if re.search(r"(?<![\w-])tox(\s|$)", command):
        named = re.search(r"\s(?:-e|--env)[ =]?['\"]?([\w.-]+)(?![\w.$-])", command)
        tox = named[1] if named else env.get("TOXENV", "").partition(",")[0] or "py"
    flag = re.search(r"\buvx? .*?(?:--python|-p)[ =]['\"]?(\S+)", command)
    # Of several versions, the last is the one on PATH.
    version = flag[1] if flag else given("python-version").rpartition("\n")[2]
    conda = given("environment-file")
    return Installs(
        tox_python(tox or "") or python_named(version),
        tox,
        conda if re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", conda) else None,
        tuple(dict.fromkeys(each for step in steps for each in _commands(step, facts))),
    )


def python_named(version: str) -> str | None:
    found = VERSION.match(version.strip().lower())
    return found and f"{found[1] or 'python'}{found[2]}{found[3]}"


def tox_python(name: str) -> str | None:
    found = TOX_PYTHON.search(name)
    if not found or not (found[1] or "." in found[0]):
        return None
    return f"{'pypy' if found[1] == 'pypy' else 'python'}3.{found[2]}{found[3]}"


def _commands(step: dict[str, Any], facts: Facts) -> Iterator[str]:
    script = fill(text(step, "run"), facts).replace("\\\n", " ")
    # Which lines of these run, and where, takes a shell to say.
    if text(step, "working-directory") or re.search(r"^\s*(cd|pushd|case|for)\b|\bthen$", script, re.M):
        return
    for line in map(str.strip, re.split(r"\n|&&", script)):
        if BUILD.fullmatch(line):
            yield line
        elif (found := SYNC.match(line)) and (parts := " ".join(PARTS.findall(line[found.end() :]))):
            frozen = " --frozen" if found[1] == "uv sync" and re.search("--(locked|frozen)", line) else ""
            yield f"{SYNC_COMMANDS[found[1]]}{frozen} {parts}"
        elif (found := PIP_INSTALL.fullmatch(line)) and (words := _packages(found[1])):
            yield shlex.join(["uv", "pip", "install", *words])


def _packages(arguments: str) -> list[str]:
    """Nothing, unless every word is understood."""
    try:
        words = [] if re.search(r"[$`|]|\.whl|dist/", arguments) else shlex.split(arguments, comments=True)
    except ValueError:
        return []
    kept: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith("-") and word.partition("=")[0] not in (*WITH_VALUE, *ALONE, *IDLE):
            return []
        if before in WITH_VALUE:
            kept.append(word)
        elif re.fullmatch(r"\.(\[.*])?", word):
            kept += ["-e", word]  # An installed copy would have to be made again for every commit.
        elif word not in IDLE and not TOOLS.fullmatch(word.lower()):
            kept.append(word)
    return [] if set(kept) <= {"setuptools", "wheel", "-e", ".", *ALONE} else kept
