"""Whether a change passes by weakening the check, and not by removing the noise."""

from collections.abc import Sequence
from dataclasses import replace

from flakebot.causes.errors import Reading
from flakebot.causes.inquiry import readings
from flakebot.model.trial import Condition, Trial
from flakebot.soak.bench import Bench
from flakebot.soak.side import Side
from flakebot.triage.strictness import Strictness, strictness

LARGEST_SOURCE = 2 << 20
TRIALS = 300
# Base must pass its bound this often for head's never doing so to mean anything.
TELLING = 6


def loosening(bench: Bench, witness: Trial, condition: Condition) -> list[str]:
    """Each way in which head's check is weaker than base's, in words."""
    failure, head = witness.failure, bench.lab.head
    assert failure
    file = failure.file or bench.test.split("::")[0]
    names = {failure.signature.function, bench.test.split("[")[0].rpartition("::")[2].split("/")[0]} - {""}
    before, after = (strictness(_source(side, file), file, names) for side in (bench.subject, head))
    structure, bounds = weaker(before, after)

    if "checks" in head.runner.probes:
        watched = replace(condition, load=0, one_core=False, probes={"checks": {}})
        seeds = bench.lab.seeds(TRIALS, watched.isolation)
        old, new = (_checks(trials) for trials in bench.run_on([bench.subject, head], watched, seeds, 2.0))
        widened = _widened(old, new)
        # A wider bound that the error no longer comes near is not what made the test pass.
        exceeded = sum(reading.exceeds for seen in old for reading in seen)
        if widened and exceeded >= TELLING and not any(needed for _, needed in widened):
            return structure
        bounds = bounds or [words for words, _ in widened]
    return structure + bounds


def weaker(before: Strictness, after: Strictness) -> tuple[list[str], list[str]]:
    """Changes to what is checked at all, and to the bounds of the checks."""
    structure = [f"The change adds {escape}." for escape in sorted(after.escapes - before.escapes)]
    if after.checks < before.checks:
        structure.append(f"The change removes a check: {before.checks} before, {after.checks} now.")
    bounds = []
    for name, now in after.bounds.items():
        was = before.bounds.get(name, ())
        if any(new > old for new, old in zip(now, was, strict=False)):
            old, new = next((old, new) for new, old in zip(now, was, strict=False) if new > old)
            bounds.append(f"The change widens {name} from {abs(old):g} to {abs(new):g}.")
    if after.exact < before.exact and sum(map(len, after.bounds.values())) > sum(
        map(len, before.bounds.values())
    ):
        bounds.append("The change replaces an exact check with an approximate one.")
    return structure, bounds


def _source(side: Side, file: str) -> str:
    tree = side.checkout.tree.resolve()
    path = (tree / side.checkout.root / file).resolve()
    if not path.is_relative_to(tree) or not path.is_file() or path.stat().st_size > LARGEST_SOURCE:
        return ""
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _checks(trials: Sequence[Trial]) -> list[list[Reading]]:
    """The readings of each check, in the order in which the test makes them."""
    by_site: dict[str, list[Reading]] = {}
    for checks in readings(trials, "checks"):
        for site, reading in checks.items():
            by_site.setdefault(site, []).append(Reading(**reading))
    return list(by_site.values())


def _widened(old: list[list[Reading]], new: list[list[Reading]]) -> list[tuple[str, bool]]:
    """Bounds as they are at run time, wherever they are written, and whether head needs each."""
    found = []
    for before, after in zip(old, new, strict=False) if len(old) == len(new) else ():
        was, now = (max(map(_allowed, side)) for side in (before, after))
        if min(map(_allowed, after)) > 1.05 * was:
            needed = any(reading.difference > was for reading in after)
            found.append((f"The change widens the allowed difference from {was:.3g} to {now:.3g}.", needed))
    return found


def _allowed(reading: Reading) -> float:
    """The bound as an absolute difference, so that `rtol` and `atol` can be compared."""
    return reading.bound * (reading.scale if reading.parameter in ("rtol", "rel", "rel_tol") else 1)
