"""The real bisection, on commits that are only rates. All share one simulated clock."""

from contextlib import contextmanager

from flakebot.method.engine import Engine
from flakebot.model.bisection import LoggedCommit
from flakebot.model.errors import CannotRun
from flakebot.model.profile import Profile
from flakebot.trials.commit_source import CommitSource
from tests.support.simulation import TEST, Simulation

SET_UP_SECONDS = 0.7


class OtherCommit(Simulation):
    """Its clock and its luck are head's."""

    def __init__(self, commit, head):
        self._head, started = head, head.now()
        super().__init__(commit, None, 0, ())
        self._now, self._luck = started + SET_UP_SECONDS, head._luck

    _now = property(lambda self: self._head._now, lambda self, now: setattr(self._head, "_now", now))


def bisect(commits, seed=0, budget=300, good=True):
    """`commits` are oldest first, and None for one whose set-up fails. Each one's id is its number."""
    head = Simulation(commits[-1], None, seed, ())
    head.profile = Profile(budget=budget)

    @contextmanager
    def source(sha):
        if commits[int(sha)] is None:
            head._now += SET_UP_SECONDS
            raise CannotRun("the installer failed")
        yield OtherCommit(commits[int(sha)], head)

    line = [LoggedCommit(str(n), (str(n - 1),) if n else ()) for n in range(len(commits))]
    return Engine(head).bisect(TEST, CommitSource(line, None, source, bounded=good))
