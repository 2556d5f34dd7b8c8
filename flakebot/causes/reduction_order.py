"""`reduction-order`: with every seed pinned, sums are made in a different order and round differently."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from flakebot.causes.amplify import threads_used
from flakebot.causes.errors import failing_check, is_rounding
from flakebot.causes.evidence import SHARE, Answer, Evidence, Found, Unsettled
from flakebot.causes.samples import SIGNIFICANT_AT_LAST, Contrast, readings
from flakebot.causes.task_order import overtakings
from flakebot.causes.thread_race import follows_schedule
from flakebot.causes.tie import decisive_tie
from flakebot.diverge.first_operation import first_difference, in_words
from flakebot.model.condition import Intervention, Threads
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.schedules import Deterministic
from flakebot.model.trial import Tally
from flakebot.stats.compare import p_higher

Values = Mapping[str, Sequence[float]]
REMEDIES = (
    (Deterministic(), "Call `torch.use_deterministic_algorithms(True)`"),
    (Threads(1), "Run it with `OMP_NUM_THREADS=1`"),
)


@dataclass(frozen=True)
class WatchValues(Intervention):
    """Record the floats that the project's functions compute."""

    instrument = "values"


def investigate(evidence: Evidence) -> Answer:
    size = _size_of_difference(evidence)
    if not size:
        return Unsettled()
    condition, threads = evidence.separately(), evidence.once(threads_used)
    if threads and (arms := evidence.once(follows_schedule)):
        return _found(evidence, size, "Add the parts in a fixed order", arms)
    if pairs := evidence.once(overtakings):
        return _found(evidence, size, "Add the parts in a fixed order", pairs[0].contrast)
    for remedy, advice in REMEDIES:
        contrast = evidence.contrast(condition, condition.plus(remedy))
        if arms := _removed_by(evidence, remedy, contrast):
            return _found(evidence, size, advice, arms)
    # Threads of the test's own are not stopped by giving the libraries one.
    return Unsettled() if threads else evidence.outlasted(Cause.REDUCTION_ORDER, contrast, remedy.words)


def _found(evidence: Evidence, size: str, remedy: str, contrast: tuple[Arm, ...]) -> Found:
    finding = Finding(
        Cause.REDUCTION_ORDER,
        f"With every seed pinned, {size}: floats are added in an order that changes from run to run.",
        f"Seeds will not help. {remedy}, or allow for rounding in the check.",
        contrast,
        _first_operation(evidence),
    )
    return Found(finding)


def _first_operation(evidence: Evidence) -> tuple[str, ...]:
    condition = evidence.separately()
    seeds = evidence.pinned or evidence.trials.seeds(1, condition.isolation)[0]
    first = first_difference(evidence.trials, condition, seeds, evidence.left * SHARE)
    return (in_words(first),) if first else ()


def _size_of_difference(evidence: Evidence) -> str | None:
    """In words, if what first differs between runs is the last bits."""
    check = evidence.once(failing_check)
    if check and check.typical.rounding:
        return f"the values at `{check.site}` differ by {_ulps(check.typical.ulps)}"
    tie = evidence.once(decisive_tie)
    if tie:
        return f"the scores at `{tie.tie['site']}` differ in their last bits" if tie.scores > 1 else None

    sample = evidence.sample(
        evidence.separately().plus(WatchValues()), failures=4, passes=4, most=400, seconds=4
    )
    failing, passing = readings(sample.failing, WatchValues), readings(sample.passing, WatchValues)
    found = [last_bits(trial, passing[0]) for trial in failing] if passing else []
    # If runs round differently and still pass, rounding does not explain a failure that is far off.
    harmless = any(last_bits(a, b) for a, b in itertools.pairwise(passing[:6]))
    jumps = not check or check.typical.error > 100 * max((r.error for r in check.passing), default=0)
    if found and sum(map(bool, found)) > len(found) / 2 and not (harmless and jumps):
        name, site, ulps = next(filter(None, found))
        return f"`{name}` first differs after `{site}`, by about {_ulps(ulps)}, and the difference grows"
    return None


def last_bits(first: Values, second: Values) -> tuple[str, str, float] | None:
    """The name, place and size of the earliest value that differs between two trials by rounding alone."""
    for key, (value, epsilon) in first.items():
        other = second[key][0] if key in second else value
        relative = abs(value - other) / max(value, other, 1e-300)
        if relative and is_rounding(relative * 100, epsilon):
            name, site, _ = key.rsplit("|", 2)
            return name, site, relative / epsilon
    return None


def _removed_by(evidence: Evidence, remedy: Intervention, contrast: Contrast) -> tuple[Arm, ...] | None:
    if contrast.removed:
        return contrast.arms(evidence.untreated, remedy.words)
    # The one fixed order may happen to be an order that fails. The variation is gone all the same.
    sample = evidence.sample(evidence.separately().plus(remedy), failures=16, passes=1, most=16).tally
    inverted = Tally(evidence.tally.passes, evidence.tally.runs), Tally(sample.passes, sample.runs)
    if sample.runs and not sample.passes and p_higher(*inverted) < SIGNIFICANT_AT_LAST / 10:
        return Arm(evidence.untreated, evidence.tally), Arm(
            f"{remedy.words}, which always gives one result", sample
        )
    return None


def _ulps(count: float) -> str:
    return "1 ULP or less" if count < 1.5 else f"{count:,.0f} ULPs"
