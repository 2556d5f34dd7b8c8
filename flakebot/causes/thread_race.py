"""`thread-race`: the outcome follows the scheduling of threads, and no generator or rounding explains it."""

from flakebot.causes.amplify import threads_used
from flakebot.causes.inquiry import SIGNIFICANT, Inquiry, arms, culprit
from flakebot.model.result import Arm, Cause, Finding
from flakebot.stats.compare import p_differ

MOST_NAMED = 4


def investigate(inquiry: Inquiry) -> Finding | None:
    explained = inquiry.found(Cause.RNG_RACE, Cause.REDUCTION_ORDER, Cause.TIMING, Cause.TIE)
    if inquiry.certain or not inquiry.passed or explained or not inquiry.offers("schedule"):
        return None
    threads = inquiry.once(threads_used)
    if not threads:
        return None
    contrast = inquiry.once(follows_schedule)
    if not contrast:
        in_turn = inquiry.separately().probed(schedule={"serial": True})
        inquiry.rule_out_remedy(Cause.THREAD_RACE, in_turn, "with threads run one after another")
        return None
    names = ", ".join(f"`{thread['runs']}`" for thread in threads[:MOST_NAMED])
    return Finding(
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


def follows_schedule(inquiry: Inquiry) -> tuple[Arm, ...] | None:
    condition = inquiry.separately()
    paused = condition.probes.get("schedule", {}).keys() & {"jitter", "stagger"}
    as_found = "with threads paused at random" if paused else inquiry.untreated
    in_turn = condition.probed(schedule={"serial": True})
    if contrast := inquiry.contrast(condition, in_turn):
        return arms(contrast, as_found, "with threads run one after another")
    # Threads that wait for each other cannot take turns. Any schedule that moves the rate will do.
    schedules = {
        "under load" if condition.load else "as it is": condition.probed(schedule={}),
        "with threads paused at random": condition.probed(schedule={"jitter": True}),
        "with each thread given a head start": in_turn,
    }
    measured = [Arm(label, inquiry.sample(c, 20, 20, 200, seconds=3).tally) for label, c in schedules.items()]
    moved = [arm for arm in measured[1:] if p_differ(arm.tally, measured[0].tally) < SIGNIFICANT]
    return (measured[0], *moved) if moved else None
