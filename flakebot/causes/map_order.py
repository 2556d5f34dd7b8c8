"""`hash-order` in Go: the outcome is a function of the order in which a map is walked."""

from dataclasses import replace

from flakebot.causes.inquiry import SIGNIFICANT, Inquiry, readings
from flakebot.model.result import Arm, Cause, Finding
from flakebot.stats.compare import p_higher

REPLAYS = 10
MOST_SITES = 4


def investigate(inquiry: Inquiry) -> Finding | None:
    if not inquiry.offers("maps") or inquiry.certain or not inquiry.passed or inquiry.findings:
        return None
    seeded = replace(inquiry.condition, load=0, one_core=False).probed(maps={})
    first = inquiry.run(seeded, 1)
    if not any(readings(first.failing + first.passing, "maps")):
        return None
    sample = inquiry.sample(seeded, failures=1, passes=1, most=500)
    if not sample.failing:
        return None
    failing = inquiry.run(seeded, [sample.failing[0].seeds] * REPLAYS).tally
    if failing.passes:
        inquiry.rule_out(
            Cause.HASH_ORDER, f"with every map in the order of a failing trial it failed {failing}"
        )
        return None
    if sample.passing:
        other = Arm(
            "with maps in another fixed order", inquiry.run(seeded, [sample.passing[0].seeds] * REPLAYS).tally
        )
    else:
        # Go often walks a small map in the order in which it was filled, and that may be the only one that passes.
        other = Arm("in Go's own changing order", inquiry.tally)
        failing += sample.tally
    if p_higher(failing, other.tally) >= SIGNIFICANT or (sample.passing and other.tally.failures):
        return None
    sites = [site for site in readings(sample.failing[:1], "maps")[0] if isinstance(site, str)][:MOST_SITES]
    return Finding(
        Cause.HASH_ORDER,
        f"The outcome follows the order of a map, which Go changes on purpose. The test walks one at `{sites[0]}`.",
        "Sort the keys where their order matters, or compare without regard to order.",
        (Arm("with maps in one fixed order", failing), other),
        tuple(f"It also walks a map at `{site}`." for site in sites[1:]),
    )
