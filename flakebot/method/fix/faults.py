"""The ways in which a test is known to fail. A patch is written from them, and proven under them."""

import posixpath
from dataclasses import dataclass, replace
from itertools import islice

from flakebot.causes.evidence import Evidence
from flakebot.causes.left_state import trace_state
from flakebot.method.scan.orders import file_of
from flakebot.method.scan.suite import Run, Suite
from flakebot.model.condition import After, Condition
from flakebot.model.failure import Failure
from flakebot.model.patch import StateChange
from flakebot.model.result import Cause, Weakness, WeaknessFinding
from flakebot.trials.trials import Trials

POLLUTERS_SHARE = 0.25
"""Of the time that is left."""
# Collection cannot be cut short, so a folder with more test files than this is left alone.
MOST_FILES = 40


@dataclass(frozen=True, slots=True)
class Fault:
    evidence: Evidence
    causes: tuple[Cause | Weakness, ...]
    others: tuple[str, ...] = ()
    """The tests that it fails or passes after."""
    state: tuple[StateChange, ...] = ()
    also_under: tuple[Condition, ...] = ()

    @property
    def condition(self) -> Condition:
        """Forks share a hash seed, so that needs fresh processes."""
        condition = self.evidence.forced[0] if self.evidence.forced else self.evidence.condition
        return condition.fresh() if Cause.HASH_ORDER in self.causes else condition

    @property
    def failure(self) -> Failure:
        assert self.evidence.witness.failure
        return self.evidence.witness.failure

    @property
    def needs_another(self) -> bool:
        return Cause.TEST_ORDER in self.causes and not self.evidence.condition.siblings


def after_itself(finding: WeaknessFinding, evidence: Evidence) -> Fault:
    return Fault(evidence, (finding.weakness,), (evidence.trials.test,), finding.state)


def found_by_triage(trials: Trials, evidence: Evidence) -> Fault:
    causes = tuple(finding.cause for finding in evidence.findings)
    order = next((finding for finding in evidence.findings if finding.cause is Cause.TEST_ORDER), None)
    if not order:
        return Fault(evidence, causes, also_under=(evidence.found_under,))
    state = order.state or _traced_again(trials, evidence, order.culprits)
    more, scope = _more_polluters(trials, evidence) if len(evidence.condition.siblings) == 1 else ((), ())
    conditions = tuple(evidence.separately().plus(After((test,), scope=scope)) for test in more)
    return Fault(evidence, causes, (*order.culprits, *more), state, conditions)


def _traced_again(trials: Trials, evidence: Evidence, culprits: tuple[str, ...]) -> tuple[StateChange, ...]:
    """The triage may have had no time left for it."""
    evidence = replace(evidence, trials=trials, budget=trials.budget)
    if evidence.condition.runs_first and all("::" in culprit for culprit in culprits):
        return trace_state(evidence, evidence.separately().plus(After(culprits)), evidence.signature).changes
    return trace_state(evidence, evidence.condition).changes


def _more_polluters(trials: Trials, evidence: Evidence) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A triage stops at one. Returns the others, and the files that they are in."""
    test, (known,) = trials.test, evidence.condition.siblings
    time = trials.budget.part(trials.budget.left * POLLUTERS_SHARE)
    trials.show("looking for other tests that make it fail")
    near = list(dict.fromkeys(map(file_of, (known, test))))
    folder = posixpath.commonpath(map(posixpath.dirname, near)) or "."
    files = (trials.checkout.tree / trials.checkout.root / folder).rglob("*test*.py")
    small = len(list(islice(files, MOST_FILES + 1))) <= MOST_FILES
    suite = Suite(trials, [folder] if small else near)
    others = sorted(set(suite.tests) - {test, known}, key=lambda other: (file_of(other) not in near, other))
    seen = (
        suite.run(trials.source, Run(tuple((other, test) for other in others)), time).sightings
        if others
        else []
    )
    found = tuple(s.before[0] for s in seen if s.test == test and s.before and evidence.fails(s.trial))
    return found, tuple(sorted({*near, *map(file_of, found)}))
