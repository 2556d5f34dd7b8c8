"""A Rust or Go test that fails with no sibling: its own threads, or its own clock."""

import re
from dataclasses import replace

from flakebot.causes.amplify import loaded
from flakebot.causes.gap import failing_gap
from flakebot.causes.inquiry import SIGNIFICANT, Inquiry, arms
from flakebot.causes.shared_state import outline_of, sharing
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Condition, Tally
from flakebot.reports.gotest import RACE
from flakebot.runners.outline import Outline, Reach
from flakebot.soak.cores import allowed_cores
from flakebot.stats.compare import p_differ

STARTS_A_THREAD = re.compile(r"\bgo (?:func\b|[\w.]+\()|\.Go\(|\bspawn\w*\(|par_(?:iter|chunks|bridge)")
USES_A_CLOCK = re.compile(
    r"\b(?:[sS]leep|elapsed|\w*timeout|time\.(?:Since|After)|With(?:Timeout|Deadline))\("
)
ACCESS = re.compile(
    r"^ *((?:Previous )?(?:[Rr]ead|[Ww]rite)) at .*\n(?:.*\n)*? +\S*?([\w.-]+\.go:\d+)", re.MULTILINE
)


def investigate(inquiry: Inquiry) -> Finding | None:
    if not inquiry.offers("pause") or inquiry.findings:
        return None
    if inquiry.signature.kind == RACE:
        return _detected(inquiry)
    if inquiry.certain or not inquiry.passed:
        return None
    outline: Outline = inquiry.once(outline_of)
    own = outline.reach(inquiry.bench.test)
    threads = _site(outline, own, STARTS_A_THREAD)
    if finding := timing(inquiry, inquiry.condition):
        return finding
    contrast = _follows_schedule(inquiry) if threads else None
    if not contrast:
        return None
    gap = failing_gap(inquiry)
    details = (f"{gap}.",) if gap else ()
    if gap and gap.rounding:
        summary = f"The threads started at `{threads}` add floats in an order that changes from run to run."
        advice = "Seeds will not help. Add the parts in a fixed order, or allow for rounding in the check."
        return Finding(Cause.REDUCTION_ORDER, summary, advice, contrast, details)
    itself = sharing(outline, own, own)
    if itself.generator and not itself.variables:
        summary = (
            f"The test seeds {itself.generator}, and starts threads at `{threads}` that can draw from it."
        )
        advice = "Give each thread a generator of its own. Do not loosen the check: the runs really differ."
        return Finding(Cause.RNG_RACE, summary, advice, contrast, details)
    return Finding(
        Cause.THREAD_RACE,
        f"The outcome follows how the threads started at `{threads}` are scheduled.",
        "Guard the state that they share with a lock, or wait for them before using their results. "
        "This may be a bug in the code, and not only in the test.",
        contrast,
        details,
    )


def _detected(inquiry: Inquiry) -> Finding | None:
    """The detector proves the race. The contrast shows that it is what fails the test."""
    failure = inquiry.witness.failure
    accesses = ACCESS.findall(failure.message)[:2] if failure else []
    plain = inquiry.run(
        inquiry.condition.probed(race={"off": True}), max(inquiry.tally.runs, 10), inquiry.left / 3
    )
    if not plain.passing:
        return None
    return Finding(
        Cause.THREAD_RACE,
        "Go's race detector saw two goroutines use the same memory with nothing to order them.",
        "Guard it with a mutex, a channel or an atomic. This is a bug even when the values come out right.",
        (
            Arm("with `-race`", inquiry.tally),
            Arm("without", Tally(plain.other, plain.other + len(plain.passing))),
        ),
        tuple(f"{access.capitalize()} at `{site}`." for access, site in accesses),
    )


def timing(inquiry: Inquiry, condition: Condition) -> Finding | None:
    outline: Outline = inquiry.once(outline_of)
    clock = _site(outline, outline.reach(inquiry.bench.test), USES_A_CLOCK)
    contrast = inquiry.contrast(loaded(condition), loaded(condition, 0)) if clock else None
    if not contrast:
        return None
    if contrast[0].tally.rate > inquiry.tally.rate:
        inquiry.condition, inquiry.tally = loaded(condition), contrast[0].tally
    return Finding(
        Cause.TIMING,
        f"The test fails more often on a busy machine. It reads a clock or waits at `{clock}`.",
        "The change made the test fail more often: look at it before you allow more time."
        if inquiry.worse
        else "Wait for the event itself, with a limit that only a hang would reach, or use a fake clock.",
        arms(contrast, "beside CPU burners", "on an idle core"),
    )


def _follows_schedule(inquiry: Inquiry) -> tuple[Arm, ...] | None:
    """One core does not take races away, but it changes who wins them."""
    free = inquiry.condition.idle()
    schedules = {
        "on all cores": free,
        "on one thread": replace(free, threads=1, one_core=bool(allowed_cores())),
    }
    schedules["beside CPU burners"] = loaded(free)
    measured: list[Arm] = []
    for label, condition in schedules.items():
        measured.append(Arm(label, inquiry.sample(condition, 30, 30, 1500, seconds=4).tally))
        if any(p_differ(arm.tally, measured[-1].tally) < SIGNIFICANT for arm in measured[:-1]):
            return tuple(measured)
    return None


def _site(outline: Outline, reach: Reach, pattern: re.Pattern[str]) -> str:
    found = ((function, pattern.search(function.body)) for function in reach.functions)
    return next((outline.site(f.file, f.start + match.start()) for f, match in found if match), "")
