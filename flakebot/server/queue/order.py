"""Which queue a job waits in, and at which place. Lower places go first."""

import itertools
from collections.abc import Iterable, Sequence

from flakebot.server.queue.ticket import QUICK, REMOTE, TRIALS
from flakebot.store.jobs import Backlog

URGENT = 5
"""Priorities up to this are for what a person waits on, and go ahead of all others."""
USUAL = 10
_UNATTENDED = 1_000_000_000


def place(queue: str, repo: str, priority: int, backlogs: Sequence[Backlog]) -> int:
    """Start-time fair queueing: a job lines up behind its repository's own like, and not behind the others'.

    A priority above the usual is a handicap of so many places. The front moves on, so its turn does come.
    """
    urgent = priority <= URGENT
    peers = [each for each in backlogs if each.queue == queue and (each.priority <= URGENT) == urgent]
    front = min((each.first for each in peers), default=1 if urgent else _UNATTENDED)
    own = (each.last + 1 for each in peers if (each.repo, each.priority) == (repo, priority))
    return max([front + max(priority - USUAL, 0), *own])


def queue_for(labels: Iterable[str]) -> str:
    return " ".join([TRIALS, *sorted(set(labels))])


def labels_of(queue: str) -> frozenset[str]:
    return frozenset(queue.split()[1:])


def queues_served(labels: Sequence[str], slots: int) -> list[str]:
    """A worker takes the jobs that ask for some of its labels, or for none."""
    subsets = (each for size in range(len(labels) + 1) for each in itertools.combinations(labels, size))
    return [QUICK, REMOTE, *map(queue_for, subsets)] if slots else [QUICK]
