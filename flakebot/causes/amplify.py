"""Searching for the condition under which a failure is commonest. Load is not always the one."""

from dataclasses import replace

from flakebot.causes.inquiry import Inquiry
from flakebot.model.trial import Condition
from flakebot.soak.cores import allowed_cores
from flakebot.stats.compare import p_higher
from flakebot.stats.intervals import lower_bound

HEAVY_LOAD = 8
# Above this rate, experiments are cheap enough as they are.
COMMON = 0.15
# So they are when failures come this quickly.
QUICK_FAILURES, QUICK_SECONDS = 4, 0.5


def loaded(condition: Condition, burners: int = HEAVY_LOAD) -> Condition:
    """Burners on the trial's own core, so that the load means the same on any machine."""
    return replace(condition, load=burners, one_core=bool(allowed_cores()) and burners > 0)


def investigate(inquiry: Inquiry, enough: float = COMMON) -> None:
    """Names no cause, but moves the inquiry to the best condition. It is measured anew once chosen."""
    if inquiry.certain or inquiry.forced or not inquiry.passed or inquiry.tally.rate >= enough:
        return
    start = inquiry.condition
    if (
        inquiry.offers("schedule")
        and len(inquiry.sample(start, QUICK_FAILURES, seconds=QUICK_SECONDS).failing) >= QUICK_FAILURES
    ):
        return
    candidates = inquiry.bench.subject.runner.amplifiers(start)
    # The race detector takes long to build, and finds failures of its own.
    candidates = [c for c in candidates if c.probes.get("race") == start.probes.get("race")]
    if inquiry.offers("schedule") and inquiry.once(threads_used):
        upsets = [start.probed(schedule={how: True}) for how in ("stagger", "jitter")]
        candidates = [upsets[0], *candidates, upsets[1]]
    candidates += [loaded(start, n) for n in (2, HEAVY_LOAD) if n > start.load]
    seconds = min(inquiry.left / 5 / max(len(candidates), 1), 0.8 if inquiry.tally.rate > 0.01 else 4)

    tried = []
    for candidate in (c for c in candidates if c != start):
        sample = inquiry.sample(candidate, failures=10, seconds=seconds)
        if p_higher(sample.tally, inquiry.tally) < 0.05:
            tried.append((lower_bound(sample.tally, 0.8) * sample.tally.runs / sample.seconds, candidate))
            if lower_bound(sample.tally) > max(enough, 0.3):
                break
    if tried:
        best = max(tried, key=lambda entry: entry[0])[1]
        fresh = inquiry.sample(best, failures=10, seconds=2 * seconds).tally
        if fresh.rate > inquiry.tally.rate:
            inquiry.condition, inquiry.tally = best, fresh


def threads_used(inquiry: Inquiry) -> list[dict[str, str]]:
    """The threads, tasks and processes that run beside the test."""
    if not inquiry.offers("schedule"):
        return []
    sample = inquiry.run(inquiry.separately().probed(schedule={}), 1)
    seen = (trial.seen.get("schedule") or {} for trial in sample.failing + sample.passing)
    return [thread for reading in seen for thread in reading.get("threads", ())]
