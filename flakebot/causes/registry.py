"""The causes, in the order in which they are tried, and when each applies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from flakebot.causes import (
    amplify,
    finishing_order,
    hash_order,
    map_order,
    own_threads,
    reduction_order,
    rng_race,
    shared_resource,
    siblings,
    task_order,
    test_order,
    thread_race,
    tie,
    timing,
    tolerance,
    unseeded_rng,
    windows,
)
from flakebot.causes.ambient import investigation as ambient
from flakebot.causes.evidence import Answer, Evidence, Unsettled
from flakebot.model.ambient import variation_of
from flakebot.model.condition import Intervention
from flakebot.model.interventions import Pause, SeededMaps, SlowClock, WatchChecks, WatchDraws
from flakebot.model.result import Cause
from flakebot.model.schedules import Schedule


@dataclass(frozen=True, slots=True)
class Step:
    label: str
    investigate: Callable[[Evidence], Answer]
    needs: type[Intervention] = Intervention
    """The runner must be able to apply it."""
    unless: Sequence[Cause] = ()
    """Any of these, once found, leaves it nothing to explain."""
    varying: bool = True
    """Whether it applies only while the outcome still varies."""
    provoked: bool = False
    """Whether it applies to a failure that another time, zone, locale or order brings every time."""

    def applies(self, evidence: Evidence) -> bool:
        if variation_of(evidence.condition) and not evidence.tally.passes and not self.provoked:
            return False
        unexplained = not evidence.found(*self.unless) and (evidence.varies or not self.varying)
        return unexplained and evidence.trials.can(self.needs)


ANY = tuple(Cause)
NOT_ROUNDING = (Cause.RNG_RACE, Cause.TIMING)
IN_THREADS = (*NOT_ROUNDING, Cause.TIE, Cause.REDUCTION_ORDER)
IN_TASKS = (*IN_THREADS, Cause.THREAD_RACE)
NOT_NOISE = (*NOT_ROUNDING, Cause.TIE, Cause.THREAD_RACE)

ORDER = (
    Step("finding what the variation changes", ambient.investigate_variation, varying=False, provoked=True),
    Step("running the two tests in turn", shared_resource.investigate, varying=False),
    Step("minimising the tests that ran before", test_order.investigate, varying=False),
    Step("minimising the tests that ran before", siblings.investigate_order, varying=False),
)
"""Comes before the commits are compared, because it makes trials cheaper."""

_SEEDS = Step("replaying seeds", unseeded_rng.investigate)
_AMPLIFY = Step("raising the failure rate", amplify.investigate)
_WINDOW = Step("looking for the window", windows.narrow, Schedule)
_RNG_RACE = Step("watching the generators", rng_race.investigate, WatchDraws)
_AMBIENT = Step("varying the clock, the zone and orders", ambient.investigate, unless=ANY, varying=False)

STEPS = (
    _WINDOW,
    _SEEDS,
    Step("replaying hash seeds", hash_order.investigate, varying=False),
    _AMBIENT,
    Step("running it after all the other tests", test_order.investigate_broken, unless=ANY, varying=False),
    Step("looking for the state that was left", test_order.name_the_state, varying=False),
    Step("fixing the order of maps", map_order.investigate, SeededMaps, unless=ANY),
    _AMPLIFY,
    _WINDOW,
    Step("varying time and load", timing.investigate_without_threads, SlowClock),
    _RNG_RACE,
    Step("bisecting the tests that run beside it", siblings.investigate_race, unless=ANY),
    Step("varying the schedule", own_threads.investigate, Pause, unless=ANY, varying=False),
    Step("looking for ties", tie.investigate, tie.WatchChoices, unless=NOT_ROUNDING, varying=False),
    Step("looking for rounding", reduction_order.investigate, WatchChecks, unless=NOT_ROUNDING),
    Step("watching the order of tasks", task_order.investigate, task_order.WatchTasks, unless=IN_THREADS),
    Step("varying time and load", timing.investigate, SlowClock, unless=IN_TASKS),
    Step("varying the schedule", thread_race.investigate, Schedule, unless=IN_TASKS),
    Step("forcing the order of tasks", task_order.force, task_order.WatchTasks),
    Step("forcing the order of threads", finishing_order.force, Schedule),
    Step("measuring the error", tolerance.investigate, unless=NOT_NOISE, varying=False),
)

PRESSURE = (
    _SEEDS,
    _AMBIENT,
    Step("forcing the interleaving", siblings.force, Pause, unless=ANY),
    _AMPLIFY,
    _RNG_RACE,
)
"""The steps that find a condition under which the failure is commoner. A proof needs no more."""

AT_IMPORT = (_AMBIENT,)
"""Those that can explain why a file does not import."""

PORTABLE_PRESSURE = (_SEEDS, _AMBIENT, _AMPLIFY)
"""Those whose condition names no line of the code, and so means the same on every commit."""


def explain(evidence: Evidence, steps: Sequence[Step] = STEPS) -> Evidence:
    for step in steps:
        if not evidence.left or not step.applies(evidence):
            continue
        evidence.trials.show(step.label)
        try:
            answer = step.investigate(evidence)
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
            # Instruments run beside the project's code, so their records can be anything. The verdict stands.
            note = f"A cause may have been missed: {step.label} ended in an error ({error!r})."
            evidence = replace(evidence, notes=(*evidence.notes, note))
            continue
        evidence = answer.leaves or evidence
        if not isinstance(answer, Unsettled):
            evidence = replace(evidence, answers=(*evidence.answers, answer))
    return evidence
