"""Running head and base on the same fresh seeds until the verdict is settled."""

import statistics
import time
from dataclasses import dataclass, replace

from flakebot.model.failure import Signature
from flakebot.model.result import Verdict
from flakebot.model.trial import Condition, Isolation, Tally, Trial
from flakebot.soak.series import NO_CONTROLS, Controls, Series
from flakebot.soak.side import Side
from flakebot.stats.compare import p_higher
from flakebot.triage.hunt import Lead
from flakebot.triage.verdict import EARLY, FULL_COMPARISON, SIGN, Decision, Evidence, decide, looks

# Shares of the budget: for a verdict that only needs narrowing, and for one that is still open.
NARROWING_SHARE, LAST_SHARE = 0.25, 0.85
# "Every time" must hold across hash seeds and imports, which only fresh processes vary.
CONTROLS_FOR_ALWAYS = 12
MODEST_RISE, SLOWER = 4, 1.25
# A second, rarer fault can hide behind a common flake. So none is excused while the next look is this cheap.
CHEAP_SECONDS, MOST_CHEAP_TRIALS = 0.5, 1600
WORST_FIRST = (Verdict.REGRESSION, Verdict.NEW_FLAKE, Verdict.INCONCLUSIVE, Verdict.BROKEN, Verdict.FLAKE)


@dataclass(frozen=True, slots=True)
class Comparison:
    series: Series
    signature: Signature
    decision: Decision


def compare(
    lead: Lead, condition: Condition, witness: Trial, base: Side | None, known: Evidence
) -> Comparison:
    """`known` holds what is known beside the counts."""
    bench, started = lead.series.bench, time.monotonic()
    scheduled = bool(condition.load or condition.probes) or not lead.series.repeats(lead.signature)
    known = replace(known, scheduled=scheduled)
    if base and scheduled and bench.startup < bench.left / 20:
        bench.lab.renew()  # Head's processes have been through the search, and base's have not.
    comparison = _until_settled(lead, condition, witness, base, known)
    series = comparison.series
    # Forks of one process are not quite independent, so a modest rise must hold in new processes too.
    forked = series.condition.isolation is not Isolation.PROCESS
    if base and forked and comparison.decision.verdict is Verdict.NEW_FLAKE:
        head, other = (series.tally(comparison.signature, side) for side in (0, 1))
        if head.rate < MODEST_RISE * other.rate and bench.left > 3 * (time.monotonic() - started):
            bench.lab.renew()
            return _until_settled(lead, condition, witness, base, known)
    if (
        base
        and series.condition.load
        and not series.counts().passing
        and not comparison.decision.verdict.blocks
    ):
        return replace(comparison, decision=_slowdown(series) or comparison.decision)
    return comparison


def _slowdown(series: Series) -> Decision | None:
    """Under a load that always fails both commits, only their times when idle can tell them apart."""
    idle = series.condition.idle()
    head, base = (
        [t.seconds for t in side]
        for side in series.bench.run_on(series.sides, idle, 24, series.bench.left / 4)
    )
    if not head or not base:
        return None
    middle = statistics.median(head + base)
    slow, quick = (Tally(sum(seconds > middle for seconds in side), len(side)) for side in (head, base))
    ratio = statistics.median(head) / max(statistics.median(base), 1e-9)
    if ratio < SLOWER or p_higher(slow, quick) > EARLY:
        return None
    reason = f"It misses a time limit under load, and the change makes it take {ratio:.1f} times as long."
    return Decision(Verdict.NEW_FLAKE, reason, True)


def _until_settled(
    lead: Lead, condition: Condition, witness: Trial, base: Side | None, known: Evidence
) -> Comparison:
    bench = lead.series.bench
    always = not known.head_passes
    sides = [bench.subject, base] if base else [bench.subject]
    controls = Controls(CONTROLS_FOR_ALWAYS, bench.budget * NARROWING_SHARE) if always else NO_CONTROLS
    series = lead.series.successor(sides, condition, controls)
    replayed = known.known_on_base
    ends = bench.started + bench.budget * LAST_SHARE
    narrowed = time.monotonic() + min(bench.budget * NARROWING_SHARE, bench.left / 3)
    for size in looks():
        for until in (narrowed, (narrowed + ends) / 2, ends):
            step = "comparing head with base" if base else "counting"
            series.extend(size, until - time.monotonic(), limit=bench.left, step=step)
            if series.tally().runs >= size:
                break
            # Stopping between looks, for a verdict that blames nobody, adds no false blame.
            early = _judge(series, lead.signature, known, last=False)
            head, other = (series.tally(lead.signature, side) for side in (0, -1))
            thin = (head.runs < FULL_COMPARISON and head.failures > other.failures) or _only_on_head(series)
            if early.decision.verdict is Verdict.FLAKE and not (thin and until == narrowed):
                return early
        complete = series.tally().runs >= size
        if base and not always and not replayed and not series.tally(lead.signature, side=1).failures:
            replayed, known = True, replace(known, known_on_base=_fails_on(base, series, witness))
        comparison = _judge(series, lead.signature, known, last=not complete)
        cheap = size < MOST_CHEAP_TRIALS and series.pace * size < CHEAP_SECONDS
        doubt = base and comparison.decision.verdict is Verdict.FLAKE and (cheap or _only_on_head(series))
        if not complete or (comparison.decision.final and not doubt):
            break
    return comparison


def _only_on_head(series: Series) -> bool:
    """Whether head has failed in two ways, and base not in both."""
    head, base = (set(series.counts(side).signatures()) for side in (0, -1))
    return len(head) > 1 and not head <= base


def _fails_on(base: Side, series: Series, witness: Trial) -> bool:
    """One replay can show on base a failure that thousands of fresh seeds would miss."""
    assert witness.failure
    (trials,) = series.bench.run_on([base], series.condition.unbatched(), [witness.seeds])
    return any(trial.failure and trial.failure.signature == witness.failure.signature for trial in trials)


def _judge(series: Series, wanted: Signature, known: Evidence, last: bool) -> Comparison:
    """The worst verdict among head's failures: a known flaky test can still catch a real regression."""
    head = series.counts()
    base = series.counts(1) if len(series.sides) > 1 else None
    found = []
    for signature in dict.fromkeys([wanted, *head.signatures()]):
        evidence = replace(
            known,
            head=head.tally(signature),
            base=base.tally(signature) if base else None,
            shared=head.shared[signature],
            head_passes=known.head_passes or bool(head.passing),
            base_passes=bool(base and base.passing),
            known_on_base=known.known_on_base and signature == wanted,
        )
        if signature == wanted or (evidence.base and p_higher(evidence.head, evidence.base) < SIGN):
            found.append(Comparison(series, signature, decide(evidence, last)))
    return min(found, key=lambda one: WORST_FIRST.index(one.decision.verdict))
