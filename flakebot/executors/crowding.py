"""Whether a test's trials starve each other, as they do when each has a pool with a thread for every core.

One at a time they then end sooner.
"""

import statistics
from collections.abc import Sequence

from flakebot.model.trial import Isolation, Order, Trial
from flakebot.trials.source import Batch

SAMPLE = 5
# Shorter trials are too noisy to compare, and longer ones too dear.
SHORTEST, LONGEST = 0.005, 1.0
MARGIN = 1.25


class Crowding:
    def __init__(self) -> None:
        self._side_by_side: dict[object, float] = {}
        self._starves: dict[object, bool] = {}
        self._failed: set[str] = set()

    def starves(self, batch: Batch) -> bool:
        return _may_go_alone(batch) and self._starves.get(_pool(batch), False)

    def worth_trying_alone(self, batch: Batch) -> bool:
        """Once for a test, and not after it has failed: later counts are compared with that one."""
        if batch.test in self._failed or _pool(batch) in self._starves or not _may_go_alone(batch):
            return False
        return (
            SHORTEST <= self._side_by_side.get(_work(batch), 0) <= LONGEST and len(batch.seeds) >= 2 * SAMPLE
        )

    def note_side_by_side(self, batch: Batch, ran: Sequence[Sequence[Trial]]) -> None:
        if any(trial.failure for side in ran for trial in side):
            self._failed.add(batch.test)
        elif _may_go_alone(batch) and len(seconds := _seconds(ran[0])) >= SAMPLE:
            self._side_by_side[_work(batch)] = statistics.quantiles(seconds)[0]

    def note_alone(self, batch: Batch, ran: Sequence[Trial], jobs: int) -> None:
        """Slow trials alone must beat quick ones side by side, since a test's time may vary by itself."""
        seconds = _seconds(ran)[:-1]  # The slowest is the first in its process.
        quicker = len(seconds) > 1 and MARGIN * jobs * seconds[-1] < self._side_by_side[_work(batch)]
        self._starves[_pool(batch)] = quicker


def _may_go_alone(batch: Batch) -> bool:
    """Not where crowding is the point, or where one job would have to start the processes of all."""
    condition = batch.condition
    calm = not (condition.load or condition.one_core or condition.solo) and condition.order is Order.ALONE
    return calm and condition.isolation is not Isolation.PROCESS and len({s[1:] for s in batch.seeds}) == 1


def _pool(batch: Batch) -> object:
    return batch.test, batch.condition.threads


def _work(batch: Batch) -> object:
    return _pool(batch), batch.revisions[0], batch.condition.isolation, repr(batch.condition.instruments)


def _seconds(ran: Sequence[Trial]) -> list[float]:
    return sorted(trial.seconds for trial in ran if trial.ran)
