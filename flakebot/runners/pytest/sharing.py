"""Which of a test's wide fixtures its trials can share, judged by what earlier trials saw of them.

- Those that draw random data from the trial's seed, or come after one that does, are set up for each trial.
- Those that live in memory and the temporary folder are set up once for each job. Every fork starts from a
  clean copy.
- Those with a thread, a socket, an open file or a child process are set up once for each batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, NamedTuple

from flakebot.model.ambient import HOOKS
from flakebot.model.condition import Condition
from flakebot.model.interventions import WholeSuite
from flakebot.model.second_run import SecondRun
from flakebot.model.trial import Isolation, Outcome, Trial

# Fixtures that take less than this in all are set up for each trial, which hides nothing.
DEAR_SECONDS = 0.02
DEAR_IMPORTS = 0.5
# In a run of many tests, a held fixture hides the tests that rely on it without asking for it.
SUITE_SECONDS = 0.2
# Any other instrument may change what a fixture does, so the fixture must be set up under it.
SPARE_FIXTURES = {"checks", "choices", "draws", "schedule", "slow_clock", "thresholds", "values"}
# These act from the start of the process, if a held fixture was seen to use what they change.
SPARE_FIXTURES |= set(HOOKS)


class Fixture(NamedTuple):
    name: str
    seconds: float
    drew: int
    """A digest of what it drew from the generators, or 0."""
    private: bool
    """Whether it lives wholly in the process's memory and temporary folder, so that forks can have it."""


class Plan(NamedTuple):
    hold: Sequence[str] = ()
    """Set up in the process that is forked."""
    keep: Sequence[str] = ()
    """Set up once for each batch."""
    settled: bool = True
    """False while one more trial would tell more."""
    holder: str = ""
    """In a run of many tests, the one whose fixtures are held."""


@dataclass
class _Seen:
    seed: int
    fixtures: list[Fixture]
    steady: int
    """How many of them, from the first, are not known to follow the seed."""
    compared: bool = False
    """Whether they have been seen under a second seed."""


@dataclass
class Sharing:
    _seen: dict[str, _Seen] = field(default_factory=dict)
    _for_suites: tuple[float, Plan | None] = (SUITE_SECONDS, None)
    """The dearest fixtures of the session that one test has set up, with their time."""
    late: dict[str, str] = field(default_factory=dict)
    """For each test whose own imports are dear, those libraries. Its forks begin with them."""

    def plan(self, test: str, condition: Condition) -> Plan | None:
        """None if the condition needs its fixtures fresh."""
        if condition.get(WholeSuite):
            spared = condition.instruments.keys() <= SPARE_FIXTURES | {
                WholeSuite.instrument,
                SecondRun.instrument,
            }
            return self._for_suites[1] if spared and condition.isolation is Isolation.FORK else None
        if condition.isolation is Isolation.PROCESS or not _spares_fixtures(condition):
            return None
        if (seen := self._seen.get(test)) is None:
            return Plan(settled=False)
        steady = list(takewhile(lambda each: seen.compared or not each.drew, seen.fixtures[: seen.steady]))
        private = list(takewhile(lambda each: each.private, steady))
        return Plan(
            _names(private) if _dear(private) else (),
            _names(steady) if _dear(steady[len(private) :]) else (),
            seen.compared or not _dear(seen.fixtures[len(steady) :]),
        )

    def learn(self, test: str, condition: Condition, trial: Trial, set_up: dict[str, Any]) -> Trial:
        """Returns the trial with its time split, into its own and what others need not spend again."""
        fixtures = [
            Fixture(str(each["name"]), float(each["seconds"]), int(each["drew"]), bool(each["private"]))
            for each in set_up["fixtures"]
        ]
        steady = self._note(test, trial, fixtures) if _spares_fixtures(condition) else len(fixtures)
        pairs = zip(fixtures[:steady], set_up["fixtures"], strict=False)
        shared = sum(fixture.seconds for fixture, said in pairs if not said.get("held"))
        if float(set_up["imports"]) >= DEAR_IMPORTS:
            self.late.setdefault(test, "")
        # Not their sum, since a fixture's time holds that of its imports.
        once = min(max(shared * (shared >= DEAR_SECONDS), float(set_up["imports"])), trial.seconds)
        return replace(trial, seconds=trial.seconds - once, set_up=once + float(set_up["kept"]))

    def learn_from_suite(self, test: str, records: Sequence[dict[str, Any]]) -> None:
        """Narrower fixtures are never held there: when they end is a part of the order."""
        wide = list(takewhile(lambda each: each["private"], (each for each in records if each["session"])))
        if (seconds := sum(float(each["seconds"]) for each in wide)) > self._for_suites[0]:
            self._for_suites = seconds, Plan([str(each["name"]) for each in wide], holder=test)

    def _note(self, test: str, trial: Trial, fixtures: list[Fixture]) -> int:
        seen = self._seen.setdefault(test, _Seen(trial.seeds.test, fixtures, len(fixtures)))
        if len(fixtures) > len(seen.fixtures) and trial.outcome is Outcome.PASSED:  # That one ended early.
            seen = self._seen[test] = _Seen(trial.seeds.test, fixtures, len(fixtures))
        if seen.seed != trial.seeds.test and len(fixtures) == len(seen.fixtures):
            # One that follows the seed may be used by any that comes after it.
            pairs = zip(seen.fixtures, fixtures, strict=True)
            same = takewhile(lambda pair: pair[0].drew == pair[1].drew, pairs)
            seen.steady, seen.compared = min(seen.steady, len(list(same))), True
        return seen.steady


def _spares_fixtures(condition: Condition) -> bool:
    return condition.runs_first and SPARE_FIXTURES.issuperset(condition.instruments)


def _dear(fixtures: Sequence[Fixture]) -> bool:
    return sum(each.seconds for each in fixtures) >= DEAR_SECONDS


def _names(fixtures: Sequence[Fixture]) -> list[str]:
    return [each.name for each in fixtures]
