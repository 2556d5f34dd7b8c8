"""`thread-race`: the outcome follows the scheduling of threads, and no generator or rounding explains it."""

from flakebot.causes.amplify import threads_used
from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled
from flakebot.causes.samples import SIGNIFICANT, Contrast, culprit
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.schedules import InTurn, Jitter, Paused, Schedule
from flakebot.stats.compare import p_differ

MOST_NAMED = 4


def investigate(evidence: Evidence) -> Answer:
    threads = evidence.once(threads_used)
    if not threads:
        return Unsettled()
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
        tuple(
            f"`{t['runs']}` is started at `{t['started']}`."
            for t in threads[:MOST_NAMED]
            if " in " in t["started"]
        ),
        tuple(culprit(thread["runs"]) for thread in threads[:MOST_NAMED] if " in " in thread["runs"]),
    )
    return Found(finding)


def _in_turn(evidence: Evidence) -> Contrast:
    return evidence.contrast(evidence.separately(), evidence.separately().plus(InTurn()))


def follows_schedule(evidence: Evidence) -> tuple[Arm, ...] | None:
    condition = evidence.separately()
    if (contrast := evidence.once(_in_turn)).removed:
        paused = condition.get(Paused)
        return contrast.arms(paused.words if paused else evidence.untreated, InTurn().words)
    # Threads that wait for each other cannot take turns. Any schedule that moves the rate will do.
    schedules = {
        "under load" if condition.load else "as it is": condition.plus(Schedule()),
        "with threads paused at random": condition.plus(Jitter()),
        "with each thread given a head start": condition.plus(InTurn()),
    }
    measured = [
        Arm(label, evidence.sample(c, 20, 20, 200, seconds=3).tally) for label, c in schedules.items()
    ]
    moved = [arm for arm in measured[1:] if p_differ(arm.tally, measured[0].tally) < SIGNIFICANT]
    return (measured[0], *moved) if moved else None
