"""The packages that a project's files ask for. Reading never raises: a broken file asks for nothing."""

import ast
import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from flakebot.settings.toml import table

FOR_SOMETIMES = re.compile(r"constraint|dev|lint|doc|opt|extra|gpu|cuda|bench|typ", re.IGNORECASE)
INDEX_OPTION = re.compile(r"-i\b|-f\b|--(extra-)?index-url|--find-links|--no-index|--pre\b")
LISTS_NEEDS = re.compile(r"require|depend|deps|extras", re.IGNORECASE)
BUILD_TOOLS = ("setuptools", "setuptools_scm", "maturin", "scikit-build", "meson-python", "cython", "flit")
UNREADABLE = (
    ValueError,
    SyntaxError,
    TypeError,
    AttributeError,
    LookupError,
    RecursionError,
    configparser.Error,
)


@dataclass(frozen=True, slots=True)
class Need:
    text: str
    """As an installer takes it."""
    requirement: Requirement | None
    """None for a folder or an address that does not say which package it holds."""
    essential: bool
    """False for a line that applies only where the package is installed anyway, as in a lock or an extra."""

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name) if self.requirement else self.text


def needs_in(path: str, content: bytes) -> list[Need]:
    name, found = posixpath.basename(path), list[Need]()
    reader = READERS.get(name) or (_lock if name.endswith((".lock", ".toml")) else _requirements)
    with suppress(*UNREADABLE):
        for text, essential in reader(content.decode("utf-8-sig", errors="replace")):
            sometimes = reader is _requirements and FOR_SOMETIMES.search(name)
            found += _need(text, essential and not sometimes)
    return found


def index_options(content: bytes) -> list[str]:
    return [
        line for line in _lines(content.decode("utf-8-sig", errors="replace")) if INDEX_OPTION.match(line)
    ]


def packaging_of(path: str, content: bytes) -> object:
    """What in the file decides how the project itself is built and installed."""
    name, text = posixpath.basename(path), content.decode("utf-8-sig", errors="replace")
    with suppress(*UNREADABLE):
        if name == "pyproject.toml":
            data = tomllib.loads(text)
            own = (
                "name",
                "version",
                "scripts",
                "gui-scripts",
                "entry-points",
                "plugins",
                "packages",
                "build",
            )
            tables = (table(data, "project"), table(data, "tool", "poetry"), table(data, "tool", "hatch"))
            tools = [table(data, "tool", tool) for tool in BUILD_TOOLS]
            return [data.get("build-system"), tools, [each.get(key) for each in tables for key in own]]
        if name == "setup.cfg":
            ini = _ini(text)
            ini.remove_section("options.extras_require")
            rows = ((section, *pair) for section in ini.sections() for pair in ini.items(section))
            kept = (
                r for r in rows if r[0].startswith(("options", "build_ext")) or r[1] in ("name", "version")
            )
            return [row for row in kept if row[1] != "install_requires"]
        if name == "setup.py":
            return ast.dump(ast.parse(text))
        return None
    return content


def _need(text: str, essential: bool) -> list[Need]:
    try:
        return (
            [Need(text, Requirement(text), essential)]
            if not text.endswith(".whl") or "@" in text
            else _wheel(text)
        )
    except InvalidRequirement:
        if egg := re.fullmatch(r"(?:-e\s+)?(\w+\+\S+?)#egg=([\w.-]+)", text):
            return _need(f"{egg[2]} @ {egg[1]}", essential)
        # `-e .` and the like are the project itself.
        return [Need(text, None, essential)] if "://" in text or text.endswith((".tar.gz", ".zip")) else []


def _wheel(text: str) -> list[Need]:
    name, version, *_ = posixpath.basename(text).split("-")
    return [Need(text, Requirement(f"{name}=={version}"), True)]


def _lines(text: str) -> list[str]:
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in re.sub(r"\\\r?\n", " ", text).splitlines())
    return [line for line in lines if line]


def _requirements(text: str) -> Iterator[tuple[str, bool]]:
    for line in _lines(text):
        if not line.startswith("-") or line.startswith("-e"):
            yield re.sub(r"\s+--\w.*", "", line), True


def _pyproject(text: str) -> Iterator[tuple[str, bool]]:
    data = tomllib.loads(text)
    tool, poetry = table(data, "tool"), table(data, "tool", "poetry")
    yield from ((line, True) for line in _texts([table(data, "project").get("dependencies")]))
    lists = [
        *table(data, "project", "optional-dependencies").values(),
        *table(data, "dependency-groups").values(),
        *table(tool, "pdm", "dev-dependencies").values(),
        *(value for key, value in table(tool, "uv").items() if key.endswith("-dependencies")),
        *(table(tool, "hatch", "envs", name).get("dependencies") for name in table(tool, "hatch", "envs")),
    ]
    yield from ((line, False) for line in _texts(lists))
    groups = [table(poetry, "group", name, "dependencies") for name in table(poetry, "group")]
    for number, group in enumerate(
        [table(poetry, "dependencies"), table(poetry, "dev-dependencies"), *groups]
    ):
        for name, wanted in group.items():
            version = wanted if isinstance(wanted, str) else table(wanted).get("version")
            if name != "python" and version:
                yield name + _poetry_versions(version), number == 0 and isinstance(wanted, str)


def _poetry_versions(text: str) -> str:
    if found := re.fullmatch(r"([~^])\s*(\d+(\.\d+)*)", text):
        parts = [int(part) for part in found[2].split(".")]
        first = next((place for place, part in enumerate(parts) if part), len(parts) - 1)
        place = first if found[1] == "^" else min(1, len(parts) - 1)
        return f">={found[2]},<{'.'.join(map(str, [*parts[:place], parts[place] + 1]))}"
    return "" if text == "*" else f"=={text}" if text[0].isdigit() else text


def _lock(text: str) -> Iterator[tuple[str, bool]]:
    """uv's, Poetry's, PDM's and the standard one."""
    data = tomllib.loads(text)
    for package in data.get("package") or data.get("packages") or ():
        source = table(package, "source")
        if {"editable", "virtual", "directory"} & {*source, source.get("type")} or "version" not in package:
            continue
        markers = _texts([package.get("resolution-markers"), [package.get("markers"), package.get("marker")]])
        when = " or ".join(f"({marker})" for marker in markers if "extra" not in marker)
        wanted = f"=={package['version']}"
        if address := source.get("git"):
            wanted = f" @ git+{address.partition('#')[0].partition('?')[0]}@{address.partition('#')[2]}"
        elif source.get("type") == "git":
            wanted = f" @ git+{source['url']}@{source['resolved_reference']}"
        yield f"{package['name']}{wanted}" + (f" ; {when}" if when else ""), False


def _pipenv(text: str) -> Iterator[tuple[str, bool]]:
    for group in ("default", "develop"):
        for name, package in table(json.loads(text), group).items():
            yield name + package.get("version", ""), False


def _setup_py(text: str) -> Iterator[tuple[str, bool]]:
    """Without running it: the texts in lists that go by a name such as `install_requires`."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.keyword | ast.Assign):
            name = node.arg or "" if isinstance(node, ast.keyword) else ast.unparse(node.targets[0])
            lists = (inner for inner in ast.walk(node.value) if isinstance(inner, ast.List | ast.Tuple))
            for each in (each for inner in lists for each in inner.elts if LISTS_NEEDS.search(name)):
                if (
                    isinstance(each, ast.Constant)
                    and isinstance(each.value, str)
                    and name != "setup_requires"
                ):
                    yield each.value, name == "install_requires" and isinstance(node.value, ast.List)


def _setup_cfg(text: str) -> Iterator[tuple[str, bool]]:
    """tox.ini too."""
    ini = _ini(text)
    for section in ini.sections():
        for key, value in ini.items(section):
            if (
                section == "options.extras_require"
                or key == "install_requires"
                or (section, key) == ("testenv", "deps")
            ):
                yield from ((line, key == "install_requires") for line, _ in _requirements(value))


def _ini(text: str) -> configparser.RawConfigParser:
    ini = configparser.RawConfigParser(strict=False)
    ini.read_string(text)
    return ini


def _texts(lists: Iterable[Any]) -> list[str]:
    return [each for one in lists if isinstance(one, list) for each in one if isinstance(each, str)]


READERS: dict[str, Callable[[str], Iterator[tuple[str, bool]]]] = {
    "pyproject.toml": _pyproject,
    "setup.py": _setup_py,
    "setup.cfg": _setup_cfg,
    "tox.ini": _setup_cfg,
    "Pipfile.lock": _pipenv,
}
