"""What CI's checkout may have had, and the bot's lacks."""

import os
from collections.abc import Iterator
from functools import partial

from flakebot.model.gap import Gap
from flakebot.runners.launcher import run_to_end
from flakebot.runners.protocol import Checkout
from flakebot.workspaces.links import leaves
from flakebot.workspaces.missing import missing_files
from flakebot.workspaces.repository import SUBMODULE, SYMLINK
from flakebot.workspaces.sandboxed.contents import Contents
from flakebot.workspaces.sandboxed.lfs import could_be_pointer

MOST_CHECKED = 1000
FETCH_IT = 'Fetch it in `setup`, or set `executor = "ci"`, for this environment in `.flakebot.toml`.'
ALLOW_IT = (
    "Its address must be in `.gitmodules` on the default branch. If it is private, have the operator "
    'add it to `private_submodules`. Or set `executor = "ci"` for this environment in `.flakebot.toml`.'
)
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


def missing_from_checkout(contents: Contents, checkout: Checkout) -> tuple[Gap, ...]:
    submodules, links, pointers = [], [], []
    for part in contents.parts:
        files, whole = part.mirror.files(part.commit), partial(os.path.join, part.path)
        submodules += [whole(path) for path, entry in files.items() if entry.startswith(SUBMODULE)]
        texts = part.mirror.link_texts(part.commit, [p for p in files if files[p].startswith(SYMLINK)])
        links += [whole(path) for path, text in texts.items() if leaves(whole(path), text)]
        pointers += [whole(path) for path in part.mirror.lfs_pointers(part.commit)]
    # Most have been filled in, and there may be more than the sandbox is asked about.
    pointers = [path for path in pointers if could_be_pointer(checkout.tree / path)]
    absent = set(_still_missing(checkout, [*submodules, *links, *pointers]))
    return (
        *missing_files(absent.intersection(submodules), "The bot did not fetch the submodule {}.", ALLOW_IT),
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
