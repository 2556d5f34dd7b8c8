"""What to do about a job that raised."""

import errno
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy.exc import InterfaceError, OperationalError

from flakebot.forges.errors import Refused, RetryLater, Unsupported
from flakebot.model.errors import UserError
from flakebot.workspaces.sandboxed import FetchFailed

MAX_FAULTS = 3
# A job that takes its process down with it would otherwise do so for ever.
MAX_STARTS = 30
# Long enough for a token that expired on Friday to be replaced on Monday.
LONGEST_OUTAGE = timedelta(days=4)
LONGEST_WAIT = 600.0


@dataclass(frozen=True, slots=True)
class Retry:
    delay: float
    faults: int
    """At `MAX_FAULTS` the job's next turn only reports the failure."""


def is_outage(error: BaseException) -> bool:
    """Trouble that is not the job's own, and that passes."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return isinstance(error, RetryLater | FetchFailed | OperationalError | InterfaceError)


def retry(error: BaseException, *, turn: int, faults: int, age: timedelta, first_wait: float) -> Retry:
    wait = min(first_wait * 2 ** min(turn, 20), max(LONGEST_WAIT, first_wait))
    if is_outage(error) and age < LONGEST_OUTAGE:
        return Retry(max(wait, error.after if isinstance(error, RetryLater) else 0), faults)
    if is_outage(error) or isinstance(error, UserError | Refused | Unsupported) or faults + 1 >= MAX_FAULTS:
        return Retry(0, MAX_FAULTS)
    return Retry(wait, faults + 1)
