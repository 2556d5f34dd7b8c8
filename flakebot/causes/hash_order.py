"""`hash-order`: the outcome is a function of `PYTHONHASHSEED`."""

from dataclasses import replace

from flakebot.causes.inquiry import Inquiry
from flakebot.causes.seeds import Dependence, dependence
from flakebot.model.result import Arm, Cause, Finding


def investigate(inquiry: Inquiry) -> Finding | None:
    found: Dependence = inquiry.once(dependence)
    if found.part != "hash" or not found.other:
        return None
    inquiry.pins |= {"hash"}
    headline = "The outcome follows the hashes of strings, and so the order of a set"
    finding = Finding(
        Cause.HASH_ORDER,
        f"{headline}.",
        "Sort the set where its order matters, use `dict.fromkeys` to keep first-seen order, "
        "or compare without regard to order.",
        (Arm("with a failing trial's hash seed", found.replayed), Arm("with another", found.changed)),
    )
    setting = f"PYTHONHASHSEED={inquiry.witness.seeds.hash}"
    named = replace(
        finding,
        summary=f"{headline}: `{setting}` fails.",
        contrast=(Arm(f"with `{setting}`", found.replayed), Arm("with another hash seed", found.changed)),
    )
    inquiry.with_seeds[Cause.HASH_ORDER] = lambda command: named if setting in command else finding
    return finding
