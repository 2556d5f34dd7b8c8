"""`hash-order` in Rust and Go: the outcome is a function of the order in which a map is walked."""

import re

from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled, despite_pinning
from flakebot.causes.samples import SIGNIFICANT, readings
from flakebot.causes.shared_state import outline_of
from flakebot.model.condition import Condition
from flakebot.model.interventions import SeededMaps
from flakebot.model.result import Arm, Cause, Finding
from flakebot.runners.compiled.outline import blank
from flakebot.stats.compare import p_higher

REPLAYS = 10
MOST_SITES = 4
RUST_MAP = re.compile(r"^(?! *use ).*\bHash(?:Map|Set)\b", re.MULTILINE)


def investigate(evidence: Evidence) -> Answer:
    seeded = evidence.condition.idle().plus(SeededMaps())
    sites = _maps(evidence, seeded)
    if not sites:
        return Unsettled()
    sample = evidence.sample(seeded, failures=1, passes=1, most=500)
    if not sample.failing:
        return Unsettled()
    failing = evidence.run(seeded, [sample.failing[0].seeds] * REPLAYS).tally
    if failing.passes or not failing.runs:
        fixed = Arm("with every map in the order of a failing trial", failing)
        return despite_pinning(Cause.HASH_ORDER, fixed, Arm(evidence.untreated, evidence.tally))
    if sample.passing:
        other = Arm(
            "with maps in another fixed order",
            evidence.run(seeded, [sample.passing[0].seeds] * REPLAYS).tally,
        )
    else:
        # Go often walks a small map in the order of its filling, which may be the only one that passes.
        other = Arm("in their own changing order", evidence.tally)
        failing += sample.tally
    if p_higher(failing, other.tally) >= SIGNIFICANT or (sample.passing and other.tally.failures):
        return Unsettled()
    finding = Finding(
        Cause.HASH_ORDER,
        f"The outcome follows the order of a map, which changes on purpose. There is one at `{sites[0]}`.",
        "Sort the keys where their order matters, or compare without regard to order.",
        (Arm("with maps in one fixed order", failing), other),
        tuple(f"There is another at `{site}`." for site in sites[1:MOST_SITES]),
    )
    return Found(finding)


def _maps(evidence: Evidence, seeded: Condition) -> list[str]:
    """Go's probe tells which maps are walked. In Rust, the files that the test reaches have to do."""
    if evidence.trials.runner.name == "go":
        first = evidence.run(seeded, 1)
        return [str(site) for sites in readings(first.failing + first.passing, SeededMaps) for site in sites]
    outline = evidence.once(outline_of)
    functions = outline.reach(evidence.trials.test).functions
    inside = [outline.site(f.file, f.start + m.end()) for f in functions for m in RUST_MAP.finditer(f.body)]
    files = dict.fromkeys(function.file for function in functions)
    near = ((file, RUST_MAP.search(blank(file, outline.files[file]))) for file in files)
    return inside or [outline.site(file, found.end()) for file, found in near if found]
