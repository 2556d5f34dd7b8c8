"""Forcing the order in which threads finish, so that a failure that follows it comes on demand."""

from flakebot.causes.amplify import threads_used
from flakebot.causes.inquiry import Inquiry, readings
from flakebot.model.result import Cause

FOLLOW_THE_ORDER = (Cause.REDUCTION_ORDER, Cause.TIE, Cause.THREAD_RACE)
CANDIDATES, CHECKS, SECONDS = 3, 6, 2.0


def force(inquiry: Inquiry) -> None:
    """Names no cause. Tries random orders, and keeps the first that fails again and again."""
    if inquiry.certain or inquiry.forced or not inquiry.found(*FOLLOW_THE_ORDER):
        return
    if not inquiry.once(threads_used):
        return
    calm = inquiry.separately().idle()
    for _ in range(CANDIDATES):
        sample = inquiry.sample(calm.probed(schedule={"stagger": True}), failures=1, most=80, seconds=SECONDS)
        if not (seen := readings(sample.failing, "schedule")):
            return
        forced = calm.probed(schedule={"stagger": [int(pause) for pause in seen[0]["pauses"]]})
        tally = inquiry.run(forced, CHECKS).tally
        if tally.failures >= CHECKS - 1:
            inquiry.forced = forced, tally
            return
