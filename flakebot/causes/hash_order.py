"""`hash-order`: the outcome is a function of `PYTHONHASHSEED`."""

from flakebot.causes.inquiry import Inquiry
from flakebot.causes.seeds import Dependence, dependence
from flakebot.model.result import Arm, Cause, Finding


def investigate(inquiry: Inquiry) -> Finding | None:
    found: Dependence = inquiry.once(dependence)
    if found.part != "hash" or not found.other:
        return None
    inquiry.pins |= {"hash"}
    failing, passing = (f"`PYTHONHASHSEED={seeds.hash}`" for seeds in (inquiry.witness.seeds, found.other))
    return Finding(
        Cause.HASH_ORDER,
        f"The outcome follows the hashes of strings, and so the order of a set: {failing} fails.",
        "Sort the set where its order matters, use `dict.fromkeys` to keep first-seen order, "
        "or compare without regard to order.",
        (Arm(failing, found.replayed), Arm(passing, found.changed)),
    )
