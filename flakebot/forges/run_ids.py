"""From a Gitea run's number to its id.

Gitea 1.25 shows a write collaborator the numbers of a repository's runs but not their ids, and its API
takes only ids. Ids count all runs on the server and numbers those of one repository, so both rise together:
a run's id lies between those of its known neighbours, and is found by trying the ids in between.
"""

from collections.abc import Callable

from flakebot.forges.errors import NotFound, RetryLater

# About ten seconds of requests. The next call carries on where this one stopped.
MAX_TRIES = 1000


class RunIds:
    def __init__(self) -> None:
        self._ids = {0: 0}
        self._tried: dict[tuple[int, int], int] = {}

    def learn(self, number: int, run_id: int) -> None:
        self._ids[number] = run_id

    def knows(self, number: int) -> bool:
        return number in self._ids

    def find(self, number: int, number_of: Callable[[int], int | None]) -> int:
        """`number_of` gives None for an id that belongs to another repository."""
        for _ in range(MAX_TRIES):
            if number in self._ids:
                return self._ids[number]
            known = list(self._ids)
            below = max(n for n in known if n < number)
            above = min((n for n in known if n > number), default=None)
            downward = above is not None and (below == 0 or above - number < number - below)
            start = above if above is not None and downward else below
            tried = self._tried.get((number, start), 0)
            guess = self._ids[start] + number - start + (-tried if downward else tried)
            if guess <= self._ids[below] or (above is not None and guess >= self._ids[above]):
                raise NotFound(f"run number {number} has been deleted")
            if (found := number_of(guess)) is not None:
                self.learn(found, guess)
            self._tried[number, start] = tried + 1
        raise RetryLater(f"still looking for the id of run number {number}", after=1.0)
