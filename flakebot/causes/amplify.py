"""Searching for the condition under which a failure is commonest. Load is not always the one."""

from dataclasses import replace

from flakebot.causes.evidence import Answer, Evidence, Unsettled
from flakebot.causes.samples import readings
from flakebot.causes.windows import any_window
from flakebot.executors.cores import allowed_cores
from flakebot.model.condition import Condition, Load
from flakebot.model.interventions import RaceDetector
from flakebot.model.schedules import Schedule, Stagger
from flakebot.stats.compare import p_higher
from flakebot.stats.intervals import lower_bound

HEAVY_LOAD = 8
# Above this rate, experiments are cheap enough as they are.
COMMON = 0.15
# So they are when failures come this quickly.
QUICK_FAILURES, QUICK_SECONDS = 4, 0.5


def loaded(condition: Condition, burners: int = HEAVY_LOAD) -> Condition:
    """Burners on the trial's own core, so that the load means the same on any machine."""
    return condition.plus(Load(burners, one_core=bool(allowed_cores()))) if burners else condition.idle()


def investigate(evidence: Evidence, enough: float = COMMON) -> Answer:
    """Names no cause, but leaves the best condition. It is measured anew once chosen."""
    if evidence.forced or evidence.tally.rate >= enough:
        return Unsettled()
    start = evidence.condition
    if (
        evidence.trials.can(Schedule)
        and len(evidence.sample(start, QUICK_FAILURES, seconds=QUICK_SECONDS).failing) >= QUICK_FAILURES
    ):
        return Unsettled()
    candidates = evidence.trials.runner.amplifiers(start)
    # The race detector takes long to build, and finds failures of its own.
    candidates = [c for c in candidates if c.get(RaceDetector) == start.get(RaceDetector)]
    if evidence.trials.can(Schedule) and evidence.once(threads_used):
        candidates = [start.plus(Stagger()), start.plus(any_window(evidence.trials, start)), *candidates]
    candidates += [loaded(start, n) for n in (2, HEAVY_LOAD) if n > start.load]
    seconds = min(evidence.left / 5 / max(len(candidates), 1), 0.8 if evidence.tally.rate > 0.01 else 4)

    tried = []
    for candidate in (c for c in candidates if c != start):
        sample = evidence.sample(candidate, failures=10, seconds=seconds)
        # A candidate that looks better gets the trials to show it, or the choice would be left to luck.
        if sample.tally.rate > 1.5 * evidence.tally.rate and p_higher(sample.tally, evidence.tally) >= 0.05:
            sample += evidence.sample(candidate, failures=8, seconds=2 * seconds)
        if p_higher(sample.tally, evidence.tally) < 0.05:
            tried.append((lower_bound(sample.tally, 0.8) * sample.tally.runs / sample.seconds, candidate))
            if lower_bound(sample.tally) > max(enough, 0.3):
                break
    if tried:
        best = max(tried, key=lambda entry: entry[0])[1]
        fresh = evidence.sample(best, failures=10, seconds=2 * seconds).tally
        if fresh.rate > evidence.tally.rate:
            return Unsettled(replace(evidence, condition=best, tally=fresh))
    return Unsettled()


def threads_used(evidence: Evidence) -> list[dict[str, str]]:
    """The threads, tasks and processes that run beside the test."""
    if not evidence.trials.can(Schedule):
        return []
    sample = evidence.run(evidence.separately().plus(Schedule()), 1)
    seen = readings(sample.failing + sample.passing, Schedule)
    return [thread for reading in seen for thread in reading.get("threads", ())]
