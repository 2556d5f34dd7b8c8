"""`test-order`: the outcome follows the tests that ran earlier in the same process."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from flakebot.causes.evidence import Answer, Evidence, Found, RuledOut, Unsettled
from flakebot.causes.samples import named
from flakebot.model.condition import After, Company, Condition
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Order
from flakebot.stats.intervals import runs_to_see


def investigate(evidence: Evidence) -> Answer:
    if not evidence.trials.runner.serial:
        return Unsettled()  # Where tests run side by side, `siblings` tells order from races.
    if evidence.condition.order is Order.ALONE:
        return _needs_an_earlier_test(evidence)
    return _polluted(evidence)


def minimise(items: Sequence[str], enough: Callable[[Sequence[str]], bool]) -> list[str]:
    """Delta debugging: a part of `items` that is enough, and is not once any one item is taken out."""
    items, parts = list(items), 2
    while len(items) > 1:
        size = -(-len(items) // parts)
        # The nearest tests are the likeliest culprits, so later parts are tried first.
        starts = range(0, len(items), size)[::-1]
        if chunk := next((items[i : i + size] for i in starts if enough(items[i : i + size])), None):
            items, parts = chunk, 2
            continue
        rests = (items[:i] + items[i + size :] for i in starts) if parts > 2 else iter(())
        if rest := next(filter(enough, rests), None):
            items, parts = rest, max(parts - 1, 2)
        elif size == 1:
            break
        else:
            parts *= 2
    return items


def _listed(evidence: Evidence, siblings: Sequence[str], scope: Sequence[str] = ()) -> Condition:
    return evidence.separately().plus(After(tuple(siblings), scope=tuple(scope)))


def _polluted(evidence: Evidence) -> Answer:
    scope, before = evidence.condition.scope, evidence.witness.siblings
    alone = evidence.separately().without(Company)
    seeds = evidence.witness.seeds
    replay = evidence.run(_listed(evidence, before, scope), [seeds] * 2).tally
    # A race with a thread that an earlier test left running shows only now and then.
    tries = (
        1
        if replay.runs and not replay.passes
        else min(runs_to_see(evidence.tally.rate / 2 or 0.1, 0.99), 200)
    )

    def fails(condition: Condition) -> bool:
        return any(
            map(
                evidence.fails,
                evidence.trials.run(condition, [seeds] * tries, evidence.left / 2, evidence.fails),
            )
        )

    if fails(alone):
        fresh = alone.fresh()
        # A failure that comes only now and then is too dear to look for in fresh processes.
        confirmed = evidence.run(fresh, [seeds] * 2).tally if tries == 1 else None
        if confirmed and confirmed.runs > 1 and not confirmed.failures and alone != fresh:
            # The process that forks had changed what the test sees, so only fresh ones can tell.
            fresh_only = replace(evidence, condition=evidence.condition.fresh())
            answer = _polluted(fresh_only)
            return replace(answer, leaves=answer.leaves or fresh_only)
        leaves = replace(evidence, condition=alone, found_under=alone)
        if confirmed and confirmed.runs and replay.runs and not confirmed.passes:
            after = Arm("after the other tests", replay)
            return RuledOut(Cause.TEST_ORDER, (after, Arm("alone, with the same seeds", confirmed)), leaves)
        return Unsettled(leaves)
    if fails(_listed(evidence, (), scope)):
        files = sorted({test.split("::")[0] for test in evidence.trials.runner.tests(scope)})
        culprits = minimise(files, lambda some: fails(_listed(evidence, (), some)))
        smallest, what = _listed(evidence, (), culprits), "importing"
    else:
        culprits = minimise(before, lambda some: fails(_listed(evidence, some, scope)))
        smallest, what = _listed(evidence, culprits), "running"
        smallest = smallest if fails(smallest) else _listed(evidence, culprits, scope)

    if not culprits or not (contrast := evidence.contrast(smallest, alone)).removed:
        return Unsettled()
    names = named(culprits)
    finding = Finding(
        Cause.TEST_ORDER,
        f"It fails after {what} {names}, which leaves state behind.",
        f"Make {names} restore what it changes, with a fixture or `monkeypatch`, or work on a copy.",
        contrast.arms(f"after {what} {names}", "alone"),
        culprits=tuple(culprits),
    )
    return Found(finding, evidence.under(smallest, contrast.control))


def _needs_an_earlier_test(evidence: Evidence) -> Answer:
    if evidence.passed or not evidence.unamplified or not evidence.unamplified.passes:
        return Unsettled()
    trials = evidence.trials
    runner = trials.runner
    for scope in runner.scopes(trials.test, trials.source.changed):

        def passes(siblings: Sequence[str], scope: Sequence[str] = scope) -> bool:
            return bool(evidence.run(_listed(evidence, siblings, scope), 1).passing)

        tests = runner.tests(scope) if evidence.left else []
        before = tests[: tests.index(trials.test)] if trials.test in tests else []
        if not before or not passes(before):
            continue
        needed = minimise(before, passes)
        if (contrast := evidence.contrast(evidence.separately(), _listed(evidence, needed, scope))).removed:
            finding = Finding(
                Cause.TEST_ORDER,
                f"It passes only after {named(needed)}, and relies on state that is left behind.",
                "Set that state up in a fixture that this test asks for.",
                contrast.arms("alone", f"after {named(needed)}"),
                culprits=tuple(needed),
            )
            return Found(finding, replace(evidence, certain=True))
    return Unsettled()
