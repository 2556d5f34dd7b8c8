"""What the runs of the suite have shown of each test."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from flakebot.causes.ambient.signs import Signs
from flakebot.method.scan.margins import Margins
from flakebot.method.scan.orders import by_file, file_of
from flakebot.method.scan.suite import Run, Sighting, Suite
from flakebot.model.failure import Failure, Signature
from flakebot.model.interventions import SlowClock, WatchDraws
from flakebot.model.second_run import SecondRun
from flakebot.model.trial import Outcome, Tally
from flakebot.trials.audit import draws_unseeded

KEPT_SIGHTINGS = 8
# After so many hangs and no pass, the rest of a file would hang too, on a service or a fixture.
HANGS_OF_A_FILE = 2


@dataclass
class History:
    tally: Tally = field(default_factory=Tally)
    """Without second runs."""
    plain: list[Sighting] = field(default_factory=list)
    """Failures in runs that chose nothing but the order and the seed."""
    varied: list[Sighting] = field(default_factory=list)
    """Failures in the other runs."""
    second: Sighting | None = None
    """A second run that failed after a first that passed."""
    passed: Sighting | None = None
    """The plain pass with the fewest tests before it."""
    usual: Sighting | None = None
    """In the runner's own order."""
    ran_alone: bool = False
    skipped: bool = False
    death: Failure | None = None
    """How it took its process with it. The suite then runs without it."""
    draws: bool = False
    waits: bool = False
    clock_reads: int = 0

    @property
    def failure(self) -> Failure | None:
        failures = (each.trial.failure for each in (*self.plain, *self.varied))
        return max(filter(None, failures), key=lambda each: not each.signature.blank, default=None)

    @property
    def fails_as_usual(self) -> bool:
        return bool(self.usual and self.usual.trial.failure)


class Record:
    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._openers = {own[0] for own in by_file(suite.tests).values()}
        self.histories = {test: History() for test in suite.tests}
        self.margins = Margins()
        self.tally = Tally()
        """Of all the tests together."""
        self.followed: defaultdict[str, set[str]] = defaultdict(set)
        """For each test, those that have run right before it."""

    def add(self, sightings: Iterable[Sighting], usual: bool = False) -> None:
        for each in sightings:
            history, trial = self.histories[each.test], each.trial
            if trial.outcome in (Outcome.TIMED_OUT, Outcome.CRASHED):
                history.death = trial.failure
            if is_plain(each.run):
                self.margins.add(each.test, trial)
            if not trial.ran:
                history.skipped = not history.tally.runs and trial.outcome is Outcome.SKIPPED
                continue
            if WatchDraws() in each.run.under:  # These instruments could make a failure of their own.
                history.draws, history.waits = (
                    draws_unseeded([trial]),
                    bool(trial.seen.get(SlowClock.instrument)),
                )
                history.clock_reads = Signs.of(trial).reads
            elif SecondRun() in each.run.under:
                self._add_second_run(history, each)
            else:
                if usual and self._follows_its_file(each):
                    history.usual = each
                self._count(history, each)

    def _follows_its_file(self, each: Sighting) -> bool:
        """A run that was cut goes on in the middle of a file, whose tests may need the earlier ones."""
        return each.order[0] in self._openers or file_of(each.order[0]) != file_of(each.test)

    def _add_second_run(self, history: History, each: Sighting) -> None:
        first = each.trial.seen.get(SecondRun.instrument)
        if each.trial.failure and first == Outcome.PASSED:
            history.second = history.second or each
        if len(each.order) > 1 or first == Outcome.SKIPPED:
            return
        # Alone, its first run is an ordinary one. Only the outcome of that is known.
        failure = None if first == Outcome.PASSED else each.trial.failure or Failure(Signature(each.test))
        trial = replace(each.trial, outcome=Outcome.FAILED if failure else Outcome.PASSED, failure=failure)
        self._count(history, replace(each, trial=trial, run=replace(each.run, under=())))

    def _count(self, history: History, each: Sighting) -> None:
        plain = is_plain(each.run)
        history.tally += Tally(bool(each.trial.failure), 1)
        history.skipped = False
        self.tally += Tally(bool(each.trial.failure), 1)
        history.ran_alone |= plain and not each.place
        if plain and each.place:
            self.followed[each.test].add(each.order[each.place - 1])
        if each.trial.failure:
            kept = history.plain if plain else history.varied
            kept += [each] * (len(kept) < KEPT_SIGHTINGS)
        elif plain and not (history.passed and history.passed.place <= each.place):
            history.passed = each

    def left_out(self) -> set[str]:
        """The tests that end their process, or are expected to."""
        dead = {test for test, history in self.histories.items() if history.death}
        hangs = Counter(file_of(test) for test in dead if test not in self._suite.seconds)
        stuck = {file for file, count in hangs.items() if count >= HANGS_OF_A_FILE}
        stuck -= {file_of(test) for test, history in self.histories.items() if stuck and history.tally.passes}
        return dead | {test for test in self.histories if stuck and file_of(test) in stuck}


def is_plain(run: Run) -> bool:
    return not run.fresh and not any(each.words for each in run.under)
