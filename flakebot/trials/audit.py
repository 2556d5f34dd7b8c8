"""Whether a cheap kind of trial can be believed."""

from collections.abc import Sequence
from enum import Enum, auto

from flakebot.model.trial import Tally, Trial
from flakebot.stats.compare import p_differ


class Agreement(Enum):
    SAME = auto()
    DOUBTFUL = auto()
    """More of the dearer trials are needed."""
    DIFFERENT = auto()


def agreement(cheap: Tally, dear: Tally) -> Agreement:
    if dear.failures == 1 and dear.rate > cheap.rate:
        return Agreement.SAME  # One failure is replayed, which says more than a count.
    p = p_differ(cheap, dear)
    if p < 0.0005:
        return Agreement.DIFFERENT
    # Forks of one process that all end alike are what a hash seed, or data made at import, looks like.
    unanimous = cheap.failures in (0, cheap.runs)
    return Agreement.DOUBTFUL if p < (0.2 if unanimous else 0.01) else Agreement.SAME


def draws_unseeded(trials: Sequence[Trial]) -> bool:
    readings = filter(None, (trial.seen.get("draws") for trial in trials))
    return any(not draw["seeded"] for seen in readings for draw in seen["draws"])


def cached_draws(batches: Sequence[Trial]) -> str | None:
    """A place that draws in the first trial of every batch and in no later one."""
    first: list[set[str]] = []
    later: list[set[str]] = []
    for trial in batches:
        if seen := trial.seen.get("draws"):
            (later if trial.position else first).append({draw["site"] for draw in seen["draws"]})
    if not first or len(later) < 4:
        return None
    return min(set.intersection(*first).difference(*later), default=None)
