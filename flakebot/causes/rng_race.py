"""`rng-race`: the test seeds a global generator, and another thread draws from it."""

from collections import Counter
from typing import Any

from flakebot.causes.amplify import threads_used
from flakebot.causes.inquiry import Inquiry, arms, culprit, readings
from flakebot.causes.unseeded_rng import describe
from flakebot.model.result import Arm, Cause, Finding

PAUSES = (0.02, 0.12, 0.6)
FORCED_RUNS = 24


def investigate(inquiry: Inquiry) -> Finding | None:
    if inquiry.certain or not inquiry.passed or not inquiry.offers("draws") or not inquiry.once(threads_used):
        return None
    condition = inquiry.separately()
    sample = inquiry.sample(condition.probed(draws={}), failures=3)
    intrusions = [found for reading in readings(sample.failing, "draws") for found in reading["intrusions"]]
    if not intrusions:
        return None

    holds = _force(inquiry, intrusions)
    for private in ("threads", "calls"):
        control, treated = ({"holds": holds, "private": mode} for mode in (None, private))
        if contrast := inquiry.contrast(condition.probed(draws=control), condition.probed(draws=treated)):
            break
    else:
        inquiry.forced = None
        inquiry.rule_out_remedy(Cause.RNG_RACE, condition.probed(draws=treated), "with no generator shared")
        return None

    sites = Counter(found["other"]["site"] for found in intrusions)
    first = next(found for found in intrusions if found["other"]["site"] == sites.most_common(1)[0][0])
    generator, own = describe(first["generator"])
    forced = "with the interleaving forced" if holds else inquiry.untreated
    return Finding(
        Cause.RNG_RACE,
        f"`{first['seeded']['site']}` seeds {generator}, and the thread `{first['other']['thread']}` "
        f"uses it at `{first['other']['site']}` before `{first['next']['site']}` has drawn.",
        f"Give that thread a private generator{'' if 'torch' in own else f', such as {own}'}, "
        "or hold one lock from seeding to the last draw. Do not loosen the check: the runs really differ.",
        (
            *([Arm(inquiry.untreated, sample.tally)] if holds else []),
            *arms(contrast, forced, "the same, with a generator for each thread"),
        ),
        tuple(f"`{site}` uses it from another thread too." for site in list(sites)[1:5]),
        tuple(map(culprit, sites)),
    )


def _force(inquiry: Inquiry, intrusions: list[dict[str, Any]]) -> list[Any]:
    """Pauses that hold the window open until the other thread has drawn. They need the fix to pass."""
    condition = inquiry.separately()
    for pause in PAUSES:
        for holds in _holds(intrusions, pause):
            forced = condition.probed(draws={"holds": holds})
            if any(len(inquiry.run(forced, 2).failing) < 2 for _ in range(3)):
                continue
            tally = inquiry.sample(forced, failures=FORCED_RUNS, most=FORCED_RUNS, seconds=3).tally
            if tally.rate > max(inquiry.tally.rate, 0.8):
                inquiry.forced = forced, tally
                return holds
    return []


def _holds(intrusions: list[dict[str, Any]], pause: float) -> list[list[Any]]:
    found = intrusions[0]
    after_seeding = [*found["seeded"]["call"], pause, True]
    before_drawing = [*found["next"]["call"], pause, False]
    # A thread that usually draws too early has to be held back as well.
    late_start = [*found["other"]["call"][:2], 1, pause / 2, False]
    return [[after_seeding], [before_drawing], [before_drawing, late_start]]
