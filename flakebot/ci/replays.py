"""Keeping CI's order for every failure of a job. Each lists the tests before it, which is quadratic."""

from collections.abc import Sequence
from dataclasses import replace

from flakebot.ci.runs import CiFailure, CiJob
from flakebot.model.question import Replay

# Past this many failures, an order that is the start of a later failure's is not stored again.
MAX_REPLAYS = 50


def without_repeats(failures: Sequence[CiFailure]) -> tuple[CiFailure, ...]:
    kept = list(failures)
    later: tuple[str, ...] = ()
    for index in reversed(range(MAX_REPLAYS, len(kept))):
        each = kept[index]
        order = (*each.replay.before, each.failure.signature.test)
        if later[: len(order)] == order:
            kept[index] = replace(each, replay=replace(each.replay, before=()))
        elif each.replay.before:
            later = each.replay.before
    return tuple(kept)


def replay_of(job: CiJob, failure: CiFailure) -> Replay | None:
    """None if the log had the order of the job's first failures, and this one's was lost."""
    index, test = job.failures.index(failure), failure.failure.signature.test
    if index < MAX_REPLAYS or failure.replay.before or not any(each.replay.before for each in job.failures):
        return failure.replay
    later = next((each.replay.before for each in job.failures[index:] if each.replay.before), ())
    return replace(failure.replay, before=later[: later.index(test)]) if test in later else None
