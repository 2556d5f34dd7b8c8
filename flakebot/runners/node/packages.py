"""Which tool runs a package's tests and with which options, going by its `package.json`."""

import fnmatch
import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from flakebot.reports.sites import Source


class Tool(StrEnum):
    NODE = "node"
    VITEST = "vitest"
    JEST = "jest"


PROGRAM = re.compile(r"(?:.*/)?(vitest|jest|node|tsx)(?:\.[cm]?js)?")
ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
IMPORTS = re.compile(r"""(?:from |require\()['"](?:(node):test|(vitest)|@(jest)/globals)['"]""")
NODE_TEST = re.compile(r"((^|/)test/.*|(^|/|[._-])test|(^|/)test-[^/]*)\.[cm]?js$|[._-]test\.[cm]?ts$")
# Options that are followed by a value. Any other word that follows an option is a file to run.
VALUED = re.compile(
    r"-[crCwt]|--(config|root|rootDir|dir|env|environment|project|selectProjects|ignoreProjects|pool|mode|exclude"
    r"|require|import|(experimental-)?loader|conditions|env-file|reporters?|outputFile|shard|workspace"
    r"|test-reporter(-destination)?|test-?[nN]ame-?[pP]attern|test(Path\w+|Match|Regex|Environment)|coverage\w+"
    r"|coverage\.(provider|reporter|include|exclude)|setupFiles\w*|preset|disable-warning)"
)
# Options that choose tests or shape the output, and so are the runner's to set.
OURS = re.compile(
    r"-[tuiw]$|--(no-)?(test$|run$|ui$|watch|coverage|collect-?[cC]overage|bail|retry|report|outputFile|json|shard"
    r"|update|changed|only|verbose|runInBand|maxWorkers|typecheck|test-?[nN]ame|test-(rep|cov|conc|shard)"
    r"|testPathPattern|experimental-test-coverage|colors?$)"
)


@dataclass(frozen=True, slots=True)
class Package:
    folder: str
    """Relative to the project's root. Its tests run from there."""
    tool: Tool
    args: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    paths: tuple[str, ...] = ()
    """The files, folders or patterns that its script names."""


def manifest(source: Source, folder: str = ".") -> dict[str, Any]:
    try:
        found = json.loads(source(posixpath.normpath(f"{folder}/package.json")) or "{}")
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def scripts_of(source: Source, folder: str) -> dict[str, str]:
    return _table(manifest(source, folder), "scripts")


def folders_above(file: str) -> list[str]:
    """The nearest comes first."""
    parts = file.split("/")[:-1]
    return ["/".join(parts[:n]) or "." for n in range(len(parts), -1, -1)]


def scripted(source: Source, folder: str) -> list[Package]:
    """One for each command in the package's test scripts that runs a tool. Those of `test` come first."""
    scripts = scripts_of(source, folder)
    names = [name for name in scripts if name == "test"]
    for name in names:  # Grows as it goes, to take in the scripts that these call.
        names += [word for word in dict.fromkeys(scripts[name].split()) if word in scripts.keys() - names]
    names += [name for name in scripts if "test" in name and name not in names]
    commands = (words for name in names for words in _commands(scripts[name]))
    return [package for words in commands if (package := _package(folder, words))]


def installed(source: Source, folder: str) -> list[Package]:
    """For a package whose scripts do not tell."""
    own = manifest(source, folder)
    needs = {**_table(own, "dependencies"), **_table(own, "devDependencies")}
    return [Package(folder, tool) for tool in (Tool.VITEST, Tool.JEST) if tool in needs]


def package_of(source: Source, file: str) -> Package | None:
    """The nearest one above the file that has the tool which the file imports, if it imports one."""
    imported = IMPORTS.search(source(file) or "")
    tool = imported and Tool(imported[imported.lastindex or 0])
    folders = folders_above(file)
    found = (each for find in (scripted, installed) for folder in folders for each in find(source, folder))
    nearest = next((folder for folder in folders if manifest(source, folder)), ".")
    return next(
        (each for each in found if tool in (None, each.tool)), Package(nearest, tool) if tool else None
    )


def packages_in(source: Source, paths: Sequence[str]) -> list[Package]:
    """Those of the project with these files: of its workspace or, if that has no tests, of any folder."""
    patterns = [posixpath.normpath(each) for each in _workspace_patterns(source)]
    folders = [posixpath.dirname(path) for path in paths if path.endswith("/package.json")]
    members = [
        folder
        for folder in folders
        if any(fnmatch.fnmatchcase(folder, each) for each in patterns)
        and not any(fnmatch.fnmatchcase(f"!{folder}", each) for each in patterns if each[0] == "!")
    ]
    for find in (scripted, installed):
        if found := [package for folder in (".", *members) for package in find(source, folder)[:1]]:
            return found
    # A wrapper such as borp may run them, so the files have to tell.
    imports = (package_of(source, path) for path in filter(NODE_TEST.search, paths))
    if (first := next(filter(None, imports), None)) and first.folder == ".":
        return [first]
    return [] if manifest(source) else [each for folder in folders for each in scripted(source, folder)[:1]]


def _workspace_patterns(source: Source) -> list[str]:
    """The folders of an npm, Yarn or pnpm workspace. Those that begin with `!` are left out of it."""
    listed = manifest(source).get("workspaces")
    listed = listed.get("packages") if isinstance(listed, dict) else listed
    if text := source("pnpm-workspace.yaml"):
        import yaml

        try:
            listed = yaml.load(text, yaml.BaseLoader)["packages"]
        except (yaml.YAMLError, RecursionError, LookupError, TypeError):
            return []
    return [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []


def _table(values: dict[str, Any], key: str) -> dict[str, str]:
    table = values.get(key)
    return {name: str(value) for name, value in table.items()} if isinstance(table, dict) else {}


def _commands(script: str) -> Iterator[list[str]]:
    for command in re.split(r"&&|\|\|?|;", script):
        try:
            yield shlex.split(command)
        except ValueError:
            continue


def _package(folder: str, words: Sequence[str]) -> Package | None:
    programs = [(at, found[1]) for at, word in enumerate(words) if (found := PROGRAM.fullmatch(word))]
    if not programs:
        return None
    (start, first), env = programs[0], {}
    for word in words[:start]:
        if (found := ASSIGNMENT.fullmatch(word)) and "$" not in word:
            env[found[1]] = found[2]
    if first in ("node", "tsx") and "--test" in words:
        tool, rest = Tool.NODE, [*(["--import=tsx"] if first == "tsx" else []), *words[start + 1 :]]
    elif launched := [(at, name) for at, name in programs if name in (Tool.VITEST, Tool.JEST)]:
        at, name = launched[0]
        tool, rest = Tool(name), [word for word in words[at + 1 :] if word not in ("run", "watch", "dev")]
        if for_node := words[start + 1 : at]:
            env["NODE_OPTIONS"] = " ".join([*env.get("NODE_OPTIONS", "").split(), *for_node])
    else:
        return None
    args, paths = _split(rest)
    return Package(folder, tool, args, tuple(env.items()), paths)


def _split(words: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The options that trials keep, and the paths."""
    args, paths, waiting = [], [], list(words)
    while waiting:
        word = waiting.pop(0)
        if not word.startswith("-"):
            paths.append(word)
            continue
        valued = waiting and "=" not in word and (VALUED.fullmatch(word) or waiting[0][:1].isdigit())
        option = [word, waiting.pop(0)] if valued else [word]
        args += [] if word == "--" or OURS.match(word.partition("=")[0]) else option
    return tuple(args), tuple(paths)
