"""A Rust or Go test that fails with no sibling: its own threads, or its own clock."""

import re
from dataclasses import replace

from flakebot.causes.amplify import loaded
from flakebot.causes.compared_numbers import failing_numbers
from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled
from flakebot.causes.samples import SIGNIFICANT
from flakebot.causes.shared_state import outline_of, sharing
from flakebot.executors.cores import allowed_cores
from flakebot.model.condition import Condition, Load, Threads
from flakebot.model.interventions import RaceDetector
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Tally
from flakebot.reports.report import RACE
from flakebot.runners.compiled.outline import Reach, SourceOutline
from flakebot.stats.compare import p_differ

STARTS_A_THREAD = re.compile(r"\bgo (?:func\b|[\w.]+\()|\.Go\(|\bspawn\w*\(|par_(?:iter|chunks|bridge)")
USES_A_CLOCK = re.compile(
    r"\b(?:[sS]leep|elapsed|\w*timeout|time\.(?:Since|After)|With(?:Timeout|Deadline))\("
)
ACCESS = re.compile(
    r"^ *((?:Previous )?(?:[Rr]ead|[Ww]rite)) at .*\n(?:.*\n)*? +\S*?([\w.-]+\.go:\d+)", re.MULTILINE
)


def investigate(evidence: Evidence) -> Answer:
    if evidence.signature.kind == RACE:
        return _detected(evidence)
    if not evidence.varies:
        return Unsettled()
    outline = evidence.once(outline_of)
    own = outline.reach(evidence.trials.test)
    threads = _site(outline, own, STARTS_A_THREAD)
    if isinstance(late := timing(evidence, evidence.condition), Found):
        return late
    contrast = _follows_schedule(evidence) if threads else None
    if not contrast:
        return Unsettled()
    gap = failing_numbers(evidence)
    details = (f"{gap}.",) if gap else ()
    if gap and gap.rounding:
        summary = f"The threads started at `{threads}` add floats in an order that changes from run to run."
        advice = "Seeds will not help. Add the parts in a fixed order, or allow for rounding in the check."
        return Found(Finding(Cause.REDUCTION_ORDER, summary, advice, contrast, details))
    itself = sharing(outline, own, own)
    if itself.generator and not itself.variables:
        summary = (
            f"The test seeds {itself.generator}, and starts threads at `{threads}` that can draw from it."
        )
        advice = "Give each thread a generator of its own. Do not loosen the check: the runs really differ."
        return Found(Finding(Cause.RNG_RACE, summary, advice, contrast, details))
    finding = Finding(
        Cause.THREAD_RACE,
        f"The outcome follows how the threads started at `{threads}` are scheduled.",
        "Guard the state that they share with a lock, or wait for them before using their results. "
        "This may be a bug in the code, and not only in the test.",
        contrast,
        details,
    )
    return Found(finding)


def _detected(evidence: Evidence) -> Answer:
    """The detector proves the race. The contrast shows that it is what fails the test."""
    failure = evidence.witness.failure
    accesses = ACCESS.findall(failure.message)[:2] if failure else []
    plain = evidence.run(
        evidence.condition.plus(RaceDetector(on=False)), max(evidence.tally.runs, 10), evidence.left / 3
    )
    if not plain.passing:
        return Unsettled()
    finding = Finding(
        Cause.THREAD_RACE,
        "Go's race detector saw two goroutines use the same memory with nothing to order them.",
        "Guard it with a mutex, a channel or an atomic. This is a bug even when the values come out right.",
        (
            Arm("with `-race`", evidence.tally),
            Arm("without", Tally(plain.other, plain.other + len(plain.passing))),
        ),
        tuple(f"{access.capitalize()} at `{site}`." for access, site in accesses),
    )
    return Found(finding)


def timing(evidence: Evidence, condition: Condition) -> Answer:
    outline = evidence.once(outline_of)
    clock = _site(outline, outline.reach(evidence.trials.test), USES_A_CLOCK)
    if not clock or not (contrast := evidence.contrast(loaded(condition), condition.idle())).removed:
        return Unsettled()
    if contrast.control.tally.rate > evidence.tally.rate:
        evidence = replace(evidence, condition=loaded(condition), tally=contrast.control.tally)
    finding = Finding(
        Cause.TIMING,
        f"The test fails more often on a busy machine. It reads a clock or waits at `{clock}`.",
        "The change made the test fail more often: look at it before you allow more time."
        if evidence.worse
        else "Wait for the event itself, with a limit that only a hang would reach, or use a fake clock.",
        contrast.arms("beside CPU burners", "on an idle core"),
    )
    return Found(finding, evidence)


def _follows_schedule(evidence: Evidence) -> tuple[Arm, ...] | None:
    """One core does not take races away, but it changes who wins them."""
    free = evidence.condition.idle()
    schedules = {
        "on all cores": free,
        "on one thread": free.plus(Threads(1), Load(0, one_core=bool(allowed_cores()))),
    }
    schedules["beside CPU burners"] = loaded(free)
    measured: list[Arm] = []
    for label, condition in schedules.items():
        measured.append(Arm(label, evidence.sample(condition, 30, 30, 1500, seconds=4).tally))
        if any(p_differ(arm.tally, measured[-1].tally) < SIGNIFICANT for arm in measured[:-1]):
            return tuple(measured)
    return None


def _site(outline: SourceOutline, reach: Reach, pattern: re.Pattern[str]) -> str:
    found = ((function, pattern.search(function.body)) for function in reach.functions)
    return next((outline.site(f.file, f.start + match.start()) for f, match in found if match), "")
