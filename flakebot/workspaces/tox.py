"""What one of tox's environments installs and sets. tox itself is not run: it would install by copy."""

import configparser
import itertools
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from flakebot.model.errors import UserError
from flakebot.settings.toml import parse_toml, table

ROOT = re.compile(r"\{(toxinidir|tox_root)}")
CONDITION = re.compile(r"([\w!{][\w{},.!-]*(?:, ?[\w{},.!-]+)*):(?:\s+|$)(.*)")
REFERENCE = re.compile(r"\{\[([^]]+)](\w+)}")
INSTALLS_ITSELF = re.compile(r"(?:uv |python -m )?pip install (?:-e )?['\"]?(\.\[[\w,-]+])['\"]?")
MOST_NAMES = 1000
MOST_LINES = 1000


@dataclass(frozen=True, slots=True)
class ToxEnvironment:
    deps: tuple[str, ...] = ()
    """Arguments for an installer."""
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)


def read_tox(name: str, python: str | None, root: str, read: Callable[[str], str]) -> ToxEnvironment:
    """`py` stands for the first listed environment on that interpreter. `root` is what `{toxinidir}` is."""
    toml = parse_toml(read("tox.toml").encode(), "tox.toml")
    toml = toml or table(parse_toml(read("pyproject.toml").encode(), "pyproject.toml"), "tool", "tox")
    ini = read("tox.ini") or (read("setup.cfg") if "[tox:tox]" in read("setup.cfg") else "")
    if ini := ini or str(toml.get("legacy_tox_ini", "")):
        lines = _from_ini(ini, name, python)
    else:
        lines = _from_toml({**table(toml, "env_run_base"), **table(toml, "env", name)})

    def known(key: str, folder: str) -> list[str]:
        plain = (re.sub(r"\{env:\w+:([^{}]*)}", r"\1", line.replace("{/}", "/")) for line in lines(key))
        return [line for line in (ROOT.sub(lambda _: folder, each) for each in plain) if "{" not in line]

    def names(key: str) -> tuple[str, ...]:
        return tuple(re.findall(r"\w[\w.-]*", " ".join(known(key, "."))))

    pairs = (re.fullmatch(r"(\w+)\s*=\s*([^\0]*)", line) for line in known("set_env", root))
    deps = [word for line in known("deps", ".") for word in _arguments(line)]
    for line in (*known("commands_pre", "."), *known("commands", ".")):
        if found := INSTALLS_ITSELF.fullmatch(line):
            deps += ["-e", found[1]]
    return ToxEnvironment(
        tuple(deps),
        names("extras"),
        names("dependency_groups"),
        {pair[1]: pair[2] for pair in pairs if pair and pair[1] not in ("PATH", "HOME")},
    )


def _from_ini(text: str, name: str, python: str | None) -> Callable[[str], list[str]]:
    ini = configparser.RawConfigParser(strict=False)
    try:
        ini.read_string(text)
    except configparser.Error as error:
        raise UserError(f"tox's settings cannot be read: {' '.join(str(error).split())}") from None

    def value(section: str, key: str) -> str | None:
        spellings = (ini.get(section, each, fallback=None) for each in (key, key.replace("_", "")))
        return next((each for each in spellings if each is not None), None)

    if name == "py":
        name = _for_python(value("tox", "env_list") or value("tox:tox", "env_list") or "", python)
    factors = set(name.split("-"))
    own = [s for s in ini.sections() if s.startswith("testenv:") and name in _names(s.partition(":")[2])]

    def lines(text: str, depth: int) -> Iterator[str]:
        for line in (re.sub(r"\s+#.*", "", each).strip() for each in text.splitlines()):
            if found := CONDITION.fullmatch(line):
                line = found[2] if any(_fits(each, factors) for each in _names(found[1])) else ""
            if (other := REFERENCE.fullmatch(line)) and depth < 3:
                yield from lines(value(other[1], other[2]) or "", depth + 1)
            elif line:
                yield line

    def of(key: str) -> list[str]:
        values = (value(section, key) for section in (*own, "testenv"))
        text = next((each for each in values if each is not None), "")
        return list(itertools.islice(lines(text, 0), MOST_LINES))

    return of


def _from_toml(settings: dict[str, Any]) -> Callable[[str], list[str]]:
    def of(key: str) -> list[str]:
        value = settings.get(key)
        if isinstance(value, dict):
            return [f"{name}={each}" for name, each in value.items() if isinstance(each, str)]
        return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []

    return of


def _for_python(listed: str, python: str | None) -> str:
    version = re.search(r"3\.(\d+)", python or "")
    start = "pypy" if "pypy" in (python or "") else "py"
    minor = version[1] if version else sys.version_info.minor
    wanted = re.compile(rf"{start}3\.?{minor}|3\.{minor}")
    fitting = (name for name in _names(listed) if any(map(wanted.fullmatch, name.split("-"))))
    return next(fitting, f"{start}3{minor}")


def _names(text: str) -> list[str]:
    """`py{39,310}-a, lint` is three names."""
    names: list[str] = []
    for word in re.findall(r"(?:\{[^{}]*}|[^\s,{}])+", re.sub(r"#.*", "", text)):
        parts = re.split(r"\{([^{}]*)}", word)
        choices = [part.split(",") if index % 2 else [part] for index, part in enumerate(parts)]
        rows = itertools.islice(itertools.product(*choices), MOST_NAMES)
        names += ("".join(map(str.strip, row)) for row in rows)
    return names


def _fits(condition: str, factors: set[str]) -> bool:
    return all((each.lstrip("!") in factors) != each.startswith("!") for each in condition.split("-"))


def _arguments(line: str) -> list[str]:
    if found := re.fullmatch(r"(-[rce])\s*(.+)", line):
        return [found[1], found[2]]
    if line.startswith("-"):
        with suppress(ValueError):
            return shlex.split(line)
        return []
    return [line]
