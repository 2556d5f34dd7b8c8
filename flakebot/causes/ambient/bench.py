"""Single trials that differ only in a variation. They all have the same seeds."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from flakebot.causes.ambient.signs import Signs
from flakebot.causes.ambient.variations import Variations
from flakebot.model.ambient import Ambient, Glance, PreloadedClock, Variation, WatchAmbient, is_hooked
from flakebot.model.condition import Condition, Intervention
from flakebot.model.failure import Signature
from flakebot.model.result import Cause
from flakebot.model.trial import Isolation, Outcome, Seeds, Trial
from flakebot.trials.budget import Budget
from flakebot.trials.source import Revision
from flakebot.trials.trials import Trials

LEAST_SECONDS = 10.0
LOCALES = "locale -a"
LIBFAKETIME = "faketime -m -f +0 printenv LD_PRELOAD"


@dataclass(frozen=True, slots=True)
class Pair:
    """Two variations that differ in one thing."""

    cause: Cause
    failing: Variation
    passing: Variation


class Bench:
    def __init__(
        self, trials: Trials, condition: Condition, seeds: Seeds, budget: Budget, revision: Revision
    ) -> None:
        self.trials, self.budget, self.revision = trials, budget, revision
        self.condition = condition.unbatched().idle().without(Ambient)
        # Other seeds for the imports would need another process to fork from.
        shared = trials.seeds(1, Isolation.FORK)[0]._replace(test=seeds.test)
        self.seeds = seeds if self.condition.isolation is Isolation.PROCESS else shared
        self._ran: dict[tuple[Intervention, ...], Trial | None] = {}
        self._signs: Signs | None = None

    def know(self, variation: Variation, trial: Trial) -> None:
        """Spare a trial that has already run with this test seed, and the watch if it had the hooks."""
        self._ran[variation] = trial
        if is_hooked(variation) and Signs.of(trial).watched:
            self._signs = Signs.of(trial)

    def on(self, revision: Revision) -> "Bench":
        return Bench(self.trials, self.condition, self.seeds, self.budget, revision)

    def glance(self, variation: Variation = ()) -> Signs:
        return Signs.of(self.trial((*variation, Glance()))) if self.trials.can(Glance) else Signs()

    @cached_property
    def variations(self) -> Variations:
        """Costs a process, from which the variations are then forked."""
        watch = self.trials.can(WatchAmbient)
        signs = self._signs or (Signs.of(self.trial((WatchAmbient(),))) if watch else Signs())
        library = self._ask(LIBFAKETIME) if self.trials.can(PreloadedClock) else []
        return Variations(signs, datetime.now(UTC), self._ask(LOCALES), "".join(library[-1:]))

    def trial(self, variation: tuple[Intervention, ...]) -> Trial | None:
        if variation not in self._ran:
            self._ran[variation] = self._run(self.condition.plus(*variation))
        return self._ran[variation]

    def failure(self, variation: Variation) -> Signature | None:
        trial = self.trial(variation)
        return trial.failure.signature if trial and trial.failure else None

    def fails(self, variation: Variation, signature: Signature) -> bool:
        found = self.failure(variation)
        return found is not None and signature.matches(found)

    def passes(self, variation: tuple[Intervention, ...]) -> bool:
        trial = self.trial(variation)
        return trial is not None and trial.outcome is Outcome.PASSED

    def pairs(self, failing: Variation) -> Iterator[Pair]:
        """One for each part of the variation that the failure needs."""
        for varied in failing:
            for control in self.variations.controls(varied):
                passing = tuple(filter(None, (control if each is varied else each for each in failing)))
                if self.passes(passing):
                    yield Pair(varied.cause, failing, passing)
                    break

    def again(self, variation: Variation) -> Trial | None:
        """A trial in a fresh process, if it fails in the same way."""
        fresh = self._run(self.condition.plus(*variation).fresh())
        return fresh if fresh and fresh.failure and self.fails(variation, fresh.failure.signature) else None

    def _run(self, condition: Condition) -> Trial | None:
        """A test that waits for a moment may never end under another, and must not use up the time."""
        trials = self.trials
        enough = LEAST_SECONDS + trials.shortest_batch + 8 * (trials.startup + trials.slowest)
        limit = min(enough, self.budget.left)
        return next(iter(trials.run_on([self.revision], condition, [self.seeds], limit)[0]), None)

    def _ask(self, command: str) -> list[str]:
        finished = self.trials.source.shell(self.revision, command, {}, self.budget.left)
        return finished.output.split() if finished.status == 0 else []
