"""`hash-order` in Rust and Go: the outcome is a function of the order in which a map is walked."""

import re

from flakebot.causes.inquiry import SIGNIFICANT, Inquiry, readings
from flakebot.causes.shared_state import outline_of
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Condition
from flakebot.runners.outline import Outline, blank
from flakebot.stats.compare import p_higher

REPLAYS = 10
MOST_SITES = 4
RUST_MAP = re.compile(r"^(?! *use ).*\bHash(?:Map|Set)\b", re.MULTILINE)


def investigate(inquiry: Inquiry) -> Finding | None:
    if not inquiry.offers("maps") or inquiry.certain or not inquiry.passed or inquiry.findings:
        return None
    seeded = inquiry.condition.idle().probed(maps={})
    sites = _maps(inquiry, seeded)
    if not sites:
        return None
    sample = inquiry.sample(seeded, failures=1, passes=1, most=500)
    if not sample.failing:
        return None
    failing = inquiry.run(seeded, [sample.failing[0].seeds] * REPLAYS).tally
    if failing.passes or not failing.runs:
        fixed = Arm("with every map in the order of a failing trial", failing)
        inquiry.rule_out_pinning(Cause.HASH_ORDER, fixed, Arm(inquiry.untreated, inquiry.tally))
        return None
    if sample.passing:
        other = Arm(
            "with maps in another fixed order", inquiry.run(seeded, [sample.passing[0].seeds] * REPLAYS).tally
        )
    else:
        # Go often walks a small map in the order of its filling, which may be the only one that passes.
        other = Arm("in their own changing order", inquiry.tally)
        failing += sample.tally
    if p_higher(failing, other.tally) >= SIGNIFICANT or (sample.passing and other.tally.failures):
        return None
    return Finding(
        Cause.HASH_ORDER,
        f"The outcome follows the order of a map, which changes on purpose. There is one at `{sites[0]}`.",
        "Sort the keys where their order matters, or compare without regard to order.",
        (Arm("with maps in one fixed order", failing), other),
        tuple(f"There is another at `{site}`." for site in sites[1:MOST_SITES]),
    )


def _maps(inquiry: Inquiry, seeded: Condition) -> list[str]:
    """Go's probe tells which maps are walked. In Rust, the files that the test reaches have to do."""
    if inquiry.bench.subject.runner.name == "go":
        first = inquiry.run(seeded, 1)
        return [str(site) for sites in readings(first.failing + first.passing, "maps") for site in sites]
    outline: Outline = inquiry.once(outline_of)
    functions = outline.reach(inquiry.bench.test).functions
    inside = [outline.site(f.file, f.start + m.end()) for f in functions for m in RUST_MAP.finditer(f.body)]
    files = dict.fromkeys(function.file for function in functions)
    near = ((file, RUST_MAP.search(blank(file, outline.files[file]))) for file in files)
    return inside or [outline.site(file, found.end()) for file, found in near if found]
