"""Checks that have not failed yet, and whose errors say that they will."""

import contextlib
from collections import defaultdict

from flakebot.causes.errors import Reading
from flakebot.model.interventions import WatchChecks
from flakebot.model.scan import Margin
from flakebot.model.trial import Outcome, Trial


class Margins:
    def __init__(self) -> None:
        self._spreads: dict[tuple[str, str], tuple[Reading, Reading]] = {}
        """The best and the worst reading of each test's checks."""
        self._runs: defaultdict[tuple[str, str], int] = defaultdict(int)

    def add(self, test: str, trial: Trial) -> None:
        checks = trial.seen.get(WatchChecks.instrument) if trial.outcome is Outcome.PASSED else None
        with contextlib.suppress(AttributeError, TypeError):  # Instruments run beside the project's code.
            for site, said in (checks or {}).items():
                if (reading := Reading(**said)).bound > 0:
                    seen = sorted([*self._spreads.get((test, site), ()), reading], key=_used)
                    self._spreads[test, site] = seen[0], seen[-1]
                    self._runs[test, site] += 1

    def varying(self) -> set[str]:
        return {test for (test, _), (best, worst) in self._spreads.items() if best.error != worst.error}

    def near(self) -> list[Margin]:
        """Those whose error has already varied by as much as is left of the bound. The nearest first."""
        found = [
            Margin(*key, worst.parameter, worst.error, worst.bound, self._runs[key])
            for key, (best, worst) in self._spreads.items()
            if 0 < 1 - _used(worst) <= _used(worst) - _used(best)
        ]
        return sorted(found, key=lambda margin: -margin.error / margin.bound)


def _used(reading: Reading) -> float:
    return reading.error / reading.bound
