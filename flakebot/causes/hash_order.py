"""`hash-order`: the outcome is a function of `PYTHONHASHSEED`."""

from dataclasses import replace

from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled
from flakebot.causes.seeds import dependence
from flakebot.model.result import Arm, Cause, Finding


def investigate(evidence: Evidence) -> Answer:
    found = evidence.once(dependence)
    if found.part != "hash" or not found.other:
        return Unsettled()
    headline = "The outcome follows the hashes of strings, and so the order of a set"
    finding = Finding(
        Cause.HASH_ORDER,
        f"{headline}.",
        "Sort the set where its order matters, use `dict.fromkeys` to keep first-seen order, "
        "or compare without regard to order.",
        (Arm("with a failing trial's hash seed", found.replayed), Arm("with another", found.changed)),
    )
    setting = f"PYTHONHASHSEED={evidence.witness.seeds.hash}"
    with_seed = replace(
        finding,
        summary=f"{headline}: `{setting}` fails.",
        contrast=(Arm(f"with `{setting}`", found.replayed), Arm("with another hash seed", found.changed)),
    )
    leaves = replace(evidence, pins=evidence.pins | {"hash"})
    return Found(finding, leaves, lambda command: with_seed if setting in command else finding)
