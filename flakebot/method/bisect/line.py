"""The search along one row of commits: try the most telling one, until one answer stands out."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flakebot.method.bisect.commits import Commits
from flakebot.model.bisection import CommitChance, LoggedCommit
from flakebot.model.trial import Seeds, Tally
from flakebot.stats.changepoint import Belief
from flakebot.stats.compare import p_higher

WRONG = 0.01
"""The chance that a whole bisection names a commit which fails no more often than its parent."""
# The belief at which a commit is put to the test, and at which the answer is that none is to blame.
LIKELY, SURE = 0.9, 0.99
NO_RISE = 0.15
"""The prior belief in that answer."""
TRUST_IN_REPLAYS = 0.95
FIRST_STEP = 8
"""How far back the search may go at first, if no commit is known to be good. It then doubles."""
# With this many commits skipped and none between them that ran, the others between them are not tried.
HOPELESS = 6
SIZES = [2**power for power in range(15)]
ROUND_SECONDS = 0.05
"""What choosing and starting a round of trials costs."""


@dataclass(frozen=True, slots=True)
class Ending:
    candidates: tuple[CommitChance, ...]
    """Empty if the rate never rose."""
    before: LoggedCommit
    after: LoggedCommit
    counts: tuple[Tally, Tally]
    """On those two."""
    settled: bool


def significance_levels() -> Iterator[float]:
    """One for each look at a comparison. However many are taken, they sum to less than `WRONG`."""
    return (WRONG / (look * (look + 1)) for look in itertools.count(1))


class Line:
    def __init__(
        self, commits: Commits, line: Sequence[LoggedCommit], bounded: bool, levels: Iterator[float]
    ) -> None:
        self._commits, self._line, self._bounded, self._levels = commits, line, bounded, levels
        # With no bound, a recent commit is the likelier: an old flake would have been met before.
        weights = np.array([1.0 if bounded else 1 / (FIRST_STEP + age) for age in range(len(line) - 1)][::-1])
        self._prior = np.array([NO_RISE, *(1 - NO_RISE) * weights / weights.sum()])
        self._pair: tuple[LoggedCommit, LoggedCommit] | None = None
        self._runs = 0

    def follow(self, seeds: Sequence[Seeds]) -> None:
        """Lean towards the commit from which these seeds fail. It may only have shifted the random stream."""
        tallies: defaultdict[LoggedCommit, Tally] = defaultdict(Tally)
        time, commit, runs = self._commits.budget.part(self._commits.budget.left / 3), self._line[-1], 4
        while time.left:
            tallies[commit] += self._commits.replay(commit, seeds, runs)
            if not tallies[self._line[-1]].failures:
                return
            places, belief = self._believe(tallies)
            if belief.chances.max() >= LIKELY:
                hint = np.zeros(len(self._line))
                hint[places] = belief.chances
                self._prior = TRUST_IN_REPLAYS * hint + (1 - TRUST_IN_REPLAYS) * self._prior
                return
            commit, runs = self._most_telling(places, belief, tallies)

    def search(self) -> Ending:
        line = self._line
        while True:
            tallies = self._commits.tallies
            places, belief = self._believe(tallies)
            best = int(belief.chances.argmax())
            sure = belief.chances[best] >= (LIKELY if best else SURE)
            oldest = next(i for i in places if tallies.get(line[i], Tally()).runs)
            untried = self._untried_before(oldest)
            if (sure and not best and not untried) or not self._commits.budget.left:
                counts = tallies[line[oldest]], tallies[line[-1]]
                candidates = () if sure and not best else self._candidates(places, belief)
                return Ending(candidates, line[oldest], line[-1], counts, not candidates)
            if not sure:
                self._commits.sample(*self._most_telling(places, belief, tallies))
            elif not best:
                self._commits.sample(line[untried[len(untried) // 2 if untried[0] else 0]], 2)
            elif ending := self._confirm(places[best - 1], places[best], belief.rates(best)):
                return ending

    def _believe(self, tallies: Mapping[LoggedCommit, Tally]) -> tuple[list[int], Belief]:
        """Only about the places of commits that may run. One stands also for those just before it."""
        places = np.flatnonzero(self._chances_to_run()).tolist()
        prior = np.add.reduceat(self._prior, [0, *(place + 1 for place in places[:-1])])
        return places, Belief([tallies.get(self._line[i], Tally()) for i in places], prior.tolist())

    def _chances_to_run(self) -> np.ndarray:
        """Commits that do not build come in stretches."""
        skipped, tallies = self._commits.skipped, self._commits.tallies
        known = {i: c not in skipped for i, c in enumerate(self._line) if c in skipped or c in tallies}
        known = {0: True} | known
        chances = np.maximum(np.interp(range(len(self._line)), list(known), list(known.values())), 0.1)
        for runs, group in itertools.groupby(known, known.get):
            stretch = list(group)
            if not runs:
                chances[slice(stretch[0], stretch[-1] + 1) if len(stretch) >= HOPELESS else stretch] = 0
        return chances

    def _most_telling(
        self, places: list[int], belief: Belief, tallies: Mapping[LoggedCommit, Tally]
    ) -> tuple[LoggedCommit, int]:
        """The commit and the number of trials with the most expected information for each second."""
        commits, line = self._commits, self._line
        worth = self._chances_to_run()
        if not self._bounded:  # Old commits take longer to set up, and are less like today's.
            reached = next(i for i, c in enumerate(line) if c in tallies or c in commits.skipped)
            worth[: max(len(line) - 1 - max(2 * (len(line) - 1 - reached), FIRST_STEP), 0)] = 0
        start = np.array([ROUND_SECONDS + commits.opening * (not commits.is_open(line[i])) for i in places])
        sizes = [runs for runs in SIZES if runs == 1 or runs * commits.pace <= commits.budget.left / 4]
        gains = np.array([belief.information(runs) / (start + runs * commits.pace) for runs in sizes])
        size, place = np.unravel_index(((gains + 1e-12) * worth[places]).argmax(), gains.shape)
        return line[places[place]], sizes[size]

    def _untried_before(self, place: int) -> range:
        """Back to the line's start, or to a commit that was skipped."""
        skipped = (i for i in reversed(range(place)) if self._line[i] in self._commits.skipped)
        return range(next(skipped, -1) + 1, place)

    def _confirm(self, before: int, after: int, rates: tuple[float, float]) -> Ending | None:
        """One look at fresh counts of both. It keeps to `WRONG` even where the model is wrong."""
        commits, pair = self._commits, (self._line[before], self._line[after])
        if pair != self._pair or not all(map(commits.is_open, pair)):
            commits.start_afresh(*pair)
            self._pair, self._runs = pair, 0
        if not all(commits.is_open(commit) and commit not in commits.skipped for commit in pair):
            return None
        level = next(self._levels)
        self._runs = 2 * self._runs or _runs_to_show(rates, level)
        old, new = commits.compare(*pair, self._runs)
        if p_higher(new, old) > level or any(commit in commits.skipped for commit in pair):
            return None
        candidates = self._candidates(*self._believe(commits.tallies), range(before + 1, after + 1))
        likely = sum(each.probability for each in candidates) >= LIKELY
        return Ending(candidates, *pair, (old, new), True) if likely else None

    def _candidates(
        self, places: list[int], belief: Belief, among: range | None = None
    ) -> tuple[CommitChance, ...]:
        """The likeliest first. Commits that cannot be told apart share their chance."""
        chances = {
            i: float(chance) / (place - earlier)
            for (earlier, place), chance in zip(itertools.pairwise(places), belief.chances[1:], strict=True)
            for i in range(earlier + 1, place + 1)
        }
        ranked = sorted(among or chances, key=lambda i: -chances.get(i, 0))
        if not among:
            missing = 1 - np.cumsum([belief.chances[0], *(chances[i] for i in ranked)])
            ranked = ranked[: max(int((missing > 1 - SURE).sum()), 1)]
        return tuple(CommitChance(self._line[i], chances.get(i, 0)) for i in ranked)


def _runs_to_show(rates: tuple[float, float], level: float) -> int:
    """With room to spare, since every further look is held to a stricter level."""
    runs = 6
    while runs < SIZES[-1]:
        old, new = (Tally(round(rate * runs), runs) for rate in rates)
        if p_higher(new, old) < level / 10:
            break
        runs += runs // 4
    return runs
