"""What CI's checkout may have had, and the bot's lacks."""

import os
from collections.abc import Iterator, Mapping

from flakebot.model.gap import Gap
from flakebot.runners.launcher import run_to_end
from flakebot.runners.protocol import Checkout
from flakebot.workspaces.links import leaves
from flakebot.workspaces.missing import missing_files
from flakebot.workspaces.repository import SUBMODULE, SYMLINK
from flakebot.workspaces.sandboxed.mirror import Mirror

MOST_CHECKED = 1000
FETCH_IT = 'Fetch it in `setup`, or set `executor = "ci"`, for this environment in `.flakebot.toml`.'
SHOW_IT = 'Make its target in `setup`, have the operator add it to `sandbox_paths`, or set `executor = "ci"`.'
# Set-up may have supplied any of them, and only the sandbox can see where a link leads.
STILL_MISSING = """
for path; do
    if [ -L "$path" ]; then [ -e "$path" ]
    elif [ -d "$path" ]; then [ -n "$(ls -A "$path")" ]
    else ! head -c 30 "$path" | grep -q '^version https://git-lfs'
    fi || printf '%s\\0' "$path"
done 2>/dev/null
"""


def missing_from_checkout(
    mirror: Mirror, commit: str, files: Mapping[str, str], checkout: Checkout
) -> tuple[Gap, ...]:
    """`files` is what `Mirror.files` gave."""
    submodules = [path for path, entry in files.items() if entry.startswith(SUBMODULE)]
    links = [path for path, entry in files.items() if entry.startswith(SYMLINK)]
    links = [path for path, text in mirror.link_texts(commit, links).items() if leaves(path, text)]
    attributes = (mirror.read(commit, path) or b"" for path in files if path.endswith(".gitattributes"))
    pointers = mirror.lfs_pointers(commit) if any(b"filter=lfs" in text for text in attributes) else []
    absent = set(_still_missing(checkout, [*submodules, *links, *pointers]))
    return (
        *missing_files(absent.intersection(submodules), "The bot did not fetch the submodule {}.", FETCH_IT),
        *missing_files(absent.intersection(pointers), "The bot did not fetch {} from Git LFS.", FETCH_IT),
        *missing_files(absent.intersection(links), "The link {} leads to nothing in the sandbox.", SHOW_IT),
    )


def _still_missing(checkout: Checkout, paths: list[str]) -> Iterator[str]:
    asked = [f"./{path}" for path in paths[:MOST_CHECKED]]
    if asked:
        argv = ["sh", "-c", STILL_MISSING, "sh", *asked]
        done = run_to_end(checkout.launcher, argv, cwd=checkout.tree, env={}, timeout=120, keep=8 << 20)
        yield from map(os.path.normpath, done.output.split("\0") if done.status == 0 else asked)
    yield from paths[MOST_CHECKED:]
