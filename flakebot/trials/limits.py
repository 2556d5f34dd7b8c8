"""When a trial is a hang. The limit comes from how long the test is known to take."""

import math
from dataclasses import dataclass

from flakebot.model.condition import Condition
from flakebot.model.trial import Isolation, Outcome, Trial

# A trial is a hang once it has taken this many times as long as the slowest that ended.
HANG_FACTOR = 20
# The first hang is given long enough for a test's own time limits to end it. Later ones are not.
FIRST_HANG_SECONDS, LATER_HANG_SECONDS = 12.0, 2.0
# Until the test has passed, a trial may take this share of the time left, or this long with no budget.
UNTIMED_SHARE, UNTIMED_SECONDS = 0.85, 600.0


@dataclass
class TimeLimit:
    budget: float
    fixed: float | None = None
    """The user's own limit."""
    expected: float = 0.0
    """What the test took in CI. There an earlier test may have paid for its fixtures."""
    slowest: float = 0.0
    set_up: float = 0.0
    """The most that a trial has spent besides."""
    timed: bool = False
    """Whether a trial has passed. One that fails may do so long before a healthy one would end."""
    patient: bool = False
    """Whether a trial has outlasted the provisional limit."""
    hung: bool = False

    @property
    def provisional(self) -> float | None:
        """A first, short limit that proves nothing: the trial that outlasts it may be slow, or stuck."""
        if self.fixed or self.timed or self.patient:
            return None
        seconds = min(max(self.budget / 12, LATER_HANG_SECONDS), 30.0)
        return seconds if 3 * max(self.expected, self.slowest + self.set_up) < seconds else None

    def seconds(self, condition: Condition, left: float) -> float:
        if given := self.fixed or self.provisional:
            return given
        known = HANG_FACTOR * max(self.slowest + self.set_up, self.expected) * (1 + condition.load)
        if not self.timed:
            share = UNTIMED_SECONDS if math.isinf(left) else UNTIMED_SHARE * left
            # After one such hang, the rest of the time is better spent on several more tries.
            return max(known, min(share, self.budget / 6) if self.hung else share, LATER_HANG_SECONDS)
        # A hang in a fork is not counted until a fresh process has had it too.
        first = not self.hung and (condition.isolation is Isolation.PROCESS or condition.instruments)
        return max(known, min(FIRST_HANG_SECONDS, max(self.budget / 4, 2)) if first else LATER_HANG_SECONDS)

    def be_patient(self) -> None:
        self.patient, self.hung = True, False

    def learn(self, trial: Trial, condition: Condition) -> None:
        if trial.outcome is Outcome.TIMED_OUT:
            self.hung = self.hung or (condition.isolation is Isolation.PROCESS and not self.provisional)
        elif trial.ran and (not self.timed or condition.undisturbed):
            self.slowest, self.set_up = max(self.slowest, trial.seconds), max(self.set_up, trial.set_up)
            self.timed = self.timed or trial.outcome is Outcome.PASSED
