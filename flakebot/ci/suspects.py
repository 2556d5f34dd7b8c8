"""Which of a run's failures get experiments."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from flakebot.ci.lifecycle import family
from flakebot.ci.runs import CiFailure, CiRun
from flakebot.model.failure import Signature
from flakebot.model.result import Verdict

# Enough to tell "the change broke everything" from "the base branch is broken".
SAMPLE = 3


@dataclass(frozen=True, slots=True)
class Suspect:
    """One signature in one environment, however many jobs it failed."""

    environment: str | None
    signature: Signature
    failures: tuple[CiFailure, ...]
    jobs: tuple[str, ...]

    @property
    def first(self) -> CiFailure:
        """It speaks for the rest, which share its result."""
        return self.failures[0]

    @property
    def ids(self) -> list[int]:
        return [each.id for each in self.failures]


def suspects(run: CiRun) -> list[Suspect]:
    found = defaultdict(list)
    seen_in = ((each, job) for job in run.jobs for each in job.failures)
    # What turned a job red comes before what passed on a retry, here and within each suspect.
    # What one job found by itself speaks for no other, so a failure that still waits comes before it.
    for each, job in sorted(
        seen_in, key=lambda pair: (pair[0].retried, bool(pair[0].result or pair[0].untried))
    ):
        found[job.environment, each.failure.signature].append((each, job.name))
    return [
        Suspect(*key, tuple(each for each, _ in seen), tuple(name for _, name in seen))
        for key, seen in found.items()
    ]


def is_mass(found: Sequence[Suspect], threshold: int) -> bool:
    """Variants of one test, and one test in every job of a matrix, are one fault and not many.

    What the quarantine let through is no news, however much of it there is.
    """
    unlisted = (
        each for each in found if not (each.first.result and each.first.result.verdict is Verdict.QUARANTINED)
    )
    return len({family(each.signature) for each in unlisted}) >= threshold


def choose(found: Sequence[Suspect], threshold: int) -> list[Suspect]:
    """All of a few failures, or a sample of many: from different files first, then different tests."""
    ranked = sorted(found, key=lambda each: each.environment is None)
    if not is_mass(found, threshold) and len(found) <= 2 * threshold:
        return ranked
    first: dict[Signature, Suspect] = {}
    for each in ranked:
        first.setdefault(family(each.signature), each)
    by_file = defaultdict(list)
    for each in first.values():
        by_file[each.signature.test.partition("::")[0]].append(each)
    spread = [each for each in chain.from_iterable(zip_longest(*by_file.values())) if each]
    return spread[:SAMPLE] if is_mass(found, threshold) else spread
