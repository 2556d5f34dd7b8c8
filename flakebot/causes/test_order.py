"""`test-order`: the outcome follows the tests that ran earlier in the same process."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from flakebot.causes.inquiry import Inquiry, arms
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Condition, Isolation, Order
from flakebot.stats.intervals import runs_to_see

MOST_NAMED = 5


def investigate(inquiry: Inquiry) -> Finding | None:
    if not inquiry.offers("suite"):
        return None  # Where tests run side by side, `siblings` tells order from races.
    if inquiry.condition.order is Order.ALONE:
        return _needs_an_earlier_test(inquiry)
    return _polluted(inquiry)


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


def _listed(inquiry: Inquiry, siblings: Sequence[str], scope: Sequence[str] = ()) -> Condition:
    return replace(inquiry.separately(), order=Order.LISTED, siblings=tuple(siblings), scope=tuple(scope))


def _polluted(inquiry: Inquiry) -> Finding | None:
    scope, before = inquiry.condition.scope, inquiry.witness.siblings
    alone = replace(inquiry.separately(), order=Order.ALONE, siblings=(), scope=())
    seeds = inquiry.witness.seeds
    replay = inquiry.run(_listed(inquiry, before, scope), [seeds] * 2).tally
    # A race with a thread that an earlier test left running shows only now and then.
    tries = (
        1 if replay.runs and not replay.passes else min(runs_to_see(inquiry.tally.rate / 2 or 0.1, 0.99), 200)
    )

    def fails(condition: Condition) -> bool:
        return any(
            map(inquiry.fails, inquiry.bench.run(condition, [seeds] * tries, inquiry.left / 2, inquiry.fails))
        )

    if fails(alone):
        fresh = replace(alone, isolation=Isolation.PROCESS)
        # A failure that comes only now and then is too dear to look for in fresh processes.
        confirmed = inquiry.run(fresh, [seeds] * 2).tally if tries == 1 else None
        if confirmed and confirmed.runs > 1 and not confirmed.failures and alone != fresh:
            # The process that forks had changed what the test sees, so only fresh ones can tell.
            inquiry.condition = replace(inquiry.condition, isolation=Isolation.PROCESS)
            return _polluted(inquiry)
        if confirmed and not confirmed.passes:
            after = Arm("after the other tests", replay)
            inquiry.rule_out(Cause.TEST_ORDER, after, Arm("alone, with the same seeds", confirmed))
        inquiry.condition = inquiry.found_under = alone
        return None
    if fails(_listed(inquiry, (), scope)):
        files = sorted({test.split("::")[0] for test in inquiry.bench.subject.runner.tests(scope)})
        culprits = minimise(files, lambda some: fails(_listed(inquiry, (), some)))
        smallest, what = _listed(inquiry, (), culprits), "importing"
    else:
        culprits = minimise(before, lambda some: fails(_listed(inquiry, some, scope)))
        smallest, what = _listed(inquiry, culprits), "running"
        smallest = smallest if fails(smallest) else _listed(inquiry, culprits, scope)

    contrast = inquiry.contrast(smallest, alone) if culprits else None
    if not contrast:
        return None
    inquiry.condition = inquiry.found_under = smallest
    inquiry.tally, inquiry.witness = contrast[0].tally, contrast[0].failing[0]
    inquiry.passed = next(iter(contrast[0].passing), None)
    inquiry.certain = inquiry.passed is None
    names = _names(culprits)
    return Finding(
        Cause.TEST_ORDER,
        f"It fails after {what} {names}, which leaves state behind.",
        f"Make {names} restore what it changes, with a fixture or `monkeypatch`, or work on a copy.",
        arms(contrast, f"after {what} {names}", "alone"),
        culprits=tuple(culprits),
    )


def _needs_an_earlier_test(inquiry: Inquiry) -> Finding | None:
    if inquiry.passed or not inquiry.unamplified or not inquiry.unamplified.passes:
        return None
    bench = inquiry.bench
    runner = bench.subject.runner
    for scope in runner.scopes(bench.test, bench.lab.changed):

        def passes(siblings: Sequence[str], scope: Sequence[str] = scope) -> bool:
            return bool(inquiry.run(_listed(inquiry, siblings, scope), 1).passing)

        tests = runner.tests(scope) if inquiry.left else []
        before = tests[: tests.index(bench.test)] if bench.test in tests else []
        if not before or not passes(before):
            continue
        needed = minimise(before, passes)
        if contrast := inquiry.contrast(inquiry.separately(), _listed(inquiry, needed, scope)):
            inquiry.certain = True
            return Finding(
                Cause.TEST_ORDER,
                f"It passes only after {_names(needed)}, and relies on state that is left behind.",
                "Set that state up in a fixture that this test asks for.",
                arms(contrast, "alone", f"after {_names(needed)}"),
                culprits=tuple(needed),
            )
    return None


def _names(tests: Sequence[str]) -> str:
    named = ", ".join(f"`{test}`" for test in tests[:MOST_NAMED])
    return named + (f" and {len(tests) - MOST_NAMED} more" if len(tests) > MOST_NAMED else "")
