"""Forcing the order in which threads finish, so that a failure that follows it comes on demand."""

from dataclasses import replace

from flakebot.causes.amplify import threads_used
from flakebot.causes.evidence import Answer, Evidence, Unsettled
from flakebot.causes.samples import Sample, readings
from flakebot.model.result import Cause
from flakebot.model.schedules import Schedule, Stagger

FOLLOW_THE_ORDER = (Cause.REDUCTION_ORDER, Cause.TIE, Cause.THREAD_RACE)
CANDIDATES, CHECKS, SECONDS = 3, 6, 2.0


def force(evidence: Evidence) -> Answer:
    """Names no cause. Tries random orders, and keeps the first that fails again and again."""
    if evidence.forced or not evidence.found(*FOLLOW_THE_ORDER) or not evidence.once(threads_used):
        return Unsettled()
    calm = evidence.separately().idle()
    at_random = Sample()
    for _ in range(CANDIDATES):
        sample = evidence.sample(calm.plus(Stagger()), failures=1, most=80, seconds=SECONDS)
        at_random += sample
        if not (seen := readings(sample.failing, Schedule)):
            break
        forced = calm.plus(Stagger(tuple(map(int, seen[0]["pauses"]))))
        tally = evidence.run(forced, CHECKS).tally
        if tally.failures >= CHECKS - 1:
            return Unsettled(replace(evidence, forced=(forced, tally)))
    # Random orders fail about as often on any machine, which the natural ones do not.
    if len(at_random.failing) >= CANDIDATES and at_random.tally.rate > evidence.tally.rate / 2:
        return Unsettled(
            replace(evidence, condition=evidence.condition.idle().plus(Stagger()), tally=at_random.tally)
        )
    return Unsettled()
