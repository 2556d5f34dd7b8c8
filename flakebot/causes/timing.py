"""`timing`: the check is on a clock, a sleep or a timeout, and a busy machine misses it."""

import re
from dataclasses import replace

from flakebot.causes.amplify import HEAVY_LOAD, loaded, threads_used
from flakebot.causes.inquiry import SIGNIFICANT_AT_LAST, Inquiry, Sample, arms, readings, removes
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Condition

TIME_WORDS = re.compile(
    r"time(out|d out|delta)|elapsed|deadline|duration|total_seconds|\.now\(", re.IGNORECASE
)
PATIENCE = 20
MOST_SITES = 4
LOADS = (0, 2, HEAVY_LOAD)


def investigate_without_threads(inquiry: Inquiry) -> Finding | None:
    """With no thread to race with, time is the first suspect, and it spares the dearer probes."""
    if inquiry.certain or not inquiry.passed or not inquiry.offers("patience") or inquiry.once(threads_used):
        return None
    return investigate(inquiry) if inquiry.once(_clocks) and inquiry.once(_with_patience) else None


def _clocks(inquiry: Inquiry) -> list[str]:
    sample = inquiry.run(inquiry.separately().idle().probed(patience=1), 2)
    seen = readings(sample.failing + sample.passing, "patience")
    return list(dict.fromkeys(site for sites in seen for site in sites))


def _with_patience(inquiry: Inquiry) -> tuple[Sample, Sample] | None:
    return inquiry.contrast(inquiry.condition, inquiry.condition.probed(patience=PATIENCE))


def investigate(inquiry: Inquiry) -> Finding | None:
    explained = inquiry.found(Cause.RNG_RACE, Cause.TIE, Cause.REDUCTION_ORDER, Cause.TIMING)
    failure = inquiry.witness.failure
    if inquiry.certain or not inquiry.passed or explained or not inquiry.offers("patience") or not failure:
        return None
    # The probe cannot see a socket's or a lock's time limit, nor `datetime.now`.
    speaks_of_time = bool(TIME_WORDS.search(f"{failure.signature.statement} {failure.message}"))
    clocks = inquiry.once(_clocks) or [f"{failure.file}:{failure.line}"] * speaks_of_time
    if not clocks:
        return None

    patient = inquiry.condition.probed(patience=PATIENCE)
    contrast = inquiry.once(_with_patience) if inquiry.once(_clocks) else None
    # Load also makes races between threads commoner, so with threads it proves little.
    load_tells = speaks_of_time or not inquiry.once(threads_used)
    by_load = _by_load(inquiry) if contrast or load_tells else []
    follows_load = bool(by_load) and removes(by_load[-1].tally, by_load[0].tally, SIGNIFICANT_AT_LAST)
    if not contrast and not (follows_load and load_tells):
        if not speaks_of_time:  # The limit that it speaks of may be one that the probe cannot lengthen.
            inquiry.rule_out_remedy(Cause.TIMING, patient, f"with {PATIENCE} times as long")
        return None
    # Of several places, no experiment tells which one is too impatient.
    listed = clocks[:MOST_SITES] if len(clocks) > 1 else []
    return Finding(
        Cause.TIMING,
        f"The test allows a fixed time{'' if listed else f' at `{clocks[0]}`'}, and "
        + ("a busy machine takes longer." if follows_load else "the work sometimes takes longer."),
        "The change made the test fail more often: look at it before you allow more time."
        if inquiry.worse
        else "Wait for the event itself, with a limit that only a hang would reach, or use a fake clock.",
        (
            *by_load,
            *(
                arms(contrast, "with the time it allows", f"with {PATIENCE} times as long")
                if contrast
                else ()
            ),
        ),
        tuple(f"It reads a clock or waits at `{site}`." for site in listed),
    )


def _by_load(inquiry: Inquiry) -> list[Arm]:
    """Also moves the inquiry to the load under which the test fails most."""
    plain = replace(inquiry.condition, probes={})
    measured: list[tuple[Condition, Arm]] = []
    for burners in sorted({*LOADS, inquiry.condition.load}):
        condition = loaded(plain, burners)
        tally = inquiry.sample(condition, failures=10, most=600, seconds=0.8).tally
        if condition == inquiry.condition:
            tally += inquiry.tally
        label = f"beside {burners} CPU burner{'s' * (burners > 1)}" if burners else "with no CPU burner"
        measured.append((condition, Arm(label, tally)))
    best, arm = max(measured, key=lambda entry: entry[1].tally.rate)
    if arm.tally.failures > 2 and (arm.tally.rate > inquiry.tally.rate or inquiry.condition.probes):
        inquiry.condition, inquiry.tally = best, arm.tally
    return [arm for _, arm in measured if arm.tally.runs]
