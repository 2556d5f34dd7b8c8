"""Whether a change passes by weakening the check, and not by removing the noise."""

from collections.abc import Sequence

from flakebot.causes.errors import Reading
from flakebot.causes.samples import readings
from flakebot.method.strictness import Strictness, strictness
from flakebot.model.condition import Condition
from flakebot.model.interventions import WatchChecks
from flakebot.model.trial import Trial
from flakebot.runners.protocol import Checkout
from flakebot.trials.source import Revision
from flakebot.trials.trials import Trials

LARGEST_SOURCE = 2 << 20
TRIALS = 300
# Base must pass its bound this often for head's never doing so to mean anything.
TELLING = 6


def loosening(trials: Trials, witness: Trial, condition: Condition) -> list[str]:
    """Each way in which head's check is weaker than base's, in words."""
    failure, revisions = witness.failure, (Revision.BASE, Revision.HEAD)
    assert failure
    file = failure.file or trials.test.split("::")[0]
    names = {failure.signature.function, trials.test.split("[")[0].rpartition("::")[2].split("/")[0]} - {""}
    before, after = (
        strictness(_source(trials.source.checkouts[each], file), file, names) for each in revisions
    )
    structure, bounds = weaker(before, after)

    if trials.can(WatchChecks):
        watched = condition.idle().uninstrumented().plus(WatchChecks())
        seeds = trials.seeds(TRIALS, watched.isolation)
        old, new = (_checks(ran) for ran in trials.run_on(revisions, watched, seeds, 2.0))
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


def _source(checkout: Checkout, file: str) -> str:
    tree = checkout.tree.resolve()
    path = (tree / checkout.root / file).resolve()
    if not path.is_relative_to(tree) or not path.is_file() or path.stat().st_size > LARGEST_SOURCE:
        return ""
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _checks(ran: Sequence[Trial]) -> list[list[Reading]]:
    """The readings of each check, in the order in which the test makes them."""
    by_site: dict[str, list[Reading]] = {}
    for checks in readings(ran, WatchChecks):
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
