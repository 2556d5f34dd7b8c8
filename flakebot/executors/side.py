"""One commit under test, with a worker for every parallel job."""

import threading
from dataclasses import replace
from pathlib import Path

from flakebot.executors.cores import usable_cores
from flakebot.model.errors import CannotRun
from flakebot.model.profile import Profile
from flakebot.runners.launcher import run_to_end
from flakebot.runners.protocol import Checkout, Worker
from flakebot.runners.registry import runner_for
from flakebot.workspaces.disk import raise_if_full

COPY_SECONDS = 600.0
# What is mounted in a tree is shared, hence -x. Only GNU's cp knows of reflinks.
# pytest's bytecode holds the path of the tree that it was compiled in, so a copy cannot use it.
PREPARE = """
set -e
rm -rf "$0" && mkdir -p "$0/scratch"
[ -n "$1" ] || exit 0
if cp --version >/dev/null 2>&1; then cheap=--reflink=auto; fi
mkdir -p "${2%/*}" && cp -pPRx $cheap "$1" "$2" && find "$2" -name '*-pytest-*.pyc' -delete
"""


class Side:
    """Head or base."""

    def __init__(self, checkout: Checkout, profile: Profile) -> None:
        self.checkout = checkout
        self.runner = runner_for(checkout, profile)
        self._workers: dict[int, Worker] = {}
        self._several = (profile.jobs or usable_cores()) > 1
        self._template: Path | None = None
        self._lock = threading.Lock()

    def worker(self, slot: int) -> Worker:
        """Each has its own copy of the tree, so that trials side by side share no file in it."""
        if slot not in self._workers:
            checkout, home = self.checkout, self.checkout.scratch / f"worker-{slot}"
            whole = checkout.around or checkout.tree
            with self._lock:
                # Before any trial: a copy of a tree in use would keep whatever a test had just moved aside.
                if self._several and self._template is None:
                    self._template = self._prepare(checkout.scratch / "template", whole)
            copy = self._prepare(home, (self._template or whole) if slot else None)
            tree = copy / checkout.tree.relative_to(whole) if slot else checkout.tree
            self._workers[slot] = self.runner.worker(tree, home / "scratch")
        return self._workers[slot]

    def copy(self, name: str) -> Checkout:
        """A checkout of its own, in place of any earlier one by that name."""
        checkout, home = self.checkout, self.checkout.scratch / name
        whole = checkout.around or checkout.tree
        copy = self._prepare(home, self._template or whole)
        tree, around = copy / checkout.tree.relative_to(whole), checkout.around and copy
        origin = checkout.origin or checkout.tree
        return replace(checkout, tree=tree, around=around, scratch=home / "scratch", origin=origin)

    def workers(self) -> list[Worker]:
        return list(self._workers.values())

    def _prepare(self, home: Path, source: Path | None) -> Path:
        """The project's code can plant links in these folders, so only its own launcher writes there."""
        checkout = self.checkout
        copy = home / "tree" if checkout.around else home / "tree" / checkout.tree.name
        argv = ["sh", "-c", PREPARE, str(home), str(source or ""), str(copy)]
        done = run_to_end(checkout.launcher, argv, cwd=checkout.tree, env={}, timeout=COPY_SECONDS)
        if done.status != 0:
            raise_if_full(checkout.scratch, done.output)
            raise CannotRun(f"cannot make a worker's copy of the project: {done.output[-500:].strip()}")
        return copy
