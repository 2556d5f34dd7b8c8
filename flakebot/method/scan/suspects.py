"""The failures that are worth a closer look, and what is learnt about each."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from flakebot.method.scan.record import History
from flakebot.method.scan.suite import Sighting
from flakebot.model.condition import Condition
from flakebot.model.failure import HANG, Failure
from flakebot.model.result import Finding, Result, WeaknessFinding
from flakebot.model.trial import Trial


class Kind(IntEnum):
    """A test may be one suspect of each kind. The likeliest to turn CI red comes first."""

    PLAIN = 0
    VARIED = 1
    SECOND_RUN = 2


@dataclass(frozen=True, slots=True)
class Lead:
    """The one thing that makes a test fail, as far as a few runs with it and without it show."""

    condition: Condition
    failing: list[Trial]
    passing: list[Trial]
    """Without it."""
    finding: Finding | WeaknessFinding


@dataclass(eq=False)
class Suspect:
    test: str
    kind: Kind
    sighting: Sighting
    history: History
    never_passed: bool
    """As it became a suspect. A pass gives the separation more to go on."""
    like_the_hopeless: bool = False
    """Whether a test that always fails has the same error. Such tests come in thousands."""
    separated: bool = False
    lead: Lead | None = None
    triaged: bool = False
    result: Result | None = None
    """None too if the triage added nothing."""

    @property
    def failure(self) -> Failure:
        failure = (self.lead.failing[0] if self.lead else self.sighting.trial).failure
        assert failure
        return failure

    @property
    def always_fails(self) -> bool:
        """A test that failed only in orders of ours may be their victim."""
        tried = self.separated or self.history.fails_as_usual or self.failure.signature.kind == HANG
        return (tried or self.like_the_hopeless) and not (
            self.lead or self.history.tally.passes or self.kind is Kind.SECOND_RUN
        )

    @property
    def worth_a_triage(self) -> bool:
        """A second run that fails only among other tests is no fault of this one."""
        return bool(self.lead) or not (self.always_fails or self.kind is Kind.SECOND_RUN)

    @property
    def rank(self) -> tuple[bool, int, float]:
        """What never passes or ends its process takes long, and shows little."""
        return not self.history.tally.passes or bool(self.history.death), self.kind, -self.history.tally.rate

    @property
    def alike(self) -> object:
        """The same for suspects that one fix is likely to cure."""
        finding = self.lead.finding if self.lead else None
        if self.lead and isinstance(finding, Finding):
            return finding.cause, finding.culprits or (self.lead.condition.words, self.failure.message)
        return self.kind, self.test.partition("[")[0]


def suspects_in(test: str, history: History) -> Iterator[Suspect]:
    never_passed = not history.passed
    if plain := sorted(history.plain, key=lambda each: each.place):
        yield Suspect(test, Kind.PLAIN, plain[0], history, never_passed)
    known = [each.trial.failure.signature for each in plain if each.trial.failure]
    varied = [
        each
        for each in history.varied
        if each.trial.failure and not any(map(each.trial.failure.signature.matches, known))
    ]
    if varied and (history.tally.passes or not plain):
        yield Suspect(
            test, Kind.VARIED, min(varied, key=lambda each: len(each.run.under)), history, never_passed
        )
    if history.second:
        yield Suspect(test, Kind.SECOND_RUN, history.second, history, never_passed)
