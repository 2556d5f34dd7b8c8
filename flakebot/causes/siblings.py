"""Tests that share a process in Rust, Go or a command: `test-order`, `rng-race` or `thread-race`.

A failure that siblings cause on one thread is a matter of order. One that needs them to run at the same
time is a race: for the generator if both sides reach it, and otherwise for some other state.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from flakebot.causes.compared_numbers import failing_numbers
from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled
from flakebot.causes.own_threads import timing
from flakebot.causes.samples import MOST_NAMED, Sample, named
from flakebot.causes.shared_state import Sharing, locks, outline_of, seeders, sharing
from flakebot.model.condition import After, Company, Condition, Threads
from flakebot.model.interventions import Pause
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Order, Tally
from flakebot.probe.minimise import minimise
from flakebot.stats.intervals import runs_to_see

MOST_THREADS = 256
PAUSE = 0.01
FORCED_RUNS = 16
FORCED_RATE, GOOD_RATE = 0.15, 0.4


def investigate_order(evidence: Evidence) -> Answer:
    if (
        evidence.trials.runner.serial
        or evidence.condition.order is Order.ALONE
        or not evidence.witness.siblings
    ):
        return Unsettled()
    alone = _beside(evidence.condition, ())

    def in_turn(siblings: Sequence[str]) -> Condition:
        return _beside(evidence.condition, siblings).plus(Threads(1))

    def fails(siblings: Sequence[str]) -> bool:
        return evidence.run(in_turn(siblings), [evidence.witness.seeds] * 2).tally == Tally(2, 2)

    if not fails(evidence.witness.siblings) or fails(()):
        return Unsettled()
    culprits = minimise(evidence.witness.siblings, fails)
    contrast = evidence.contrast(in_turn(culprits), alone.plus(Threads(1)))
    if not contrast.removed:
        return Unsettled()
    outline = evidence.once(outline_of)
    shared = sharing(outline, outline.reach(evidence.trials.test), outline.reach(culprits[0]))
    finding = Finding(
        Cause.TEST_ORDER,
        f"On one thread it fails after {named(culprits)}, which leaves state behind.",
        f"Make {named(culprits)} restore what it changes, or have this test set up the state that it needs.",
        contrast.arms(f"after {named(culprits)}", "alone"),
        _sites({culprits[0]: shared}),
        tuple(culprits),
    )
    return Found(finding, evidence.under(in_turn(culprits), contrast.control))


def investigate_race(evidence: Evidence) -> Answer:
    if not _may_race(evidence):
        return Unsettled()
    siblings = evidence.witness.siblings
    shared = evidence.once(_shared)
    suspects = [sibling for sibling in siblings if shared[sibling].unguarded]
    # Siblings that share nothing with the test may still slow it down.
    if not suspects and isinstance(late := timing(evidence, _beside(evidence.condition, ())), Found):
        return late
    forced = _force(evidence)
    pause = forced[0].get(Pause) if forced else None
    seeding = pause and pause.after
    start, rate = (forced[0], forced[1].rate) if forced else (evidence.condition, evidence.tally.rate)
    culprits = _culprits(evidence, start, rate, siblings, suspects)
    innocent = [sibling for sibling in siblings if sibling not in culprits]
    contrast = evidence.contrast(_beside(start, culprits), _beside(start, innocent)) if culprits else None
    without = "beside the other tests" if innocent else "alone"
    company = named(culprits)
    if not (contrast and contrast.removed) and innocent:
        # Not every culprit was found in time, or the race needs the others to set its pace.
        contrast, without = evidence.contrast(start, _beside(start, ())), "alone"
        culprits, company = culprits or suspects or list(siblings), "the other tests"
    if not (contrast and contrast.removed):
        return Unsettled()
    leaves = replace(evidence, forced=forced)

    waits = _in_words(pause) if pause else ""
    measured = [
        *([Arm(evidence.untreated, evidence.tally)] if forced else []),
        *contrast.arms(f"{waits}beside {company}", waits + without),
        Arm(f"{waits}with all the tests on one thread", _serial(evidence, start, contrast.control).tally),
    ]
    found = {culprit: shared[culprit] for culprit in culprits}
    # With other state in common, the generator is to blame only if a wait after seeding brings the failure.
    drawing = next((s for s in found.values() if s.generator and (seeding or not s.variables)), None)
    outline = evidence.once(outline_of)
    held = locks(outline, outline.reach(evidence.trials.test))
    lock = (
        f"take `{held[0]}` in {named(culprits)} too" if held else "hold one lock in every test that uses it"
    )
    gap = failing_numbers(evidence)
    details = (*_sites(found), *([f"{gap}."] if gap else []))
    if drawing:
        summary = f"The test seeds {drawing.generator}, and {named(culprits)} can draw from it meanwhile."
        advice = f"Give the test its own generator, or {lock}. Do not loosen the check: the runs differ."
        finding = Finding(Cause.RNG_RACE, summary, advice, tuple(measured), details, tuple(culprits))
        return Found(finding, leaves)
    state = next((f"`{s.variables[0]}`" for s in found.values() if s.variables), "")
    summary = f"It fails when it runs at the same time as {company}" + (
        f", with {state} shared." if state else "."
    )
    advice = f"Give each test its own {state or 'variables, files and ports'}, or {lock}."
    finding = Finding(Cause.THREAD_RACE, summary, advice, tuple(measured), details, tuple(culprits))
    return Found(finding, leaves)


def force(evidence: Evidence) -> Answer:
    """All that a proof needs of a race: a condition under which it is lost nearly every time."""
    return Unsettled(replace(evidence, forced=_force(evidence)) if _may_race(evidence) else None)


def _in_words(pause: Pause) -> str:
    if pause.within:
        return "with the others waiting between their statements, "
    return "waiting after it seeds, " if pause.after else "waiting between its statements, "


def _may_race(evidence: Evidence) -> bool:
    beside = evidence.condition.order is not Order.ALONE and evidence.witness.siblings
    return bool(beside and not evidence.trials.runner.serial)


def _shared(evidence: Evidence) -> dict[str, Sharing]:
    outline = evidence.once(outline_of)
    own = outline.reach(evidence.trials.test)
    return {other: sharing(outline, own, outline.reach(other)) for other in evidence.witness.siblings}


def _beside(condition: Condition, siblings: Sequence[str]) -> Condition:
    return condition.plus(After(tuple(siblings))) if siblings else condition.without(Company)


def _force(evidence: Evidence) -> tuple[Condition, Tally] | None:
    """All the tests at once, with the test waiting where the others can disturb it."""
    if not evidence.trials.can(Pause):
        return None
    threads = min(len(evidence.witness.siblings) + 1, MOST_THREADS)
    together = evidence.condition.idle().uninstrumented().plus(Threads(threads))
    drawn = any(how.generator and how.unguarded for how in evidence.once(_shared).values())
    seeding = seeders(evidence.once(outline_of).reach(evidence.trials.test)) if drawn else []
    longer = round(min(max(2 * evidence.witness.seconds, 4 * PAUSE), 2), 2)
    # A sibling that changes a setting and puts it back has the window, and the test has none.
    suspects = [sibling for sibling, how in evidence.once(_shared).items() if how.unguarded]
    within = tuple(suspects or evidence.witness.siblings)
    places = dict.fromkeys([(tuple(seeding), ()), ((), ()), ((), within)])
    best: tuple[Condition, Tally] | None = None
    for seconds, (after, waiting) in itertools.product((PAUSE, longer), places):
        forced = together.plus(Pause(after, seconds, waiting))
        # The first trial waits for a build, and nothing else that could be done is worth as much.
        evidence.trials.run(forced, 1, evidence.trials.budget.left / 2)
        first = evidence.trials.run(forced, FORCED_RUNS, evidence.trials.budget.left / 4)
        tally = Tally(sum(map(evidence.fails, first)), sum(trial.ran for trial in first))
        if not tally.runs:
            break
        if tally.rate >= max(FORCED_RATE, best[1].rate if best else evidence.tally.rate):
            # A test that watches the clock fails from the waits themselves.
            alone = evidence.trials.run(_beside(forced, ()), 4, evidence.trials.budget.left / 4)
            if any(trial.failure for trial in alone):
                break
            best = forced, tally
        # A few failures may be luck, and would leave the contrast to luck too.
        if best and (best[1].rate >= GOOD_RATE or evidence.left < evidence.trials.budget.total / 3):
            break
    return best


def _culprits(
    evidence: Evidence, start: Condition, rate: float, siblings: Sequence[str], suspects: Sequence[str]
) -> list[str]:
    """Bisects again and again, since a fix must cover every sibling that can cause the failure."""
    # A race is rarer with one sibling than with all.
    tries = min(max(runs_to_see(min(rate, 0.9) / 3 or 0.01, 0.95), 10), 2000)
    reserve = evidence.left / 2

    def fails(some: Sequence[str]) -> bool:
        ran = evidence.trials.run(_beside(start, some), tries, evidence.left - reserve, evidence.fails)
        return any(map(evidence.fails, ran))

    if fails(()):
        return []
    found: list[str] = []
    for group in suspects, siblings:
        while (rest := [sibling for sibling in group if sibling not in found]) and fails(rest):
            found += minimise(rest, fails)
    return [sibling for sibling in siblings if sibling in found]


def _serial(evidence: Evidence, start: Condition, like: Sample) -> Sample:
    return evidence.run(start.plus(Threads(1)), like.tally.runs, evidence.left / 5)


def _sites(shared: dict[str, Sharing]) -> tuple[str, ...]:
    return tuple(
        f"`{sibling}` reaches {how.generator or f'`{how.variables[0]}`'} at `{how.site}`."
        for sibling, how in list(shared.items())[:MOST_NAMED]
        if how.site
    )
