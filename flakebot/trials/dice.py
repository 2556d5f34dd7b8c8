"""Every trial's seeds follow from one, and as little as possible from how fast the machine is."""

import random
from collections import Counter, deque
from collections.abc import Iterable

from flakebot.model.trial import Isolation, Seeds

SEED_BITS = 31


class Dice:
    """How many seeds a step takes depends on the clock. So each count has a row, which no other disturbs."""

    def __init__(self, seed: int | None) -> None:
        self._root = random.Random(seed).getrandbits(64)
        self._rows: Counter[str] = Counter()
        self._odd, self._processes = self.row("odd"), self.row("processes")
        self.renew()

    def row(self, name: str) -> "SeedRow":
        """A new one, even if the name has had one before."""
        self._rows[name] += 1
        return SeedRow(self, random.Random(ascii((self._root, name, self._rows[name]))))

    def seeds(self, count: int, isolation: Isolation) -> list[Seeds]:
        return self._odd.take(count, isolation)

    def renew(self) -> None:
        """Later forks and batches come from new processes."""
        self.shared = self._processes.take(1, Isolation.PROCESS)[0][1:]


class SeedRow:
    """The same trial seeds in the same order, whatever the size and the isolation of each round."""

    def __init__(self, dice: Dice, source: random.Random) -> None:
        self._dice, self._source = dice, source
        self._returned: deque[int] = deque()

    def take(self, count: int, isolation: Isolation) -> list[Seeds]:
        """Trials that are forked share their process's seeds, so any worker can replay them cheaply."""
        numbers = [self._returned.popleft() for _ in range(min(count, len(self._returned)))]
        numbers += (self._source.getrandbits(SEED_BITS) for _ in range(count - len(numbers)))
        if isolation is Isolation.PROCESS:
            return list(map(_for_a_process, numbers))
        return [Seeds(number, *self._dice.shared) for number in numbers]

    def give_back(self, numbers: Iterable[int]) -> None:
        """Those of trials that did not run, or do not count after all."""
        self._returned.extend(numbers)


def _for_a_process(number: int) -> Seeds:
    source = random.Random(f"process {number}")
    return Seeds(number, source.getrandbits(SEED_BITS), source.getrandbits(SEED_BITS))
