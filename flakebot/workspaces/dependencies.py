"""How base's packages must differ from head's. Whatever the change does not concern stays as head has it."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from flakebot.workspaces.declared import Need, needs_in
from flakebot.workspaces.installed import Installed

Read = Callable[[str], bytes]

# Below the project's root, only these folders hold the requirements of its own tests.
OWN_FOLDERS = re.compile(r"(\.?ci|\.github|tests?|testing|deps|reqs|requirements[^/]*|constraints)(/.*)?")
CAPS = ("<", "<=", "==", "===", "~=", "!=")
ALWAYS_KEPT = {"pytest", "pip", "setuptools", "wheel"}


@dataclass(slots=True)
class Amendment:
    install: dict[str, list[Need]] = field(default_factory=dict)
    """Base's needs, for each package that it would have at another version."""
    remove: set[str] = field(default_factory=set)
    keep: list[str] = field(default_factory=list)
    """Requirements that the other packages must still meet afterwards."""
    unmet: list[tuple[str, Need]] = field(default_factory=list)
    """What the change asks for, with the file, and head's environment does not have."""


def differing(files: Iterable[str], base: Read, head: Read) -> list[str]:
    def texts(path: str, read: Read) -> set[str]:
        return {need.text for need in needs_in(path, read(path))}

    return [path for path in files if texts(path, base) != texts(path, head)]


def amend(
    changed: Collection[str], every: Collection[str], base: Read, head: Read, root: str, installed: Installed
) -> Amendment:
    """`every` holds all of base's files that declare needs, and `changed` those of both that differ."""

    def by_name(path: str, read: Read) -> dict[str, list[Need]]:
        found: dict[str, list[Need]] = {}
        for need in needs_in(path, read(path)):
            if installed.applies(need.requirement.marker if need.requirement else None):
                found.setdefault(need.name, []).append(need)
        return found

    def met(need: Need) -> bool:
        return need.requirement is not None and installed.satisfies(need.requirement)

    amendment, added = Amendment(), dict[str, list[Need]]()
    for path in changed:
        old, new, own = by_name(path, base), by_name(path, head), _is_own(path, root)
        for name in old.keys() | new.keys():
            was, now, have = old.get(name, []), new.get(name, []), name in installed.packages
            if {need.text for need in was} == {need.text for need in now}:
                continue
            if now and now[0].requirement and not any(map(met, now)):
                if own and (have or any(need.essential for need in now)):
                    amendment.unmet.append((path, now[0]))
            elif not was:
                added.setdefault(name, []).extend(now if have else ())
            elif (have and (own or now)) or (own and any(need.essential for need in was)):
                # A base that allows newer releases than head would have been given one.
                capped = now and _limits(was) != _limits(now)
                if capped or not all(map(met, was)):
                    amendment.install.setdefault(name, []).extend(was)

    declared = [n for path in every if _is_own(path, root) for ns in by_name(path, base).values() for n in ns]
    # A file that takes a package from an address is not the one by which it came from the index.
    from_index = [need for need in declared if need.requirement and not need.requirement.url]
    names = {need.name for need in declared}
    amendment.remove = _unneeded({name for name, needs in added.items() if needs}, names, installed)
    for name, needs in added.items():
        if _limits(needs) and name not in amendment.remove:
            amendment.install.setdefault(name, [])
    users = {user for name in amendment.install for user in installed.needed_by(name)} - amendment.remove
    amendment.keep = [
        *(name for name in sorted(users) if installed.packages[name].from_index),
        *(
            n.text
            for n in from_index
            if met(n) and installed.packages[n.name].from_index and n.name not in amendment.remove
        ),
    ]
    return amendment


def _is_own(path: str, root: str) -> bool:
    inside = posixpath.relpath(posixpath.dirname(path) or ".", root)
    return {*inside.split("/")} <= {".", ".."} or OWN_FOLDERS.fullmatch(inside) is not None


def _limits(needs: Iterable[Need]) -> set[str]:
    """All that keeps an installer from the plain newest release."""
    requirements = [need.requirement for need in needs if need.requirement]
    caps = {str(part) for each in requirements for part in each.specifier if part.operator in CAPS}
    return caps | {word for each in requirements for word in (each.url, *each.extras) if word}


def _unneeded(added: set[str], declared: Collection[str], installed: Installed) -> set[str]:
    """The packages that only the change brought in, with those that only they need."""
    gone, waiting = set[str](), list(added)
    while waiting:
        if (name := waiting.pop()) in installed.packages and name not in {*gone, *declared, *ALWAYS_KEPT}:
            gone.add(name)
            waiting += [other for other in installed.packages if name in installed.needed_by(other)]

    def wanted(name: str) -> bool:
        # The project's own record lists head's needs.
        return any(u not in gone and installed.packages[u].from_index for u in installed.needed_by(name))

    while kept := set(filter(wanted, gone)):
        gone -= kept
    return gone
