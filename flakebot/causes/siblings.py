"""Tests that share a process in Rust, Go or a command: `test-order`, `rng-race` or `thread-race`.

A failure that siblings cause on one thread is a matter of order. One that needs them to run at the same
time is a race: for the generator if both sides reach it, and otherwise for some other state.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from flakebot.causes.gap import failing_gap
from flakebot.causes.inquiry import Inquiry, Sample, arms
from flakebot.causes.own_threads import timing
from flakebot.causes.shared_state import Sharing, locks, outline_of, seeders, sharing
from flakebot.causes.test_order import minimise
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Condition, Order, Tally
from flakebot.runners.outline import Outline
from flakebot.stats.intervals import runs_to_see

MOST_NAMED = 5
MOST_THREADS = 256
PAUSE = 0.01
FORCED_RUNS = 16
FORCED_RATE = 0.15


def investigate_order(inquiry: Inquiry) -> Finding | None:
    if inquiry.offers("suite") or inquiry.condition.order is Order.ALONE or not inquiry.witness.siblings:
        return None
    alone = _beside(inquiry.condition, ())

    def in_turn(siblings: Sequence[str]) -> Condition:
        return replace(_beside(inquiry.condition, siblings), threads=1)

    def fails(siblings: Sequence[str]) -> bool:
        return inquiry.run(in_turn(siblings), [inquiry.witness.seeds] * 2).tally == Tally(2, 2)

    if not fails(inquiry.witness.siblings) or fails(()):
        return None
    culprits = minimise(inquiry.witness.siblings, fails)
    contrast = inquiry.contrast(in_turn(culprits), replace(alone, threads=1))
    if not contrast:
        return None
    inquiry.condition = inquiry.found_under = in_turn(culprits)
    inquiry.tally, inquiry.witness = contrast[0].tally, contrast[0].failing[0]
    inquiry.passed = next(iter(contrast[0].passing), None)
    inquiry.certain = inquiry.passed is None
    outline: Outline = inquiry.once(outline_of)
    shared = sharing(outline, outline.reach(inquiry.bench.test), outline.reach(culprits[0]))
    return Finding(
        Cause.TEST_ORDER,
        f"On one thread it fails after {_names(culprits)}, which leaves state behind.",
        f"Make {_names(culprits)} restore what it changes, or have this test set up the state that it needs.",
        arms(contrast, f"after {_names(culprits)}", "alone"),
        _sites({culprits[0]: shared}),
        tuple(culprits),
    )


def investigate_race(inquiry: Inquiry) -> Finding | None:
    if not _may_race(inquiry):
        return None
    siblings = inquiry.witness.siblings
    shared: dict[str, Sharing] = inquiry.once(_shared)
    suspects = [sibling for sibling in siblings if shared[sibling].unguarded]
    # Siblings that share nothing with the test may still slow it down.
    if not suspects and (late := timing(inquiry, _beside(inquiry.condition, ()))):
        return late
    forced = _force(inquiry)
    seeding = forced and forced[0].probes["pause"]["after"]
    start, rate = (forced[0], forced[1].rate) if forced else (inquiry.condition, inquiry.tally.rate)
    culprits = _culprits(inquiry, start, rate, siblings, suspects)
    innocent = [sibling for sibling in siblings if sibling not in culprits]
    contrast = inquiry.contrast(_beside(start, culprits), _beside(start, innocent)) if culprits else None
    without = "beside the other tests" if innocent else "alone"
    company = _names(culprits)
    if not contrast and innocent:
        # Not every culprit was found in time, or the race needs the others to set its pace.
        contrast, without = inquiry.contrast(start, _beside(start, ())), "alone"
        culprits, company = culprits or suspects or list(siblings), "the other tests"
    if not contrast:
        return None
    inquiry.forced = forced

    waits = (
        "" if not forced else "waiting after it seeds, " if seeding else "waiting between its statements, "
    )
    measured = [
        *([Arm(inquiry.untreated, inquiry.tally)] if forced else []),
        *arms(contrast, f"{waits}beside {company}", waits + without),
        Arm(f"{waits}with all the tests on one thread", _serial(inquiry, start, contrast[0]).tally),
    ]
    found = {culprit: shared[culprit] for culprit in culprits}
    # With other state in common, the generator is to blame only if a wait after seeding brings the failure.
    drawing = next((s for s in found.values() if s.generator and (seeding or not s.variables)), None)
    outline: Outline = inquiry.once(outline_of)
    held = locks(outline, outline.reach(inquiry.bench.test))
    lock = (
        f"take `{held[0]}` in {_names(culprits)} too" if held else "hold one lock in every test that uses it"
    )
    gap = failing_gap(inquiry)
    details = (*_sites(found), *([f"{gap}."] if gap else []))
    if drawing:
        summary = f"The test seeds {drawing.generator}, and {_names(culprits)} can draw from it meanwhile."
        advice = f"Give the test its own generator, or {lock}. Do not loosen the check: the runs differ."
        return Finding(Cause.RNG_RACE, summary, advice, tuple(measured), details, tuple(culprits))
    state = next((f"`{s.variables[0]}`" for s in found.values() if s.variables), "")
    summary = f"It fails when it runs at the same time as {company}" + (
        f", with {state} shared." if state else "."
    )
    advice = f"Give each test its own {state or 'variables, files and ports'}, or {lock}."
    return Finding(Cause.THREAD_RACE, summary, advice, tuple(measured), details, tuple(culprits))


def force(inquiry: Inquiry) -> None:
    """All that a proof needs of a race: a condition under which it is lost nearly every time."""
    if _may_race(inquiry):
        inquiry.forced = _force(inquiry)


def _may_race(inquiry: Inquiry) -> bool:
    beside = inquiry.condition.order is not Order.ALONE and inquiry.witness.siblings
    unexplained = inquiry.passed and not inquiry.certain and not inquiry.findings
    return bool(beside and unexplained and not inquiry.offers("suite"))


def _shared(inquiry: Inquiry) -> dict[str, Sharing]:
    outline: Outline = inquiry.once(outline_of)
    own = outline.reach(inquiry.bench.test)
    return {other: sharing(outline, own, outline.reach(other)) for other in inquiry.witness.siblings}


def _beside(condition: Condition, siblings: Sequence[str]) -> Condition:
    order = Order.LISTED if siblings else Order.ALONE
    return replace(condition, order=order, siblings=tuple(siblings), scope=())


def _force(inquiry: Inquiry) -> tuple[Condition, Tally] | None:
    """All the tests at once, with the test waiting where the others can disturb it."""
    if not inquiry.offers("pause"):
        return None
    threads = min(len(inquiry.witness.siblings) + 1, MOST_THREADS)
    together = replace(inquiry.condition, threads=threads, load=0, one_core=False, probes={})
    drawn = any(how.generator and how.unguarded for how in inquiry.once(_shared).values())
    seeding = seeders(inquiry.once(outline_of).reach(inquiry.bench.test)) if drawn else []
    longer = round(min(max(2 * inquiry.witness.seconds, 4 * PAUSE), 2), 2)
    for after, seconds in itertools.product([seeding, []] if seeding else [[]], (PAUSE, longer)):
        forced = together.probed(pause={"after": after, "seconds": seconds})
        # The first trial waits for a build, and nothing else that could be done is worth as much.
        inquiry.bench.run(forced, 1, inquiry.bench.left / 2)
        first = inquiry.bench.run(forced, FORCED_RUNS, inquiry.bench.left / 4)
        tally = Tally(sum(map(inquiry.fails, first)), sum(trial.ran for trial in first))
        if not tally.runs:
            break
        if tally.rate >= max(FORCED_RATE, inquiry.tally.rate):
            # A test that watches the clock fails from the waits themselves.
            alone = inquiry.bench.run(_beside(forced, ()), 4, inquiry.bench.left / 4)
            return None if any(trial.failure for trial in alone) else (forced, tally)
    return None


def _culprits(
    inquiry: Inquiry, start: Condition, rate: float, siblings: Sequence[str], suspects: Sequence[str]
) -> list[str]:
    """Bisects again and again, since a fix must cover every sibling that can cause the failure."""
    # A race is rarer with one sibling than with all.
    tries = min(max(runs_to_see(min(rate, 0.9) / 3 or 0.01, 0.95), 10), 2000)
    reserve = inquiry.left / 2

    def fails(some: Sequence[str]) -> bool:
        trials = inquiry.bench.run(_beside(start, some), tries, inquiry.left - reserve, inquiry.fails)
        return any(map(inquiry.fails, trials))

    if fails(()):
        return []
    found: list[str] = []
    for group in suspects, siblings:
        while (rest := [sibling for sibling in group if sibling not in found]) and fails(rest):
            found += minimise(rest, fails)
    return [sibling for sibling in siblings if sibling in found]


def _serial(inquiry: Inquiry, start: Condition, like: Sample) -> Sample:
    return inquiry.run(replace(start, threads=1), like.tally.runs, inquiry.left / 5)


def _sites(shared: dict[str, Sharing]) -> tuple[str, ...]:
    return tuple(
        f"`{sibling}` reaches {how.generator or f'`{how.variables[0]}`'} at `{how.site}`."
        for sibling, how in list(shared.items())[:MOST_NAMED]
        if how.site
    )


def _names(tests: Sequence[str]) -> str:
    named = ", ".join(f"`{test}`" for test in tests[:MOST_NAMED])
    return named + (f" and {len(tests) - MOST_NAMED} more" if len(tests) > MOST_NAMED else "")
