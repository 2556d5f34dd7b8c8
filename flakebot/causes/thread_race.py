"""`thread-race`: the outcome follows the scheduling of threads, and no generator or rounding explains it."""

from dataclasses import replace

from flakebot.causes.amplify import COMMON, threads_used
from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled
from flakebot.causes.samples import SIGNIFICANT, Contrast, culprit
from flakebot.causes.windows import Opened, find_window
from flakebot.model.condition import Condition
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.schedules import InTurn, Jitter, Paused, Schedule, Stagger
from flakebot.stats.compare import p_differ

MOST_NAMED = 4


def investigate(evidence: Evidence) -> Answer:
    threads = evidence.once(threads_used)
    if not threads:
        return Unsettled()
    opened = evidence.once(find_window)
    contrast: tuple[Arm, ...] | None
    if opened and opened.contrast.removed:
        contrast = opened.contrast.arms(opened.window.words, "with no pause")
    else:
        contrast = evidence.once(follows_schedule)
    if not contrast:
        return evidence.outlasted(Cause.THREAD_RACE, evidence.once(_in_turn), InTurn().words)
    names = ", ".join(f"`{thread['runs']}`" for thread in threads[:MOST_NAMED])
    finding = Finding(
        Cause.THREAD_RACE,
        f"With every seed pinned, the outcome follows how the threads that run {names} are scheduled.",
        "Guard the state that they share with a lock, or wait for them before using their results. "
        "This may be a bug in the code, and not only in the test.",
        contrast,
        (
            *([_in_words(opened)] if opened else []),
            *(
                f"`{t['runs']}` is started at `{t['started']}`."
                for t in threads[:MOST_NAMED]
                if " in " in t["started"]
            ),
        ),
        tuple(culprit(thread["runs"]) for thread in threads[:MOST_NAMED] if " in " in thread["runs"]),
    )
    forced = (opened.condition, opened.contrast.control.tally) if opened else evidence.forced
    return Found(finding, replace(evidence, forced=forced))


def _in_words(opened: Opened) -> str:
    return (
        f"The window is {opened.window.place} in `{opened.function}`, at `{opened.statement}`: "
        f"it failed {opened.contrast.control.tally} with a pause there."
    )


def _control(evidence: Evidence) -> Condition:
    """A rare failure that follows the order of arrival is commoner when that order is random."""
    condition = evidence.separately()
    staggered = condition.idle().plus(Stagger())
    if condition.get(Paused) or evidence.tally.rate >= COMMON:
        return condition
    tally = evidence.sample(staggered, failures=3, most=60, seconds=2).tally
    return staggered if tally.rate > evidence.tally.rate else condition


def _in_turn(evidence: Evidence) -> Contrast:
    return evidence.contrast(evidence.once(_control), evidence.separately().plus(InTurn()))


def follows_schedule(evidence: Evidence) -> tuple[Arm, ...] | None:
    condition = evidence.separately()
    if (contrast := evidence.once(_in_turn)).removed:
        pauses = evidence.once(_control).get(Paused)
        return contrast.arms(pauses.words if pauses else evidence.untreated, InTurn().words)
    # Threads that wait for each other cannot take turns. Any schedule that moves the rate will do.
    paused = condition.get(Paused) or Jitter()
    schedules = {
        "under load" if condition.load else "as it is": condition.plus(Schedule()),
        paused.words: condition.plus(paused),
        "with each thread given a head start": condition.plus(InTurn()),
    }
    measured = [
        Arm(label, evidence.sample(c, 20, 20, 200, seconds=3).tally) for label, c in schedules.items()
    ]
    moved = [arm for arm in measured[1:] if p_differ(arm.tally, measured[0].tally) < SIGNIFICANT]
    return (measured[0], *moved) if moved else None
