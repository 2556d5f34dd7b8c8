"""`reduction-order`: with every seed pinned, sums are made in a different order and round differently."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from flakebot.causes.amplify import threads_used
from flakebot.causes.errors import FailingCheck, failing_check, is_rounding
from flakebot.causes.inquiry import SHARE, SIGNIFICANT_AT_LAST, Inquiry, arms, readings
from flakebot.causes.thread_race import follows_schedule
from flakebot.causes.tie import Decisive, decisive_tie
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Condition, Tally
from flakebot.precision.glimpse import first_difference, in_words
from flakebot.stats.compare import p_higher

Values = Mapping[str, Sequence[float]]


def investigate(inquiry: Inquiry) -> Finding | None:
    if (
        inquiry.certain
        or not inquiry.passed
        or not inquiry.offers("checks")
        or inquiry.found(Cause.RNG_RACE, Cause.TIMING)
    ):
        return None
    size = _size_of_difference(inquiry)
    if not size:
        return None
    remedy, contrast = next(filter(lambda tried: tried[1], _remedies(inquiry)), ("", None))
    if not contrast:
        if not inquiry.once(threads_used):
            one_thread = replace(inquiry.separately(), threads=1)
            inquiry.rule_out_remedy(Cause.REDUCTION_ORDER, one_thread, "with one thread")
        return None
    return Finding(
        Cause.REDUCTION_ORDER,
        f"With every seed pinned, {size}: floats are added in an order that changes from run to run.",
        f"Seeds will not help. {remedy}, or allow for rounding in the check.",
        contrast,
        _first_operation(inquiry),
    )


def _first_operation(inquiry: Inquiry) -> tuple[str, ...]:
    condition = inquiry.separately()
    seeds = inquiry.pinned or inquiry.bench.lab.seeds(1, condition.isolation)[0]
    first = first_difference(inquiry.bench, condition, seeds, inquiry.left * SHARE)
    return (in_words(first),) if first else ()


def _size_of_difference(inquiry: Inquiry) -> str | None:
    """In words, if what first differs between runs is the last bits."""
    check: FailingCheck | None = inquiry.once(failing_check)
    if check and check.typical.rounding:
        return f"the values at `{check.site}` differ by {_ulps(check.typical.ulps)}"
    tie: Decisive | None = inquiry.once(decisive_tie)
    if tie:
        return f"the scores at `{tie.tie['site']}` differ in their last bits" if tie.scores > 1 else None

    sample = inquiry.sample(inquiry.separately().probed(values={}), failures=4, passes=4, most=400, seconds=4)
    failing, passing = readings(sample.failing, "values"), readings(sample.passing, "values")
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


def _remedies(inquiry: Inquiry) -> Iterator[tuple[str, tuple[Arm, ...] | None]]:
    """Each remedy, with its contrast if it works."""
    condition = inquiry.separately()
    if inquiry.once(threads_used):
        yield "Add the parts in a fixed order", inquiry.once(follows_schedule)
    deterministic = condition.probed(schedule={"deterministic": True})
    yield (
        "Call `torch.use_deterministic_algorithms(True)`",
        _removed_by(inquiry, "with deterministic algorithms", deterministic),
    )
    yield (
        "Run it with `OMP_NUM_THREADS=1`",
        _removed_by(inquiry, "with one thread", replace(condition, threads=1)),
    )


def _removed_by(inquiry: Inquiry, label: str, treated: Condition) -> tuple[Arm, ...] | None:
    if contrast := inquiry.contrast(inquiry.separately(), treated):
        return arms(contrast, inquiry.untreated, label)
    # The one fixed order may happen to be an order that fails. The variation is gone all the same.
    sample = inquiry.sample(treated, failures=16, passes=1, most=16).tally
    inverted = Tally(inquiry.tally.passes, inquiry.tally.runs), Tally(sample.passes, sample.runs)
    if sample.runs and not sample.passes and p_higher(*inverted) < SIGNIFICANT_AT_LAST / 10:
        return Arm(inquiry.untreated, inquiry.tally), Arm(f"{label}, which always gives one result", sample)
    return None


def _ulps(count: float) -> str:
    return "1 ULP or less" if count < 1.5 else f"{count:,.0f} ULPs"
