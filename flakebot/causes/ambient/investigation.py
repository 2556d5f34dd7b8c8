"""Finding a variation that fails and one that passes, and counting both.

A test that compares its own time with that of a file, a database or another process fails under any move of
the clock. So `clock` is named only if the test passes at a moment further away, and no coming expiry is
reported for such a test.
"""

from collections.abc import Iterator
from dataclasses import replace

from flakebot.causes.ambient.bench import Bench, Pair
from flakebot.causes.ambient.findings import describe
from flakebot.causes.ambient.variations import ORDERS, Variations
from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled
from flakebot.causes.samples import SIGNIFICANT_AT_LAST, Sample, removes
from flakebot.model.ambient import Clock, FileOrder, Moment, Variation, Zone, variation_of
from flakebot.model.failure import BUILD
from flakebot.model.moments import DAY, HOUR
from flakebot.model.result import Cause
from flakebot.model.trial import Isolation, Tally

SHARE = 0.6
"""Of the time that is left."""
# Seven failures against seven passes are proof. Four against four will do where trials are dear.
RUNS, DEAR_RUNS = 7, 4
QUICK_SECONDS = 0.05


def investigate_variation(evidence: Evidence) -> Answer:
    """For a failure that a variation provoked. It may need two things, as a zone and a certain night."""
    if not (variation := variation_of(evidence.condition)):
        return Unsettled()
    bench = _bench(evidence)
    bench.know(variation, evidence.witness)
    answers = list(_answers(bench, evidence, bench.pairs(variation)))
    if not answers:
        return Unsettled()
    *others, last = answers
    assert last.leaves
    earlier = (*evidence.answers, *(Found(each.finding) for each in others))
    return replace(last, leaves=replace(last.leaves, answers=earlier))


def investigate(evidence: Evidence) -> Answer:
    """For a failure that came with things as they are."""
    bench = _bench(evidence)
    pairs = _by_chance(bench, evidence) if evidence.passed else _cured(bench, evidence)
    return next(_answers(bench, evidence, pairs), Unsettled())


def _bench(evidence: Evidence) -> Bench:
    trials, budget = evidence.trials, evidence.budget.part(evidence.left * SHARE)
    return Bench(trials, evidence.condition, evidence.witness.seeds, budget, trials.subject)


def _answers(bench: Bench, evidence: Evidence, pairs: Iterator[Pair]) -> Iterator[Found]:
    for pair in pairs:
        if contrast := _contrast(bench, evidence, pair):
            yield Found(
                describe(bench, pair, contrast, evidence), _pinned(bench, evidence, pair, contrast[0])
            )


def _by_chance(bench: Bench, evidence: Evidence) -> Iterator[Pair]:
    """It both passes and fails as it is, as it will if a second has to turn at the wrong moment."""
    if bench.trials.slow:
        return
    signs = bench.glance()
    if not (signs.reads or signs.places.keys() & {Cause.FILE_ORDER, Cause.ROW_ORDER}):
        return
    variations = bench.variations
    seconds = variations.seconds() if bench.trials.slowest < QUICK_SECONDS else []
    for variation in map(variations.signs.faithful, [*variations.orders(), *variations.turns(), *seconds]):
        if bench.fails(variation, evidence.signature):
            yield from bench.pairs(variation)


def _cured(bench: Bench, evidence: Evidence) -> Iterator[Pair]:
    """It always fails. Where the change is at fault, only what the test itself calls is worth the time."""
    if evidence.worse and not bench.glance().places.keys() - {Cause.LOCALE}:
        return
    variations = bench.variations
    at_import = evidence.signature.kind == BUILD
    likely = variations.likely_to_import() if at_import else variations.likely_to_pass(not evidence.worse)
    for passing in filter(bench.passes, likely):
        failing = next(filter(lambda v: bench.fails(v, evidence.signature), _as_now(variations, passing)), ())
        yield Pair(passing[0].cause, failing, passing)


def _as_now(variations: Variations, passing: Variation) -> list[Variation]:
    """Variations that may fail as the test does now, so that a repro also does tomorrow and elsewhere."""
    (varied,) = passing
    if isinstance(varied, Moment):
        return [(replace(varied, at=variations.now.replace(second=0, microsecond=0)),)]
    return [(replace(varied, order=order),) for order in ORDERS] if isinstance(varied, FileOrder) else []


def _contrast(bench: Bench, evidence: Evidence, pair: Pair) -> tuple[Tally, Tally] | None:
    """The search's counts will do, if it was the search that set one against the other."""
    provoked = pair.failing == variation_of(evidence.condition) and not pair.passing
    if provoked and evidence.unamplified and removes(evidence.tally, evidence.unamplified):
        return evidence.tally, evidence.unamplified
    dear = bench.trials.slow or bench.condition.isolation is Isolation.PROCESS
    seeds = [bench.seeds] * (DEAR_RUNS if dear else RUNS)
    failing = evidence.run(bench.condition.plus(*pair.failing), seeds).tally
    if failing.passes:
        return None
    passing = evidence.run(bench.condition.plus(*pair.passing), seeds).tally
    return (
        (failing, passing)
        if not passing.failures and removes(failing, passing, SIGNIFICANT_AT_LAST)
        else None
    )


def _pinned(bench: Bench, evidence: Evidence, pair: Pair, tally: Tally) -> Evidence:
    """With the condition from which the repro is made."""
    if variation_of(evidence.condition) and evidence.tally.passes:
        return evidence  # The seeds have a part too.
    condition, variations = bench.condition.plus(*pair.failing), bench.variations
    if [type(each) for each in pair.failing] == [Zone] and Cause.CLOCK in variations.signs.places:
        # The zone may be in another day than UTC for only a few hours, or differ only in this season.
        start = variations.now.replace(second=0, microsecond=0)
        now, *later = (
            variations.signs.faithful((*pair.failing, Clock(start + wait)))
            for wait in (0 * DAY, 8 * HOUR, 16 * HOUR, 182 * DAY)
        )
        if any(map(bench.passes, later)) and bench.fails(now, evidence.signature):
            condition = condition.plus(*now)
    witness = bench.trial(pair.failing) if pair.failing else None
    return replace(evidence.under(condition, Sample([witness or evidence.witness])), tally=tally)
