"""When one commit's build will do for another.

A stale build would run one commit's code under another's name, so doubt means building again.

A reused build keeps the version number that git gave it for the commit that it was made from.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from flakebot.workspaces.folders import digest, snapshot
from flakebot.workspaces.plan import SetupPlan

MANIFEST = re.compile(
    r"\.(toml|cfg|txt|in|pip|lock|whl|tar\.gz|tgz)$"
    r"|(^|/)(setup\.py|\w*build\.py|go\.(mod|sum|work)|package(-lock)?\.json|\.npmrc|rust-toolchain)$"
    r"|(^|/)(pnpm-(lock|workspace)\.yaml|npm-shrinkwrap\.json|\.yarnrc(\.yml)?|Pipfile|[^/]*\.patch)$"
)
PACKAGE = re.compile(r"([^/]+/){1,3}__init__\.py")
TEST_OR_PROSE = re.compile(r"\.(md|rst)$|(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$|^\.(github|gitea)/")
INSTALLER = re.compile(
    r"((python3? -m |uv )?pip3? install|uv sync|(uv tool run )?(poetry install|pdm (sync|install))"
    r"|cargo fetch|go mod download|npm (ci|install))"
    r"( [^;&|`$\n]*)?"
)
BOOKKEEPING = re.compile(
    r"(^|/)([^/]*\.egg-info|_*version_*\.py|(Cargo|uv|poetry)\.lock|go\.sum|node_modules)$"
    r"|(^|/)(package-lock\.json|pnpm-lock\.yaml|yarn\.lock|\.pdm-python)$"
)


class Depends(StrEnum):
    """On which of a commit's files a build depends."""

    MANIFESTS = "manifests"
    SOURCES = "sources"
    """All but tests and prose: set-up compiled or generated something."""
    EVERYTHING = "everything"


@dataclass(frozen=True, slots=True)
class Effects:
    """What set-up did with the project itself, as opposed to its dependencies."""

    made: tuple[str, ...]
    """Files and folders that it added to the tree."""
    altered: bool = False
    """It changed or removed a file of the commit."""
    copied: bool = False
    """It installed a copy of the project's code, not a pointer to it."""
    compiled: bool = False


def fingerprints(files: Mapping[str, str], plan: SetupPlan) -> dict[Depends, str]:
    commands = (*plan.commands, plan.conda or "")
    named = {word.rpartition("/")[2] for command in commands for word in re.split(r"[\s='\"]", command)}
    manifests = {p: v for p, v in files.items() if MANIFEST.search(p) or p.rpartition("/")[2] in named}
    return {
        # An editable install lists the packages that it found.
        Depends.MANIFESTS: digest([manifests, sorted(filter(PACKAGE.fullmatch, files))]),
        Depends.SOURCES: digest({p: v for p, v in files.items() if not TEST_OR_PROSE.search(p)}),
        Depends.EVERYTHING: digest(dict(files)),
    }


def depends(plan: SetupPlan, effects: Effects) -> Depends:
    given = plan.extra if plan.guessed else plan.commands
    known = all(INSTALLER.fullmatch(command.strip()) for command in given)
    if not known or effects.altered or effects.copied:
        return Depends.EVERYTHING
    if effects.compiled or not all(BOOKKEEPING.search(path) for path in effects.made):
        return Depends.SOURCES
    return Depends.MANIFESTS


def effects_of(before: Mapping[str, int], tree: Path, virtualenv: Path) -> Effects:
    after = snapshot(tree, within=before)
    own = list(_installed_from(tree, virtualenv))
    return Effects(
        made=tuple(sorted(after.keys() - before.keys())),
        altered=any(after.get(path) != written for path, written in before.items()),
        copied=not all(editable for editable, _ in own),
        compiled=not all(pure for _, pure in own),
    )


def _installed_from(tree: Path, virtualenv: Path) -> Iterable[tuple[bool, bool]]:
    """For each distribution that came from the tree: whether it is editable, and whether pure Python."""
    for record in virtualenv.glob("lib/*/site-packages/*.dist-info/direct_url.json"):
        source = _start_of(record)
        # The build's folder has a random name, which no way of writing the address escapes.
        if tree.parent.name.encode() in source:
            editable = re.search(rb'"editable":\s*true', source) is not None
            yield editable, b"-none-any" in _start_of(record.with_name("WHEEL"))


def _start_of(path: Path) -> bytes:
    """The project's code wrote it, so it may be a pipe, a link, or huge."""
    if path.is_symlink() or not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4096)
