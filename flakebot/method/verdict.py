"""From counts to a verdict. The counts are looked at only at planned sizes, so stopping early is safe."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from flakebot.method.gate import Pairs
from flakebot.model.failure import Signature
from flakebot.model.result import Verdict
from flakebot.model.trial import Tally
from flakebot.stats.compare import largest_rise, p_higher
from flakebot.stats.intervals import runs_to_see

EVERY_TIME = 60
"""Trials without a pass after which a test fails every time."""
# Equal rates may be called different at most once in 100. Each early look spends the first of these,
# and the look at the end of the budget the second.
EARLY, LAST = 0.0004, 0.004
# Counts that are less likely than this at equal rates are a sign that head is worse.
SIGN = 0.1
# A flake is settled early only once head cannot be failing this many times as often as base.
# The second value applies from this many trials a side.
RISE, LATER_RISE, FULL_COMPARISON = 2.0, 3.0, 200
# Where the scheduler decides, two processes with the same code differ by up to this much in their odds.
SCHEDULER_ODDS = 1.5
# A rise of less than this many times may come from a process's luck, and not from its code.
MODEST_RISE = 4
WORST_FIRST = (Verdict.REGRESSION, Verdict.NEW_FLAKE, Verdict.INCONCLUSIVE, Verdict.BROKEN, Verdict.FLAKE)


_NOT_COMPARED = "It failed on head, but the budget ended before the commits were compared."


def looks() -> Iterator[int]:
    return itertools.chain(
        (8, 16, 32, EVERY_TIME, 120), (200 << doublings for doublings in itertools.count())
    )


@dataclass(frozen=True, slots=True)
class Counted:
    """About one signature. The counts come from trials that played no part in choosing the condition."""

    head: Tally
    base: Tally | None
    """None when head is itself the base, or the test is new."""
    shared: int = 0
    """Head's failures whose seeds failed on base too."""
    head_passes: bool = True
    """Whether head has ever passed, as CI runs it."""
    base_passes: bool = True
    known_on_base: bool = False
    """Whether a replay or the default branch's history has the signature."""
    new_test: bool = False
    why_new: str = "The test is new"
    inert: bool = False
    """Whether the change is proven to touch nothing that the test runs or reads."""
    replayed: bool = False
    """Whether base ran only the seeds that failed on head."""
    scheduled: bool = False
    """Whether the failure follows the scheduler, and no seed replays it."""


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Verdict
    reason: str
    final: bool
    """False while more trials could still change the verdict, or narrow it."""


def judge(pairs: Pairs, wanted: Signature, known: Counted, last: bool) -> tuple[Signature, Decision]:
    """The worst verdict among head's failures: a known flaky test can still catch a real regression."""
    head, base, found = pairs.head, pairs.base, []
    for signature in dict.fromkeys([wanted, *head.signatures()]):
        counted = replace(
            known,
            head=head.tally(signature),
            base=base.tally(signature) if base else None,
            shared=head.shared[signature],
            head_passes=known.head_passes or bool(head.passing),
            base_passes=bool(base and base.passing),
            known_on_base=signature in pairs.also_on_base,
            replayed=pairs.replayed,
        )
        if signature == wanted or (counted.base and p_higher(counted.head, counted.base) < SIGN):
            found.append((signature, decide(counted, last)))
    return min(found, key=lambda one: WORST_FIRST.index(one[1].verdict))


def decide(counted: Counted, last: bool = False) -> Decision:
    """The verdict if the trials ended now. `last` says that they do."""
    head, base, always = counted.head, counted.base, not counted.head_passes
    enough = head.runs >= EVERY_TIME
    every = f"failed all {head.runs:,} trials"
    if always and head.runs < 2:
        return Decision(Verdict.INCONCLUSIVE, "It failed, but there was no time to repeat it.", False)
    if base is None:
        if counted.new_test:
            reason = f"{counted.why_new}, and on head it {every if always else 'fails intermittently'}."
            return Decision(Verdict.REGRESSION if always else Verdict.NEW_FLAKE, reason, enough or not always)
        reason = f"It {every}." if always else "It both passes and fails on the same commit."
        return Decision(Verdict.BROKEN if always else Verdict.FLAKE, reason, enough)

    p = p_higher(head, _unluckier(base) if counted.scheduled and not always else base)
    if counted.inert and not always and (p >= EARLY or head.rate < MODEST_RISE * base.rate):
        # Counts that are far apart would say that the proof has missed something.
        reason = "The change touches nothing that the test runs or reads, and the test both passes and fails."
        return Decision(Verdict.FLAKE, reason, head.runs >= EVERY_TIME and p > SIGN)
    if p < (LAST if last else EARLY):
        if always:
            return Decision(Verdict.REGRESSION, f"It {every} on head, and {base} on base.", enough)
        return Decision(
            Verdict.NEW_FLAKE, f"It fails more often on head ({head}) than on base ({base}).", True
        )

    on_base = base.failures > 0 or counted.known_on_base
    # With no failure on base in these trials, it takes less to be a sign.
    no_sign = base.runs > 1 and p > (SIGN if base.failures else 2 * SIGN)
    if counted.replayed and not always:
        if not 0 < base.runs == counted.shared:
            return Decision(Verdict.INCONCLUSIVE, _NOT_COMPARED, False)
        reason = "Base ran seeds that had failed on head, and failed on each in the same way."
        return Decision(Verdict.FLAKE, reason, False)
    if always and not counted.base_passes and base.failures and no_sign:
        return Decision(
            Verdict.BROKEN, f"It {every} on head, and fails the same way on base ({base}).", enough
        )
    if not always and on_base and no_sign:
        rise = largest_rise(head, base, counted.shared)
        return Decision(
            Verdict.FLAKE,
            f"{'Base' if base.failures else 'In a replay or in its history, base'} fails the same way, "
            f"and there is no sign that head is worse. {_unseen(rise)}",
            rise < (RISE if head.runs < FULL_COMPARISON else LATER_RISE),
        )
    return Decision(Verdict.INCONCLUSIVE, _what_would_settle(counted, on_base), False)


def _unluckier(base: Tally) -> Tally:
    return Tally(int(base.failures * SCHEDULER_ODDS / (1 + (SCHEDULER_ODDS - 1) * base.rate)), base.runs)


def _unseen(rise: float) -> str:
    if math.isinf(rise):
        return "It is too rare for these trials to rule out a rise of any size."
    return f"The trials cannot rule out a rise of up to {max(rise, 1):.1f} times."


def _what_would_settle(counted: Counted, on_base: bool) -> str:
    head, base = counted.head, counted.base or Tally()
    seen = f"It failed {head} on head and {base} on base"
    if not head.runs or not base.runs:
        return _NOT_COMPARED
    if head.rate > base.rate:
        scales = (s for s in range(2, 1000) if p_higher(_times(head, s), _times(base, s)) < LAST)
        if scale := next(scales, None):
            return f"{seen}, which may be chance. About {head.runs * scale:,} trials a side would settle it."
    if not on_base:
        needed = runs_to_see(1 / (head.runs + 1), 0.95) * 2
        return f"{seen}. The failure is too rare to compare; it needs {needed:,} trials a side or more."
    return f"{seen}, which does not show whether head still passes at times. More trials would."


def _times(tally: Tally, scale: int) -> Tally:
    return Tally(tally.failures * scale, tally.runs * scale)
