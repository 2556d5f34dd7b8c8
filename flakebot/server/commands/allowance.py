"""The limit on one person's commands. No I/O."""

from collections.abc import Mapping

HOUR = 3600


def admit(taken: Mapping[str, float], key: str, at: float, limit: int) -> dict[str, float] | None:
    """`taken` has the times of a person's commands by key. Returns it with this one, or None if it is over.

    Times are the comments' own, so a poll that catches up on a day's commands refuses none of them.
    """
    recent = {name: time for name, time in taken.items() if time > at - HOUR}
    if key not in recent and sum(time <= at for time in recent.values()) >= limit:
        return None
    return recent | {key: at}
