"""The commits under test, each with a worker for every parallel job."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from flakebot.model.profile import Profile
from flakebot.model.result import Progress
from flakebot.model.trial import Isolation, Seeds
from flakebot.runners.protocol import Checkout
from flakebot.soak.cores import usable_cores
from flakebot.soak.load import burners
from flakebot.soak.side import Side

SEED_BITS = 31
MOST_WATCHED = 200


class Lab:
    def __init__(
        self,
        head: Checkout,
        base: Checkout | None,
        profile: Profile,
        changed: Sequence[str] = (),
        watch: Callable[[Progress], None] | None = None,
        stop: threading.Event | None = None,
        *,
        side: Callable[[str, Checkout, Profile], Side] = Side,
    ) -> None:
        self.profile, self.changed = profile, tuple(changed)
        self.clock: Callable[[], float] = time.monotonic
        """The method reads the time nowhere else, so that a simulation can supply its own."""
        self.burners = burners
        self.flaws = (*head.flaws, *(base.flaws if base else ()))
        self.watched = (*self.changed[:MOST_WATCHED], *(path for flaw in self.flaws for path in flaw.paths))
        """The paths whose use by a trial is recorded."""
        self.watch = watch or (lambda _: None)
        self.stop = stop or threading.Event()
        self.head = side("head", head, profile)
        self.base = side("base", base, profile) if base else None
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
