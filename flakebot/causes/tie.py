"""`tie`: the outcome follows a choice between candidates whose scores are equal to within rounding."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from flakebot.causes.errors import failing_check
from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled
from flakebot.causes.samples import SIGNIFICANT, Sample, culprit, readings
from flakebot.model.condition import Intervention
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Tally
from flakebot.stats.compare import p_higher

Tie = dict[str, Any]
Ties = list[Tie]
ENOUGH = 12


@dataclass(frozen=True)
class WatchChoices(Intervention):
    """Record the gap between the best candidates of `argmax`, `sort` and their kin."""

    instrument = "choices"


@dataclass(frozen=True, slots=True)
class Decisive:
    tie: Tie
    """As a failing trial saw it."""
    arms: tuple[Arm, Arm]
    scores: int
    """How many different pairs of scores the tie had across trials."""


def investigate(evidence: Evidence) -> Answer:
    found = evidence.once(decisive_tie)
    if not found:
        return Unsettled()
    tie = found.tie
    first, second = tie["scores"]
    gap = f"{abs(first - second):.3g} apart" if first != second else "exactly equal"
    finding = Finding(
        Cause.TIE,
        f"`{tie['function']}` at `{tie['site']}`, step {tie['step']}, chooses between `{tie['chosen']}` and "
        f"`{tie['other']}`, whose scores are {gap} ({first:.9g} and {second:.9g}).",
        "Use inputs whose best candidate wins by a margin, compare the scores in place of the choices, "
        "or break the tie by a rule. A wider tolerance cannot help.",
        found.arms,
        ("What differs after this choice is a consequence of it.",),
        (culprit(tie["site"]),),
    )
    return Found(finding)


def decisive_tie(evidence: Evidence) -> Decisive | None:
    if not evidence.passed:
        return None
    check = evidence.once(failing_check)
    if check and check.typical.rounding:
        return None  # A flipped choice would have made a larger difference.
    condition = evidence.separately().plus(WatchChoices())
    sample = evidence.run(condition, 1) if evidence.certain else evidence.sample(condition, failures=2)
    seen = readings(sample.failing, WatchChoices)
    if not any(reading["ties"] for reading in seen):
        return None
    if evidence.certain:
        # The seeds decide, so the outcome varies only if they do.
        varied = evidence.unpinned()
        sample += varied.sample(evidence.found_under.plus(WatchChoices()), ENOUGH, ENOUGH)
    else:
        sample += evidence.sample(condition, ENOUGH, ENOUGH)
    return explain(_ties(sample, failing=True), _ties(sample, failing=False))


def _ties(sample: Sample, failing: bool) -> list[Ties]:
    return [
        reading["ties"] for reading in readings(sample.failing if failing else sample.passing, WatchChoices)
    ]


def explain(failing: Sequence[Ties], passing: Sequence[Ties]) -> Decisive | None:
    """The earliest tie whose winner, or failing that whose presence, tells the two kinds of trial apart."""
    steps = list(dict.fromkeys((tie["site"], tie["step"]) for ties in failing for tie in ties))
    sites = list(dict.fromkeys(site for site, _ in steps))
    selections: list[Callable[[Tie], bool]] = [
        *(lambda tie, step=step: (tie["site"], tie["step"]) == step for step in steps),
        *(lambda tie, site=site: tie["site"] == site for site in sites),
        *(selection for site in sites for selection in _near_an_end(site, failing)),
    ]
    for by_winner in (True, False):
        for selected in selections:
            groups = [
                [[tie for tie in ties if selected(tie)] for ties in side] for side in (failing, passing)
            ]
            if found := (_by_winner if by_winner else _by_presence)(*groups):
                return found
    return None


def _near_an_end(site: str, failing: Sequence[Ties]) -> Iterator[Callable[[Tie], bool]]:
    """A long ranking has ties in every trial. Only those in the part that the code keeps can matter."""
    for end, exact in itertools.product((0, 1), (False, True)):

        def rank(tie: Tie, end: int = end, exact: bool = exact) -> float:
            counts = tie["site"] == site and (not exact or len(set(tie["scores"])) == 1)
            return float(tie["ranks"][end]) if counts else math.inf

        cut = max(min(map(rank, ties), default=math.inf) for ties in failing)
        if cut < math.inf:
            yield lambda tie, rank=rank, cut=cut: rank(tie) <= cut  # type: ignore[misc]


def _winners(ties: Ties) -> Hashable:
    return tuple((tie["step"], tie["chosen"], tie["other"]) for tie in ties)


def _by_winner(failing: list[Ties], passing: list[Ties]) -> Decisive | None:
    if sum(map(bool, passing)) < len(passing) / 2 or sum(map(bool, failing)) < 0.9 * len(failing):
        return None
    usual = Counter(map(_winners, passing))
    # An order that was seen once predicts nothing.
    safe = {winners for winners, count in usual.items() if count > 1}
    counts: defaultdict[bool, Tally] = defaultdict(Tally)
    for trials, failed in ((failing, 1), (passing, 0)):
        for ties in trials:
            counts[_winners(ties) in safe] += Tally(failed, 1)
    odd, normal = counts[False], counts[True]
    if p_higher(odd, normal) > SIGNIFICANT or normal.failures > len(failing) / 10 or odd.rate < 0.75:
        return None
    expected = set(usual.most_common(1)[0][0])  # type: ignore[call-overload]
    flipped = (t for ties in failing for t in ties if (t["step"], t["chosen"], t["other"]) not in expected)
    tie = next(flipped, None)
    if tie is None:
        return None
    same = (t for ties in failing + passing for t in ties if t["step"] == tie["step"])
    scores = {
        tuple(sorted(t["scores"])) for t in same if {t["chosen"], t["other"]} == {tie["chosen"], tie["other"]}
    }
    return Decisive(
        tie, (Arm(f"when `{tie['chosen']}` wins", odd), Arm("when it does not", normal)), len(scores)
    )


def _by_presence(failing: list[Ties], passing: list[Ties]) -> Decisive | None:
    """Data that differs in each trial ties in only some of them."""
    failed, passed = sum(map(bool, failing)), sum(map(bool, passing))
    tied = Tally(failed, failed + passed)
    clear = Tally(len(failing) - failed, len(failing) + len(passing) - tied.runs)
    if p_higher(tied, clear) > SIGNIFICANT or clear.failures > len(failing) / 10:
        return None
    tie = next(ties[0] for ties in failing if ties)
    return Decisive(tie, (Arm("with a tie there", tied), Arm("with a clear winner", clear)), 1)
