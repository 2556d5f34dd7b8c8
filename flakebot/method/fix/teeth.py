"""Whether a patched test still catches the small faults in the code that it caught before."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from flakebot.causes.samples import readings
from flakebot.method.fix.faults import Fault
from flakebot.method.scan.orders import file_of
from flakebot.model.ambient import FileOrder, Zone
from flakebot.model.condition import After, Condition, Intervention
from flakebot.model.trial import Seeds
from flakebot.trials.trials import Trials

MOST_MUTANTS, SECONDS = 12, 4.0
# A mutant counts as caught only if it fails from this many seeds that pass without it.
SEEDS = 3


@dataclass(frozen=True)
class Mutate(Intervention):
    """With no mutant, it records the lines that run and the mutants that there are."""

    instrument = "mutants"
    mutant: Mapping[str, str] | None = None

    @property
    def options(self) -> Mapping[str, str]:
        return self.mutant or {}


class Teeth:
    def __init__(self, trials: Trials, faults: Sequence[Fault]) -> None:
        self._trials = trials
        self._alone = replace(trials.natural(), isolation=trials.unbatched)
        self._condition, self._seeds = self._alone, list[Seeds]()
        self._before: dict[int, list[bool]] = {}
        trials.show("finding the code that the test runs")
        seen: list[Any] = []
        for condition, seeds in self._ways_to_pass(faults):
            ran = trials.run(condition.plus(Mutate()), seeds, trials.budget.left / 4)
            passing = [trial for trial in ran if trial.ran and not trial.failure]
            seen = readings(passing, Mutate) or seen or readings(ran, Mutate)
            if passing:
                self._condition, self._seeds = condition, [trial.seeds for trial in passing]
                break
        reading = seen[0] if seen else {}
        self.ran: Mapping[str, set[int]] = {str(f): set(lines) for f, lines in reading.get("ran", {}).items()}
        self._mutants = _varied(reading.get("mutants", ()), file_of(trials.test))[:MOST_MUTANTS]

    def _ways_to_pass(self, faults: Sequence[Fault]) -> Iterator[tuple[Condition, list[Seeds]]]:
        count = 1 if self._trials.slow else SEEDS
        seeds = self._trials.seeds(count, self._alone.isolation)
        for fault in (each for each in faults if each.needs_another):
            yield self._alone.plus(After(fault.others)), seeds
        yield self._alone, seeds
        for passed in filter(None, (fault.evidence.passed for fault in faults)):
            yield self._alone, [passed.seeds._replace(test=each.test) for each in (passed.seeds, *seeds[1:])]
        for variation in (FileOrder("sorted"), FileOrder("reversed"), Zone("UTC")):
            yield self._alone.plus(variation), seeds

    def check(self, patched: Trials) -> tuple[bool, str]:
        """Whether the patch fails this check, and what was seen."""
        if not self._seeds:
            return False, "The test never passed without the patch, so mutations cannot be compared."
        if not self._mutants:
            return False, "The test calls no function of the project in which to try mutations."
        self._trials.show("checking that the test still catches faults")
        budget, kept, missed = self._trials.budget, 0, 0
        time = budget.part(max(SECONDS, budget.left / 5))
        # A mutant may never end, so its time is short.
        limit = 1 + 2 * patched.startup + 5 * len(self._seeds) * patched.slowest

        def fails(trials: Trials, condition: Condition, mutant: Mapping[str, str]) -> list[bool]:
            ran = trials.run(condition.plus(Mutate(mutant)), self._seeds, limit)
            return [bool(t.failure) for t in ran if any(each["planted"] for each in readings([t], Mutate))]

        for at, mutant in enumerate(self._mutants):
            if not (time if kept else budget).left:
                break
            if at not in self._before:
                self._before[at] = fails(self._trials, self._condition, mutant)
            caught = self._before[at].count(True) == len(self._seeds)
            after = fails(patched, self._alone, mutant) if caught else []
            if after and not any(after):
                change = f"`{mutant['old']}` becomes `{mutant['new']}` in `{mutant['function']}`"
                return True, f"the test no longer notices when {change}."
            kept, missed = kept + any(after), missed + (not all(self._before[at]))
        if not kept and not budget.left:
            return True, "there was no time to try mutations."
        if not kept:
            return False, "No mutation could be compared: it caught none before, or the patch rewrites them."
        tried = f"{kept + missed} small mutation{'s' * (kept + missed > 1)} of the code"
        return False, f"Of {tried} it caught {kept} before, and catches the same now."


def _varied(mutants: Sequence[Mapping[str, str]], own_file: str) -> list[Mapping[str, str]]:
    """From each function in turn. Those of the test's own file only if it calls nothing else."""
    groups: dict[tuple[str, str], list[Mapping[str, str]]] = {}
    for mutant in [each for each in mutants if each["file"] != own_file] or mutants:
        group = groups.setdefault((mutant["file"], mutant["function"]), [])
        group += [mutant] * (mutant not in group)
    return [mutant for turn in zip_longest(*groups.values()) for mutant in turn if mutant]
