"""Copies of a checkout, shell commands run in them, and the state of a folder."""

import hashlib
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from flakebot.runners.launcher import run_to_end
from flakebot.runners.protocol import Checkout
from flakebot.workspaces.options import CopyOptions
from flakebot.workspaces.repository import Repository
from flakebot.workspaces.snapshots import snapshots


@contextmanager
def copies_of(folder, base=None, python=None, needs_overlay=False, **wishes):
    repository = Repository(folder)
    like = Checkout(folder, folder, python=python)
    with snapshots(repository, base and repository.commit(base), like, CopyOptions(**wishes)) as copies:
        if needs_overlay and copies.head.launcher.environ["FLAKEBOT_UNGUARDED"]:
            pytest.skip("this machine has no overlays")
        yield copies


def says(checkout, script):
    done = run_to_end(checkout.launcher, ["sh", "-ec", script], cwd=checkout.tree, env={}, timeout=120)
    assert done.status == 0, done.output
    return done.output.strip()


def state_of(folder):
    """Every path's mode and content."""
    state = {}
    for parent, folders, names in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *names)):
            content = os.readlink(path) if path.is_symlink() else None
            if content is None and path.is_file():
                content = hashlib.sha1(path.read_bytes()).hexdigest()
            state[str(path.relative_to(folder))] = (path.lstat().st_mode, content)
    return state


def write_large(path, size=9 << 20):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)
