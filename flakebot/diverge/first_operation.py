"""A quick look for the first differing operation, on the workers that a triage has already started."""

import contextlib
import itertools
import shutil
from dataclasses import replace

from flakebot.diverge.results import ValueDifference
from flakebot.model.condition import Condition
from flakebot.model.errors import UserError
from flakebot.model.interventions import Traced
from flakebot.model.trial import Seeds
from flakebot.trials.trials import Trials

SECONDS, LEAST_RUNS = 1.5, 6
"""No run starts later than this, once there have been so many. Most looks end with the second."""
MAX_BYTES = 64 * 2**20


def first_difference(
    trials: Trials, condition: Condition, seeds: Seeds, limit: float
) -> ValueDifference | None:
    """None if no two runs part in time, or if they cannot be traced. `limit` is in seconds, and is firm."""
    # Reading traces takes long to import, and few triages get here.
    from flakebot.diverge.first_difference import compare_traces
    from flakebot.diverge.tracer import read_untrusted

    if not trials.can(Traced):
        return None

    scratch, time = trials.checkout.scratch.resolve(), trials.budget.part(limit)
    earliest = None
    with contextlib.ExitStack() as stack, contextlib.suppress(UserError):
        for number in itertools.count():
            folder = scratch / f"first-operation-{number}"
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            options = {"folder": str(folder), "level": "operation", "max_bytes": MAX_BYTES}
            traced = replace(condition, solo=True).plus(Traced(options))
            if (number >= LEAST_RUNS and time.spent > SECONDS) or not trials.run(traced, [seeds], time.left):
                break
            trace = read_untrusted(folder)
            if earliest is None:
                earliest = trace
            elif first := compare_traces(earliest, trace, ("one run", "another")).first:
                return first
            else:
                shutil.rmtree(folder, ignore_errors=True)
    return None


def in_words(first: ValueDifference) -> str:
    place, gap = first.place, first.gap
    noun = "operation" if place.kind == "operation" else "traced value"
    size = gap.detail if gap.max_abs is None else f"by {'' if gap.exact else 'about '}{gap.max_abs:.2g}"
    return (
        f"The first {noun} that differs is `{place.title}`, at `{place.source}` "
        f"({place.phase}, step {place.step}), {size}. `flakebot diverge` shows how that grows."
    )
