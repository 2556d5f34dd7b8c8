"""`timing`: the check is on a clock, a sleep or a timeout, and a busy machine misses it."""

from dataclasses import replace

from flakebot.causes.amplify import HEAVY_LOAD, loaded, threads_used
from flakebot.causes.inquiry import SIGNIFICANT_AT_LAST, Inquiry, arms, readings, removes
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Condition

PATIENCE = 20
LOADS = (0, 2, HEAVY_LOAD)


def investigate(inquiry: Inquiry) -> Finding | None:
    if (
        inquiry.certain
        or not inquiry.passed
        or inquiry.found(Cause.RNG_RACE, Cause.TIE, Cause.REDUCTION_ORDER)
    ):
        return None
    if not inquiry.offers("patience"):
        return None
    condition = inquiry.separately() if inquiry.condition.load == 0 else inquiry.condition
    sample = inquiry.run(replace(condition, load=0, one_core=False).probed(patience=1), 2)
    clocks = list(
        dict.fromkeys(s for sites in readings(sample.failing + sample.passing, "patience") for s in sites)
    )
    if not clocks:
        inquiry.rule_out(Cause.TIMING, "the test reads no clock, and waits for nothing with a time limit")
        return None

    contrast = inquiry.contrast(condition, condition.probed(patience=PATIENCE))
    by_load = _by_load(inquiry)
    follows_load = bool(by_load) and removes(by_load[-1].tally, by_load[0].tally, SIGNIFICANT_AT_LAST)
    # Load also makes races between threads commoner, so with threads it proves nothing alone.
    if not contrast and not (follows_load and not inquiry.once(threads_used)):
        inquiry.rule_out(Cause.TIMING, f"it still fails when given {PATIENCE} times as long")
        return None
    return Finding(
        Cause.TIMING,
        f"The test allows a fixed time at `{clocks[0]}`, and "
        + ("a busy machine takes longer." if follows_load else "the work sometimes takes longer."),
        "The change made this work slower: look at that before you allow more time."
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
        tuple(f"It also depends on time at `{site}`." for site in clocks[1:4]),
    )


def _by_load(inquiry: Inquiry) -> list[Arm]:
    """Also moves the inquiry to the load under which the test fails most."""
    plain = replace(inquiry.condition, probes={})
    measured: list[tuple[Condition, Arm]] = []
    for burners in sorted({*LOADS, inquiry.condition.load}):
        condition = loaded(plain, burners)
        tally = inquiry.sample(condition, failures=10, most=600, seconds=1.5 if burners else 0.7).tally
        if condition == inquiry.condition:
            tally += inquiry.tally
        measured.append(
            (condition, Arm(f"beside {burners} CPU burners" if burners else "on an idle core", tally))
        )
    best, arm = max(measured, key=lambda entry: entry[1].tally.rate)
    if arm.tally.failures > 2 and (arm.tally.rate > inquiry.tally.rate or inquiry.condition.probes):
        inquiry.condition, inquiry.tally = best, arm.tally
    return [arm for _, arm in measured if arm.tally.runs]
