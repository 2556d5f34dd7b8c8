"""Comparing the commits as CI ran the test: after the tests that precede it, and with CI's seeds.

A test that flakes alone may fail far more often there, if the change makes an earlier test leave
something behind.
"""

from collections.abc import Sequence
from dataclasses import replace

from flakebot.model.question import Replay
from flakebot.model.result import Verdict
from flakebot.model.trial import Condition, Isolation, Order, Seeds, Trial
from flakebot.soak.bench import Bench
from flakebot.soak.counts import Counts
from flakebot.soak.side import Side
from flakebot.triage.comparison import FEWEST, LAST_SHARE, Comparison
from flakebot.triage.gate import Pairs
from flakebot.triage.outward import Reach
from flakebot.triage.verdict import Evidence, judge

# An order that is only a guess gets this share of the time that is left.
GUESS_SHARE = 0.6
# The first round has this many trials, or as many as take this long, but no fewer than the gate wants.
MOST_AT_FIRST, FIRST_SECONDS = 60, 2.0


def ci_condition(bench: Bench, replay: Replay, reach: Reach, compared: Condition) -> Condition | None:
    """None if trials under `compared` are as near to CI's as can be had."""
    widest = bench.subject.runner.scopes(bench.test, bench.lab.changed)[-1]
    if replay.before:
        return replace(bench.natural(), order=Order.LISTED, siblings=replay.before, scope=widest)
    pinned = replay.hash_seed is not None or replay.seed is not None
    # A slow test has no time to spare for a scope that may never end.
    scope = reach.suite.condition.scope if bench.slow and reach.suite else widest
    covered = compared.order is Order.SUITE and compared.scope == scope
    alone = not reach.accompanied and scope in reach.costs
    if (covered or alone or (bench.slow and not reach.suite)) and not pinned:
        return None
    return replace(bench.natural(), order=Order.SUITE, scope=scope)


def compare_in_order(
    bench: Bench, base: Side, condition: Condition, replay: Replay, earlier: Comparison
) -> Comparison:
    """Rounds go on until the gate has enough, two of them blame the change, or the time is up."""
    started, on_base = bench.spent, {*earlier.pairs.also_on_base, *(earlier.pairs.base or Counts()).failures}
    needed = replay.before or not earlier.pairs.enough
    ends = bench.budget * LAST_SHARE if needed else started + bench.left * GUESS_SHARE
    size = max(min(MOST_AT_FIRST, int(FIRST_SECONDS / max(bench.slowest or 0, 1e-3))), FEWEST)
    head, other, blamed = Counts(), Counts(), 0

    def look() -> Comparison:
        pairs = Pairs(head, other, frozenset(on_base), bench.spent - started, replayed=bench.slow)
        known = Evidence(head.tally(), None, head_passes=False, scheduled=head.shared != head.failures)
        wanted = next(iter(head.signatures(earlier.signature) or head.signatures()), earlier.signature)
        signature, decision = judge(pairs, wanted, known, last=False)
        return Comparison(replace(condition, isolation=bench.unbatched), signature, pairs, decision)

    while bench.spent + replay.seconds_before < ends and bench.left:
        bench.show("running it after the tests that precede it", head.tally(), other.tally())
        began, seeds = (
            bench.spent,
            as_in_ci(bench.lab.seeds(size, bench.unbatched), replay, first=not head.runs),
        )
        trials = run_in_order(bench, bench.subject, condition, seeds, ends - bench.spent)
        if condition.scope and not any(trial.ran for trial in trials) and replay.before and trials:
            condition = replace(condition, scope=())  # CI may not have collected the whole tree.
            continue
        earlier_head, head = head, head + Counts.of(trials)
        if not any(trial.ran for trial in trials) or look().pairs.enough:
            break
        wanted = [trial.seeds for trial in trials if trial.failure or not bench.slow]
        replays = run_in_order(bench, base, condition, wanted, bench.left * LAST_SHARE, seeds[0])
        head, other = earlier_head + Counts.of(trials, replays), other + Counts.of(replays)
        comparison = look()
        worse = comparison.decision.verdict in (Verdict.REGRESSION, Verdict.NEW_FLAKE)
        # What the earlier tests leave behind may itself be a matter of chance, so they run a second time.
        blamed += worse
        if blamed > 1 or (comparison.pairs.enough and not worse) or 2 * bench.spent - began > ends:
            break
        size = size if worse else 2 * size
    return look()


def as_in_ci(seeds: list[Seeds], replay: Replay, first: bool) -> list[Seeds]:
    """CI's hash seed for all, and its other seed for the first."""
    if replay.hash_seed is not None:
        seeds = [each._replace(hash=replay.hash_seed) for each in seeds]
    if replay.seed is not None and first:
        seeds = [seeds[0]._replace(test=replay.seed), *seeds[1:]]
    return seeds


def run_in_order(
    bench: Bench,
    side: Side,
    condition: Condition,
    seeds: Sequence[Seeds],
    seconds: float,
    start: Seeds | None = None,
) -> list[Trial]:
    """Where the runner can, the earlier tests run once for all the trials, from the seeds `start`."""
    if seeds and "resume" in side.runner.probes:
        solo = condition.solo or not bench.slow  # Each job would run the earlier tests again.
        condition = replace(condition, isolation=Isolation.FORK, solo=solo).probed(
            resume=(start or seeds[0]).test
        )
    return bench.run_on([side], condition, seeds, seconds)[0]
