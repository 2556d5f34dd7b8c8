"""The commits under test, each with a worker for every parallel job."""

import random
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from flakebot.model.errors import CannotRun
from flakebot.model.profile import Profile
from flakebot.model.result import Progress
from flakebot.model.trial import Isolation, Seeds
from flakebot.runners.launcher import run_to_end
from flakebot.runners.protocol import Checkout, Worker
from flakebot.runners.registry import runner_for
from flakebot.soak.cores import usable_cores

SEED_BITS = 31
COPY_SECONDS = 600.0
# pytest's bytecode holds the path of the tree that it was compiled in, so a copy cannot use it.
PREPARE = """
set -e
rm -rf "$0" && mkdir -p "$0/scratch" "$0/tree"
if [ -n "$1" ]; then cp -pPR "$1" "$0/tree/" && find "$0/tree" -name '*-pytest-*.pyc' -delete; fi
"""


class Side:
    """Head or base."""

    def __init__(self, name: str, checkout: Checkout, profile: Profile) -> None:
        self.name, self.checkout = name, checkout
        self.runner = runner_for(checkout, profile)
        self._workers: dict[int, Worker] = {}

    def worker(self, slot: int) -> Worker:
        """Each has its own copy of the tree, so that trials side by side share no file in it."""
        if slot not in self._workers:
            home = self.checkout.scratch / f"worker-{slot}"
            tree = home / "tree" / self.checkout.tree.name if slot else self.checkout.tree
            # The project's code can plant links in these folders, so only its own launcher writes there.
            argv = ["sh", "-c", PREPARE, str(home), str(self.checkout.tree) if slot else ""]
            done = run_to_end(
                self.checkout.launcher, argv, cwd=self.checkout.tree, env={}, timeout=COPY_SECONDS
            )
            if done.status != 0:
                raise CannotRun(f"cannot make a worker's copy of the project: {done.output[-500:].strip()}")
            self._workers[slot] = self.runner.worker(tree, home / "scratch")
        return self._workers[slot]

    def workers(self) -> list[Worker]:
        return list(self._workers.values())


class Lab:
    def __init__(
        self,
        head: Checkout,
        base: Checkout | None,
        profile: Profile,
        changed: Sequence[str] = (),
        watch: Callable[[Progress], None] | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        self.profile, self.changed = profile, tuple(changed)
        self.watch = watch or (lambda _: None)
        self.stop = stop or threading.Event()
        self.head = Side("head", head, profile)
        self.base = Side("base", base, profile) if base else None
        self.jobs = profile.jobs or usable_cores()
        self.pool = ThreadPoolExecutor(self.jobs, "flakebot-worker")
        self._dice = random.Random(profile.seed)
        self._shared = self._draw(), self._draw()

    def seeds(self, count: int, isolation: Isolation) -> list[Seeds]:
        """Trials that are forked share their process's seeds, so any worker can replay them cheaply."""
        if isolation is Isolation.PROCESS:
            return [Seeds(self._draw(), self._draw(), self._draw()) for _ in range(count)]
        return [Seeds(self._draw(), *self._shared) for _ in range(count)]

    def renew(self) -> None:
        """Later forks and batches come from new processes."""
        self._shared = self._draw(), self._draw()

    def close(self) -> None:
        workers = self.head.workers() + (self.base.workers() if self.base else [])
        list(self.pool.map(lambda worker: worker.close(), workers))
        self.pool.shutdown()

    def _draw(self) -> int:
        return self._dice.getrandbits(SEED_BITS)
