"""Installing a JavaScript project with the package manager that it uses."""

import re
import shlex
from collections.abc import Callable, Collection
from pathlib import PurePosixPath

from flakebot.runners.node.packages import manifest

LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
PNPM_FOR_LOCK = {"5": "7", "6": "8"}


def install_commands(root: str, files: Collection[str], read: Callable[[str], str]) -> list[str]:
    """Paths are from the top of the repository, since a workspace's lock lies above its packages."""
    folders = [PurePosixPath(root), *PurePosixPath(root).parents]

    def is_top(folder: PurePosixPath) -> bool:
        shared = str(folder / "pnpm-workspace.yaml") in files or "workspaces" in manifest(read, str(folder))
        return shared or (folder == folders[0] and any(str(folder / lock) in files for lock in LOCKS))

    top = next(filter(is_top, folders), folders[0])
    locks = [manager for lock, manager in LOCKS.items() if str(top / lock) in files]
    named = re.match(r"(npm|pnpm|yarn)@(\d[\w.-]*)", str(manifest(read, str(top)).get("packageManager")))
    unlocked = "pnpm" if str(top / "pnpm-workspace.yaml") in files else "npm"
    manager, version = named.groups() if named else (next(iter(locks), unlocked), "")
    frozen = manager in locks
    if manager == "pnpm":
        lock = re.search(r"lockfileVersion: ['\"]?(\d+)", read(str(top / "pnpm-lock.yaml")))
        tool = f"pnpm@{version or PNPM_FOR_LOCK.get(lock[1] if lock else '', '10')}"
        install = f"pnpm install --{'' if frozen else 'no-'}frozen-lockfile"
    elif manager == "npm":
        tool, install = "", "npm ci" if frozen else "npm install"
    elif version[:2] not in ("", "1.") or "__metadata:" in read(str(top / "yarn.lock")):
        # Tests are started by node itself, which cannot read Plug'n'Play.
        tool, install = f"@yarnpkg/cli-dist@{version or '4'}", "YARN_NODE_LINKER=node-modules yarn install"
    else:
        tool, install = f"yarn@{version or '1'}", f"yarn install{' --frozen-lockfile' if frozen else ''}"
    up = "/".join([".."] * folders.index(top))
    first = [shlex.join(["npm", "install", "--global", tool])] if tool else []
    return [*first, f"cd {up} && {install}" if up else install]
