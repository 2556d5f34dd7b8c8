"""Recognising a failure by how a plain command ends, and by the report that it writes."""

import re

from flakebot.model.failure import BUILD, CRASH, HANG, Signature
from flakebot.reports.report import Report
from flakebot.reports.sites import Source, locate
from flakebot.runners.launcher import Finished
from flakebot.runners.shell import NOT_STARTED, TIMED_OUT

SIGNALLED = re.compile(r"Segmentation fault|Aborted|Killed|Illegal instruction|Bus error|point exception")


def shown_by(wanted: Signature, finished: Finished, junit: Report | None, source: Source) -> bool:
    """`junit` is the report that the command wrote, if it is meant to write one."""
    if not finished.status or finished.status in NOT_STARTED:
        return False
    if TIMED_OUT in finished.output:
        return wanted.kind == HANG
    own = [case.failure for case in (junit or Report()).cases if case.failure and case.test == wanted.test]
    if own:
        return any(wanted.matches(locate(failure, source).signature) for failure in own)
    signalled = not 0 < finished.status <= 128 or bool(SIGNALLED.search(finished.output[-200:]))
    if wanted.kind == CRASH or signalled:
        return wanted.kind == CRASH and signalled
    if junit is None or not junit.cases:
        return wanted.kind == ("" if junit is None else BUILD)
    # Only the command as a whole has a failure that its report does not name.
    return not wanted.kind and all(case.test != wanted.test for case in junit.cases)
