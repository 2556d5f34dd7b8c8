"""The causes, in the order in which they are tried.

Each step reads what the earlier ones found, and returns at once if that leaves it nothing to explain.
"""

from collections.abc import Callable, Sequence

from flakebot.causes import (
    amplify,
    finishing_order,
    hash_order,
    map_order,
    own_threads,
    reduction_order,
    rng_race,
    siblings,
    test_order,
    thread_race,
    tie,
    timing,
    tolerance,
    unseeded_rng,
)
from flakebot.causes.inquiry import Inquiry
from flakebot.model.result import Finding

Step = tuple[str, Callable[[Inquiry], Finding | None]]

ORDER: tuple[Step, ...] = (
    ("minimising the tests that ran before", test_order.investigate),
    ("minimising the tests that ran before", siblings.investigate_order),
)
"""Comes before the commits are compared, because it makes trials cheaper."""

STEPS: tuple[Step, ...] = (
    ("replaying seeds", unseeded_rng.investigate),
    ("replaying hash seeds", hash_order.investigate),
    ("fixing the order of maps", map_order.investigate),
    ("raising the failure rate", amplify.investigate),
    ("varying time and load", timing.investigate_without_threads),
    ("watching the generators", rng_race.investigate),
    ("bisecting the tests that run beside it", siblings.investigate_race),
    ("varying the schedule", own_threads.investigate),
    ("looking for ties", tie.investigate),
    ("looking for rounding", reduction_order.investigate),
    ("varying time and load", timing.investigate),
    ("varying the schedule", thread_race.investigate),
    ("forcing the order of threads", finishing_order.force),
    ("measuring the error", tolerance.investigate),
)

PRESSURE: tuple[Step, ...] = (
    ("replaying seeds", unseeded_rng.investigate),
    ("forcing the interleaving", siblings.force),
    ("raising the failure rate", amplify.investigate),
    ("watching the generators", rng_race.investigate),
)
"""The steps that find a condition under which the failure is commoner. A proof needs no more."""


def explain(inquiry: Inquiry, steps: Sequence[Step] = STEPS) -> None:
    for label, investigate in steps:
        if not inquiry.left:
            return
        inquiry.bench.show(label)
        try:
            finding = investigate(inquiry)
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
            # Probes run beside the project's code, so their records can be anything. The verdict stands.
            inquiry.notes.append(f"A cause may have been missed: {label} ended in an error ({error!r}).")
            continue
        if finding:
            inquiry.findings.append(finding)
