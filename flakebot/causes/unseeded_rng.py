"""`unseeded-rng`: the outcome is a function of a seed that the test does not set."""

from flakebot.causes.inquiry import Inquiry
from flakebot.causes.seeds import Dependence, dependence, unseeded_draws
from flakebot.model.result import Arm, Cause, Finding
from flakebot.probe.seeding import ENTROPY, INSTANCES, NUMPY, RANDOM, RANDOMLY, TORCH

GENERATORS = {
    RANDOM: ("`random`'s global generator", "`random.Random(seed)`"),
    NUMPY: ("NumPy's global generator", "`numpy.random.default_rng(seed)`"),
    TORCH: ("PyTorch's global generator", "`torch.manual_seed(seed)`"),
    ENTROPY: (
        "the system's entropy (as `default_rng()`, `uuid4` and `os.urandom` do)",
        "a seed or a fixed value",
    ),
    INSTANCES: ("a `random.Random()` with no seed", "`random.Random(seed)`"),
}
MOST_SITES = 6


def investigate(inquiry: Inquiry) -> Finding | None:
    found: Dependence = inquiry.once(dependence)
    if found.part not in ("test", "startup") or not found.other:
        if found.replayed.passes:
            inquiry.rule_out(
                Cause.UNSEEDED_RNG, f"with the seeds of a failing trial it failed {found.replayed}"
            )
        return None
    draws = [draw for draw in inquiry.once(unseeded_draws) if draw["generator"] in GENERATORS]
    inquiry.pins |= {draw["generator"] + (" at import" if draw["at_import"] else "") for draw in draws}
    inquiry.pins |= {RANDOMLY}

    failing, passing = getattr(inquiry.witness.seeds, found.part), getattr(found.other, found.part)
    places = [
        f"`{draw['site']}` draws from {GENERATORS[draw['generator']][0]}"
        + (" while the tests are imported." if draw["at_import"] else ".")
        for draw in draws[:MOST_SITES]
    ]
    remedy = f", such as {GENERATORS[draws[0]['generator']][1]}" if draws else ""
    return Finding(
        Cause.UNSEEDED_RNG,
        f"The outcome follows a seed that the test does not set: {failing} fails. " + " ".join(places[:1]),
        "The change made the result depend more on chance: look at the change before you seed the test."
        if inquiry.worse
        else f"Check that the failing seed shows no real bug, then give the test a seeded source{remedy}.",
        (Arm(f"seed {failing}", found.replayed), Arm(f"seed {passing}", found.changed)),
        tuple(places[1:]),
    )
