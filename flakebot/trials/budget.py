"""The one reader of the clock."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Budget:
    now: Callable[[], float]
    started: float
    total: float
    ends: float
    stop: threading.Event
    """Once set, nothing is left."""
    least: Callable[[], float] = float
    """The time that a trial needs. With less than that, nothing is left either."""
    whole: "Budget | None" = None
    """What this is a part of."""

    @classmethod
    def of(
        cls,
        seconds: float | None,
        now: Callable[[], float],
        stop: threading.Event,
        least: Callable[[], float],
    ) -> "Budget":
        started, total = now(), seconds or math.inf
        return cls(now, started, total, started + total, stop, least)

    @property
    def spent(self) -> float:
        return self.now() - self.started

    @property
    def left(self) -> float:
        left = max(self.ends - self.now(), 0.0)
        if self.whole:
            return min(left, self.whole.left)
        return 0.0 if self.stop.is_set() or left < self.least() else left

    def part(self, seconds: float) -> "Budget":
        """From now, and never past this budget's own end."""
        now = self.now()
        return replace(self, started=now, total=seconds, ends=min(now + seconds, self.ends), whole=self)

    def until(self, share: float) -> "Budget":
        """From now until this share of the total is spent."""
        return self.part(share * self.total - self.spent)
