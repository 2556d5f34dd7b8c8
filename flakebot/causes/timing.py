"""`timing`: the check is on a clock, a sleep or a timeout, and a busy machine misses it."""

from dataclasses import replace

from flakebot.causes.amplify import HEAVY_LOAD, loaded, threads_used
from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled
from flakebot.causes.samples import SIGNIFICANT_AT_LAST, Contrast, readings, removes
from flakebot.causes.task_order import task_sites
from flakebot.causes.windows import find_window
from flakebot.model.condition import Condition
from flakebot.model.interventions import SlowClock
from flakebot.model.result import Arm, Cause, Finding

LONGER = 20
MOST_SITES = 4
LOADS = (0, 2, HEAVY_LOAD)


def investigate_without_threads(evidence: Evidence) -> Answer:
    """With no thread or task to race with, time is the first suspect, and it spares the dearer probes."""
    suspect = not evidence.once(threads_used) and evidence.once(_clocks) and not evidence.once(task_sites)
    return investigate(evidence) if suspect and evidence.once(_with_more_time).removed else Unsettled()


def _clocks(evidence: Evidence) -> list[str]:
    sample = evidence.run(evidence.separately().idle().plus(SlowClock()), 2)
    seen = readings(sample.failing + sample.passing, SlowClock)
    return list(dict.fromkeys(site for sites in seen for site in sites))


def _with_more_time(evidence: Evidence) -> Contrast:
    return evidence.contrast(evidence.condition, evidence.condition.plus(SlowClock(LONGER)))


def _waits_in_vain(evidence: Evidence) -> bool:
    """Whether a pause makes it run out a limit many times as long, as a lost wake-up does."""
    opened = evidence.once(find_window)
    failing = opened.contrast.control.failing if opened and opened.contrast.removed else []
    return any(opened and trial.seconds > 2 * opened.window.delay for trial in failing[:1])


def investigate(evidence: Evidence) -> Answer:
    failure = evidence.witness.failure
    assert failure
    # The probe cannot see a socket's or a lock's time limit, nor `datetime.now`.
    worded = evidence.speaks_of_time
    clocks = evidence.once(_clocks) or [f"{failure.file}:{failure.line}"] * worded
    if not clocks:
        return Unsettled()

    contrast = evidence.once(_with_more_time) if evidence.once(_clocks) else None
    longer = f"with {LONGER} times as long"
    cured = contrast.arms("with the time it allows", longer) if contrast and contrast.removed else ()
    # Load also makes races between threads commoner, so with threads it proves little.
    load_tells = not evidence.once(threads_used) or (worded and (bool(cured) or not _waits_in_vain(evidence)))
    by_load, leaves = _by_load(evidence) if cured or load_tells else ([], evidence)
    follows_load = bool(by_load) and removes(by_load[-1].tally, by_load[0].tally, SIGNIFICANT_AT_LAST)
    if not cured and not (follows_load and load_tells):
        if not contrast or worded:  # Its limit may be one that the instrument cannot lengthen.
            return Unsettled(leaves)
        return replace(evidence.outlasted(Cause.TIMING, contrast, longer), leaves=leaves)
    # Of several places, no experiment tells which one is too impatient.
    listed = clocks[:MOST_SITES] if len(clocks) > 1 else []
    finding = Finding(
        Cause.TIMING,
        f"The test allows a fixed time{'' if listed else f' at `{clocks[0]}`'}, and "
        + ("a busy machine takes longer." if follows_load else "the work sometimes takes longer."),
        "The change made the test fail more often: look at it before you allow more time."
        if evidence.worse
        else "Wait for the event itself, with a limit that only a hang would reach, or use a fake clock.",
        (*by_load, *cured),
        tuple(f"It reads a clock or waits at `{site}`." for site in listed),
    )
    return Found(finding, leaves)


def _by_load(evidence: Evidence) -> tuple[list[Arm], Evidence]:
    """With the evidence moved to the load under which the test fails most."""
    plain = evidence.condition.uninstrumented()
    measured: list[tuple[Condition, Arm]] = []
    for burners in sorted({*LOADS, evidence.condition.load}):
        condition = loaded(plain, burners)
        tally = evidence.sample(condition, failures=10, most=600, seconds=0.8).tally
        if condition == evidence.condition:
            tally += evidence.tally
        label = f"beside {burners} CPU burner{'s' * (burners > 1)}" if burners else "with no CPU burner"
        measured.append((condition, Arm(label, tally)))
    best, arm = max(measured, key=lambda entry: entry[1].tally.rate)
    if arm.tally.failures > 2 and (arm.tally.rate > evidence.tally.rate or evidence.condition.instruments):
        evidence = replace(evidence, condition=best, tally=arm.tally)
    return [arm for _, arm in measured if arm.tally.runs], evidence
