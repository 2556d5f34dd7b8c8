"""All of a commit's files: its own, those of its submodules, and those in Git LFS."""

import logging
import posixpath
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from flakebot.workspaces.folders import folder_name, hold
from flakebot.workspaces.repository import SUBMODULE
from flakebot.workspaces.sandboxed import lfs
from flakebot.workspaces.sandboxed.errors import GitFailed, UnknownCommit
from flakebot.workspaces.sandboxed.mirror import Mirror

log = logging.getLogger(__name__)

MOST_SUBMODULES = 200
LFS_BYTES = 2 * 1024**3
"""For each repository in a checkout, the smallest files first."""
SSH = re.compile(r"ssh://(?:[\w.-]+@)?([\w.-]+)(?::\d+)?/(.+)|[\w.-]+@([\w.-]+):/?(.+)")


@dataclass(frozen=True, slots=True)
class Part:
    path: str
    mirror: Mirror
    commit: str


@dataclass(frozen=True, slots=True)
class Contents:
    parts: tuple[Part, ...]
    """The repository itself, and then the submodules that could be fetched, outer ones first."""

    def export(self, tree: Path) -> None:
        """Into a folder that no stranger's code has written to."""
        for part in self.parts:
            place = tree / part.path
            if place.resolve() == place:  # A commit can list both a link and a submodule below it.
                part.mirror.export(part.commit, place)
                _fill_in_lfs(part, place)


def fetch_submodules(stack: ExitStack, own: Part, trusted: str, private: Collection[str]) -> list[Part]:
    """Only from addresses that the commit `trusted` names, and with the token only for those in `private`.

    One that cannot be fetched is left out. Their mirrors are held for as long as `stack`.
    """
    top = own.mirror
    allowed = {address(top.url, url) for url in top.submodule_urls(trusted).values()}
    signed = {f"{top.url.rsplit('/', 2)[0]}/{name}".lower() for name in private}
    parts = [own]
    for outer in parts:
        for path, url, commit in _submodules(outer):
            if len(parts) > MOST_SUBMODULES or (outer is own and url not in allowed):
                continue
            token = top.token if url.lower().removesuffix(".git") in signed else lambda: None
            # What the token fetched is kept apart from what anybody may have.
            home = top.home / "modules" / folder_name(f"{url} {token is top.token}")
            stack.enter_context(hold(home))
            try:
                (mirror := Mirror(home, url, token)).fetch(commit)
                parts.append(Part(posixpath.join(outer.path, path), mirror, commit))
            except (GitFailed, UnknownCommit) as error:
                log.info("the submodule %s was not fetched: %s", path, error)
    return parts[1:]


def address(parent: str, url: str) -> str | None:
    """The web address for one in `.gitmodules`. None if it has none, as a path on this machine has not."""
    base = urlsplit(parent)
    if url.startswith(("./", "../")):
        url = base._replace(path=posixpath.normpath(f"{base.path}/{url}")).geturl()
    elif found := SSH.fullmatch(url):
        host, path = filter(None, found.groups())
        url = f"{parent.rsplit('/', 2)[0] if host == base.hostname else f'https://{host}'}/{path}"
    return url.rstrip("/") if re.fullmatch(r"https?://[\w.:-]+/[\w.~%+/-]+", url, re.ASCII) else None


def _submodules(part: Part) -> Iterator[tuple[str, str, str]]:
    urls = part.mirror.submodule_urls(part.commit)
    for path, entry in part.mirror.files(part.commit).items() if urls else ():
        inside = not {"..", ".git", ""} & set(path.lower().split("/"))
        if entry.startswith(SUBMODULE) and inside and (url := address(part.mirror.url, urls.get(path, ""))):
            yield path, url, entry.split()[2]


def _fill_in_lfs(part: Part, tree: Path) -> None:
    files = (tree / path for path in part.mirror.lfs_pointers(part.commit))
    pointers = {file: found for file in files if file.resolve() == file and (found := lfs.read_pointer(file))}
    sizes, total = {}, 0
    for oid, size in sorted(pointers.values(), key=lambda pointer: pointer[1]):
        if (total := total + size) <= LFS_BYTES:
            sizes[oid] = size
    if not sizes:
        return
    with hold(store := part.mirror.home / "lfs"):
        try:
            lfs.download(part.mirror.url, part.mirror.token(), sizes, store)
        except httpx.HTTPError as error:
            log.warning("Git LFS did not answer: %s", type(error).__name__)
        for file, (oid, _) in pointers.items():
            if oid in sizes and (store / oid).exists():
                shutil.copyfile(store / oid, file)
