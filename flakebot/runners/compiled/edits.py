"""What the cargo and go runners share."""

from collections.abc import Callable, Sequence

from flakebot.model.condition import Condition
from flakebot.model.interventions import Pause, SeededMaps
from flakebot.model.trial import Outcome, Seeds, Trial
from flakebot.runners.compiled import pauses
from flakebot.runners.go import maps

EDITS = (Pause, SeededMaps)
"""The interventions that build an edited copy of the source, and so have no repro."""


def edits_source(condition: Condition) -> bool:
    return any(map(condition.get, EDITS))


def worst(trials: Sequence[Trial]) -> Trial:
    """Of one id that stands for a test in each of several binaries."""
    return min(trials, key=lambda t: (t.failure is None, t.outcome is not Outcome.NOT_RUN, not t.ran))


def shuffle_that_ends_with(test: str, others: int, order: Callable[[int], Sequence[str]]) -> int:
    """Neither libtest nor Go takes an order, but both take a seed, and one in `others + 1` will do."""
    best = (-1, 0)
    for seed in range(1, min(8 * (others + 1), 100)):
        ran = order(seed)
        best = max(best, (ran.index(test) if test in ran else -1, seed))
        if best[0] >= others:
            break
    return best[1]


def quietly_until_failure(command: str, repeats: int) -> str:
    """For a subshell or a script. Of thousands of runs, only the one that fails is printed."""
    if repeats == 1:
        return command
    return f'for i in $(seq {repeats}); do out=$({command} 2>&1) || {{ echo "$out"; exit 1; }}; done'


def edit_variables(condition: Condition, seeds: Seeds) -> dict[str, str]:
    env = pauses.variables(pause, seeds) if (pause := condition.get(Pause)) else {}
    return {**env, maps.SEED: str(seeds.hash)} if condition.get(SeededMaps) else env
