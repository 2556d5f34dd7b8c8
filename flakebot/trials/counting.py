"""A growing count of trials under one condition, at the cheapest isolation that gives the right rate.

Cheap trials are blind to some causes and invent others. So a share of the trials runs at each dearer
kind, and when the rates disagree the cheaper counts are thrown away.

A count also moves to forks on a draw that only the first trial of a batch makes, or on a failure that does
not repeat outside its batch or inside one. It moves to fresh processes on data drawn or a thread started at
import, on a hang or a crash, and on an outcome that only a fresh process repeats. With more failures side by
side than alone, trials run one at a time.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from flakebot.model.condition import Condition
from flakebot.model.failure import BUILD, CRASH, HANG, Signature
from flakebot.model.interventions import WatchDraws
from flakebot.model.schedules import Paused
from flakebot.model.trial import Isolation, Order, Outcome, Seeds, Tally, Trial
from flakebot.trials.audit import Agreement, agreement, cached_draws, draws_unseeded
from flakebot.trials.counts import Counts
from flakebot.trials.source import Revision
from flakebot.trials.trials import Trials

# Rounds grow, because workers wait for each other at the end of one.
ROUND_SECONDS, LONGEST_ROUND_SECONDS = 0.6, 1.5
# Beside burners, starting a batch takes as long as a short round would.
SECONDS_FOR_A_BURNER = 0.25
LARGEST_ROUND = 5000
"""For each job."""
FIRST_ROUND = 6
# After the first controls, each dearer kind gets this share of the time.
CONTROL_SHARE = 0.06
# A test that has been skipped in so many trials, or for so many seconds, is not going to run.
MOST_SKIPS, SKIPPING_SECONDS = 60, 10.0


class Controls(NamedTuple):
    """The fresh processes that come first: this many, or as many as start within the time."""

    runs: int
    seconds: float = math.inf


USUAL_CONTROLS, NO_CONTROLS = Controls(8, 1.2), Controls(0)


class Kind(NamedTuple):
    isolation: Isolation
    solo: bool


class AuditedCount:
    def __init__(
        self,
        trials: Trials,
        condition: Condition,
        revisions: Sequence[Revision] = (),
        *,
        cheapest: Isolation | None = None,
        controls: Controls = USUAL_CONTROLS,
        first: Seeds | None = None,
    ) -> None:
        """`cheapest` overrules the signs that call for dearer trials, but not a disagreement of rates.

        `first` are the seeds of the first trial.
        """
        self.trials, self.revisions = trials, tuple(revisions) or (trials.subject,)
        offered, order = trials.runner.isolations, list(Isolation)
        self._kinds = [kind for kind in offered if not cheapest or order.index(kind) >= order.index(cheapest)]
        self._condition, self._controls, self._heed_signs = condition, controls, cheapest is None
        self._first = [first] if first else []
        self._row = trials.source.dice.row(f"{trials.test} {self.revisions} {condition.words}")
        self._used: defaultdict[Kind, array[int]] = defaultdict(lambda: array("I"))
        self._counts: dict[Kind, list[Counts]] = {}
        self._seconds: defaultdict[Kind, float] = defaultdict(float)
        self._pace: dict[Kind, float] = {}
        self._replayed: dict[Signature, bool] = {}
        self._pass_replayed = self._batch_replayed = False
        self.notes: list[str] = []
        self.startup: dict[str, object] = {}
        """What the runner saw as a fresh process started."""
        self.draws_unseeded = False

    @property
    def condition(self) -> Condition:
        return replace(self._condition, isolation=self._kinds[0])

    @property
    def pace(self) -> float:
        """Seconds for each trial of the usual kind."""
        return min(self._pace.values(), default=0.0)

    def counts(self, side: int = 0, isolation: Isolation | None = None) -> Counts:
        kinds = sorted(self._counts, key=lambda kind: self._kinds.index(kind.isolation))
        return sum((self._counts[k][side] for k in kinds if isolation in (None, k.isolation)), Counts())

    def tally(self, signature: Signature | None = None, side: int = 0) -> Tally:
        return self.counts(side).tally(signature)

    def repeats(self, signature: Signature) -> bool:
        """Whether the failure came again when its seeds were replayed."""
        return self._replayed.get(signature, True)

    def never_runs(self, side: int = 0) -> bool:
        """One that is skipped now and then is another matter."""
        counts = self.counts(side)
        if counts.runs or not counts.why_absent:
            return counts.absent >= MOST_SKIPS * (1 + counts.runs)
        if counts.why_absent.outcome is Outcome.NOT_RUN or sum(self._seconds.values()) > SKIPPING_SECONDS:
            return counts.absent > 1
        return counts.absent >= MOST_SKIPS

    def confirmed(self, signature: Signature) -> bool:
        """Whether the failure has also come with no other trial running, and no rate is in doubt."""
        alone = self.repeats(signature) or self._tally(True, signature).failures > 0
        tried = self.counts(isolation=self._kinds[0]).runs > 0
        return tried and (alone or not self._crowded) and not self._disagreements(Agreement.DOUBTFUL)

    def successor(
        self,
        revisions: Sequence[Revision] = (),
        condition: Condition | None = None,
        controls: Controls = NO_CONTROLS,
        cheapest: Isolation = Isolation.BATCH,
        trials: Trials | None = None,
    ) -> "AuditedCount":
        """An empty count that starts from what this one learnt about isolation."""
        condition = replace(condition or self._condition, solo=self._condition.solo)
        cheapest = max(cheapest, self._kinds[0], key=list(Isolation).index)
        fresh = AuditedCount(
            trials or self.trials, condition, revisions, cheapest=cheapest, controls=controls
        )
        fresh._replayed = {signature: True for signature in self._replayed if self.confirmed(signature)}
        fresh.startup, fresh._batch_replayed = self.startup, self._batch_replayed
        return fresh

    def include(self, trial: Trial) -> None:
        """Count a trial from a fresh process that ran before the count began."""
        self._take(Kind(self._kinds[-1], self._condition.solo), [[trial]])

    def extend(
        self,
        runs: float = math.inf,
        seconds: float = math.inf,
        *,
        limit: float = math.inf,
        until: Callable[[Trial], bool] | None = None,
        step: str = "",
        fresh: bool = False,
    ) -> None:
        """Up to `runs` in all. No round starts after `seconds`, and trials are cut short at `limit`.

        With `fresh`, every trial is a process of its own.
        """
        time = self.trials.budget.part(min(seconds, limit))
        while time.left:
            counts = self.counts()
            found = until and any(until(ran[0]) for ran in counts.failing.values())
            if found or counts.runs >= runs or self.never_runs():
                return
            kind = Kind(self._kinds[-1], self._condition.solo) if fresh else self._next_kind()
            self._round(kind, runs - counts.runs, seconds - time.spent, limit - time.spent, until)
            if step:
                other = self.tally(side=1) if len(self.revisions) > 1 else None
                self.trials.show(
                    step, self.tally(), other, self.tally().runs / runs if len(self.revisions) == 1 else 0
                )

    def try_seeds(self, seeds: Seeds) -> None:
        """Count one trial with these seeds."""
        self._first = [seeds]
        self._round(Kind(self._kinds[0], self._condition.solo), 1, math.inf, math.inf, None)

    def leave(self, isolation: Isolation, why: str) -> None:
        """Stop using this kind and all cheaper ones, and forget what they counted."""
        if isolation in self._kinds[:-1]:
            self._kinds = self._kinds[self._kinds.index(isolation) + 1 :]
            self._forget(lambda kind: kind.isolation not in self._kinds)
            # The next kind may invent the same failure in a way of its own, so it is replayed again there.
            self._replayed = {signature: True for signature, came in self._replayed.items() if came}
            self.notes.append(f"Trials moved to `{self._kinds[0]}` isolation: {why}.")

    def go_solo(self) -> None:
        if not self._condition.solo:
            self._condition = replace(self._condition, solo=True)
            self._forget(lambda kind: not kind.solo)
            self.notes.append("Trials ran one at a time: side by side, they disturb each other.")

    def _forget(self, unwanted: Callable[[Kind], bool]) -> None:
        for kind in filter(unwanted, list(self._used)):
            self._row.give_back(self._used.pop(kind))
        for record in (self._counts, self._pace):
            for kind in filter(unwanted, list(record)):
                del record[kind]

    def _next_kind(self) -> Kind:
        solo = self._condition.solo
        usual, fresh = Kind(self._kinds[0], solo), Kind(self._kinds[-1], solo)
        controls = self.counts(isolation=fresh.isolation)
        # An included trial took its time before the count began.
        spent = max(self._seconds[fresh], self.trials.startup / 2 if controls.runs else 0.0)
        if controls.runs + controls.absent < self._controls.runs and spent < self._controls.seconds:
            return fresh
        if doubts := self._disagreements(Agreement.DOUBTFUL):
            # The kind with the fewer trials holds the doubt. That is nearly always the dearer one.
            return min(
                reversed(doubts[0]),
                key=lambda kind: self._counts[kind][0].runs if kind in self._counts else 0,
            )
        total = sum(self._seconds.values())
        dearer = self._kinds[1:-1] if self._condition.one_core else self._kinds[1:]
        for kind in (Kind(isolation, solo) for isolation in dearer):
            # A round of fresh processes is long, so its own time must fit in the share too.
            coming = max(self._pace.get(kind, 0) * self.trials.source.jobs, 0.3) if kind == fresh else 0.0
            if self._seconds[kind] + coming <= CONTROL_SHARE * total and (
                kind not in self._pace or usual in self._pace
            ):
                return kind
        unexplained = [s for s, replayed in self._replayed.items() if not replayed and self.tally(s).failures]
        alone = Kind(usual.isolation, True)
        if self._crowded and any(not self._tally(True, s).failures for s in unexplained):
            return alone if self._seconds[alone] <= self._seconds[usual] else usual
        return usual

    @property
    def _pressed(self) -> bool:
        return self._condition.load > self.trials.natural().load or bool(self._condition.get(Paused))

    @property
    def _crowded(self) -> bool:
        return not self._condition.solo and self.trials.source.jobs > 1

    def _round(
        self, kind: Kind, wanted: float, seconds: float, limit: float, until: Callable[[Trial], bool] | None
    ) -> None:
        jobs = 1 if kind.solo else self.trials.source.jobs
        # A first round of forks uses every worker on every side, so that they all start at once.
        least = math.ceil(jobs / len(self.revisions)) if kind.isolation is Isolation.PROCESS else jobs
        done = self._counts[kind][0].runs + self._counts[kind][0].absent if kind in self._counts else 0
        span = min(max(ROUND_SECONDS, self._seconds[kind]), LONGEST_ROUND_SECONDS, seconds)
        if kind.isolation is not self._kinds[0]:
            span = min(ROUND_SECONDS, seconds) / 4
        if kind.isolation is Isolation.BATCH:
            span = max(span, SECONDS_FOR_A_BURNER * min(self._condition.load, 8))
            span = max(span, min(self.trials.shortest_batch, seconds))
        size = (
            min(span / self._pace[kind], 8 * done + least, LARGEST_ROUND * jobs)
            if kind in self._pace
            else least
        )
        condition = replace(self._condition, isolation=kind.isolation, solo=kind.solo)
        first_batch = kind.isolation is Isolation.BATCH and kind not in self._pace and self._controls.runs > 0
        if first_batch and self.trials.can(WatchDraws):
            condition = condition.plus(WatchDraws())
            size = FIRST_ROUND * jobs if self.trials.slowest < ROUND_SECONDS else size
        size = int(min(max(size // least, 1) * least, wanted))

        started = self.trials.budget.spent
        drawn = self._row.take(size - len(self._first), kind.isolation)
        seeds, self._first = [*self._first, *drawn], []
        ran = self.trials.run_on(self.revisions, condition, seeds, limit, until, finish=True)
        took = self.trials.budget.spent - started
        used = {trial.seeds.test for side in ran for trial in side}
        self._used[kind].extend(each.test for each in drawn if each.test in used)
        self._row.give_back(each.test for each in drawn if each.test not in used)
        # A first round also pays for starting the workers.
        self._seconds[kind] += took if kind in self._pace or kind.isolation is Isolation.PROCESS else 0.001
        if ran[0]:
            once = max(t.set_up for t in ran[0]) if kind.isolation is Isolation.BATCH else 0.0
            self._pace[kind] = max(took - once, took / 100) / len(ran[0])
            if not done and kind.isolation is not Isolation.PROCESS:
                # Without the workers' start. A trial's own time leaves out the tests that ran before it.
                alone = self._condition.order is Order.ALONE
                own = max(t.seconds + ran[0][-1].set_up for t in ran[0])
                most = 2 * own if alone else max(took - self.trials.startup, 0)
                self._pace[kind] = min(self._pace[kind], 0.01 + most)
        self._take(kind, ran)

    def _take(self, kind: Kind, ran: list[list[Trial]]) -> None:
        self._count(kind, ran)
        self._read_signs(kind, ran[0])
        self._replay_new_failures(kind, ran[0])
        self._replay_a_pass()
        self._replay_in_a_batch()
        for cheap, dear in self._disagreements(Agreement.DIFFERENT):
            self._distrust(cheap, dear)

    def _count(self, kind: Kind, ran: list[list[Trial]]) -> None:
        counts = [Counts.of(*ran), *map(Counts.of, ran[1:])]
        earlier = self._counts.get(kind) or [Counts() for _ in ran]
        self._counts[kind] = [old + new for old, new in zip(earlier, counts, strict=True)]

    def _read_signs(self, kind: Kind, ran: list[Trial]) -> None:
        if kind.isolation is Isolation.BATCH and (site := cached_draws(ran)):
            self.leave(Isolation.BATCH, f"the draw at `{site}` is made once in a process, and then reused")
        self.draws_unseeded = self.draws_unseeded or draws_unseeded(ran)
        if (
            ran
            and kind.isolation is Isolation.PROCESS
            and isinstance(startup := ran[0].seen.get("startup"), dict)
        ):
            self.startup = startup
            if self._heed_signs and startup.get("threads"):
                self.leave(Isolation.FORK, "a thread starts as the tests are imported")
            elif self._heed_signs and startup.get("drew"):
                self.leave(Isolation.FORK, "random data is drawn as the tests are imported")

    def _replay_new_failures(self, kind: Kind, ran: list[Trial]) -> None:
        """A failure that its seed repeats, in its own process with nothing beside it, is the test's."""
        for trial in ran:
            if trial.failure and trial.failure.signature not in self._replayed and kind in self._counts:
                self._replay(trial.failure.signature, trial.seeds, kind.isolation)

    def _replay(self, signature: Signature, seeds: Seeds, seen_in: Isolation) -> None:
        def repeats(isolation: Isolation, seeds: Seeds, times: int = 1) -> list[bool]:
            again = self.trials.run(replace(self._condition, isolation=isolation, solo=True), [seeds] * times)
            return [trial.failure is not None and trial.failure.signature == signature for trial in again]

        if signature.kind in (HANG, CRASH, BUILD):
            if signature.kind != BUILD:
                self.leave(Isolation.FORK, "a fork can hang or crash where a fresh process would not")
            return
        if self._kinds[0] is Isolation.PROCESS:
            # A slow test has no trial to spare. Its repro is the replay.
            self._replayed[signature] = (
                not self._crowded or self.trials.slow or any(repeats(Isolation.PROCESS, seeds))
            )
            return
        if not self._pace.keys() - {Kind(Isolation.PROCESS, self._condition.solo)}:
            self._replayed[signature] = False
            self._round(Kind(Isolation.FORK, self._condition.solo), math.inf, math.inf, math.inf, None)
        shared = self.trials.seeds(1, Isolation.FORK)[0]._replace(test=seeds.test)
        tries = 4 if seen_in is Isolation.PROCESS and self.trials.slowest < ROUND_SECONDS else 1
        self._replayed[signature] = any(repeats(Isolation.FORK, shared, tries))
        if not self.trials.budget.left:
            return
        if self._replayed[signature]:
            # Forks are spared the imports that earlier ones made, which a test may notice.
            unseen = seen_in is not Isolation.PROCESS and self._condition.order is Order.ALONE
            if (
                unseen
                and repeats(Isolation.PROCESS, seeds) == [False]
                and all(repeats(Isolation.FORK, seeds, 6))
                and repeats(Isolation.PROCESS, seeds, 2) == [False, False]
            ):
                self.leave(Isolation.FORK, "a failure repeats in a fork, and not in a fresh process")
            return
        # As many in a row as the forks had tries, or an unseeded flake would do this by luck.
        in_a_row = (any(repeats(Isolation.PROCESS, seeds)) for _ in range(max(tries, 2)))
        if seen_in is Isolation.PROCESS and all(in_a_row):
            self._replayed[signature] = True
            self.leave(Isolation.FORK, "a failure repeats in a fresh process, and not in a fork")
        # Under added load or pauses no seed repeats a failure, and batches have been tried without them.
        elif seen_in is Isolation.BATCH and not self._pressed:
            self.leave(Isolation.BATCH, "a failure in a batch did not repeat in a process of its own")

    def _replay_a_pass(self) -> None:
        """Forks that mostly fail where a fresh process passed may share a hash seed or a used database."""
        if self._kinds[0] is Isolation.PROCESS or self._pass_replayed:
            return
        for i, side in enumerate(self.revisions):
            fresh, every = self.counts(i, Isolation.PROCESS), self.counts(i)
            cheap = every.tally() - fresh.tally()
            passed = next(iter(fresh.passing), None) or self.trials.fresh_pass(side, self._condition)
            if passed and cheap.failures > 2 * cheap.passes:
                self._pass_replayed = True
                seeds = Seeds(passed.seeds.test, *self.trials.source.dice.shared)
                forked = replace(self._condition, isolation=Isolation.FORK)
                (again,) = self.trials.run_on([side], forked, [seeds] * 8, until=lambda t: not t.failure)
                if again and all(trial.failure for trial in again):
                    self.leave(Isolation.FORK, "a seed that passes in a fresh process fails in a fork")
                return

    def _replay_in_a_batch(self) -> None:
        """A seed that fails in a fork must also fail after a pass, or something in the batch is cached."""
        counts, trials = self.counts(), self.trials
        repeated = [ran[0] for signature, ran in counts.failing.items() if self._replayed.get(signature)]
        if self._kinds[0] is not Isolation.BATCH or self._batch_replayed or not (repeated and counts.passing):
            return
        self._batch_replayed = True
        passing, failing = (
            Seeds(trial.seeds.test, *trials.source.dice.shared) for trial in (counts.passing[0], repeated[0])
        )
        alone = replace(self._condition, isolation=Isolation.BATCH, solo=True)
        if [trial.outcome for trial in trials.run(alone, [passing, failing])] == [Outcome.PASSED] * 2:
            forks = trials.run(alone.unbatched(), [failing] * 4)
            if forks and all(trial.failure for trial in forks):
                self.leave(Isolation.BATCH, "a seed that fails in a fork passes after another in a batch")

    def _tally(self, solo: bool, signature: Signature | None = None) -> Tally:
        return sum((c[0].tally(signature) for kind, c in self._counts.items() if kind.solo == solo), Tally())

    def _disagreements(self, how: Agreement) -> list[tuple[Kind, Kind]]:
        """Pairs of a cheaper and a dearer kind."""
        solo = self._condition.solo
        pairs = [
            (Kind(self._kinds[0], solo), Kind(dear, solo))
            for dear in reversed(self._kinds[1:])
            for side in range(len(self.revisions))
            if agreement(self.counts(side, self._kinds[0]).tally(), self.counts(side, dear).tally()) is how
        ]
        crowded, alone = self._tally(False), self._tally(True)
        if self._crowded and crowded.rate > alone.rate and agreement(crowded, alone) is how:
            pairs.append((Kind(self._kinds[0], False), Kind(self._kinds[0], True)))
        return pairs

    def _distrust(self, cheap: Kind, dear: Kind) -> None:
        if cheap.solo != dear.solo:
            self.go_solo()
        elif cheap.isolation in self._kinds:
            tallies = [self.counts(0, kind.isolation).tally() for kind in (cheap, dear)]
            self.leave(
                cheap.isolation,
                f"`{cheap.isolation}` failed {tallies[0]} and `{dear.isolation}` {tallies[1]}",
            )

    def give_up_what_is_in_doubt(self) -> bool:
        """With no runs left to settle a doubt, the dearer kind wins if repeating the count is affordable."""
        for cheap, dear in self._disagreements(Agreement.DOUBTFUL):
            if self._pace.get(dear, 0) * self.counts().runs < min(self.trials.budget.left / 4, 60):
                self._distrust(cheap, dear)
                return True
        if self._fails_only_in_a_crowd():
            self.go_solo()
            return True
        return False

    def _fails_only_in_a_crowd(self) -> bool:
        """A common failure that never came alone gets enough trials alone to show it, uncounted."""
        crowded = self._tally(False)
        if not self._crowded or crowded.rate < 0.05 or any(map(self.confirmed, self.counts().failing)):
            return False
        wanted = math.ceil(8 / crowded.rate)
        alone = self.trials.run(
            replace(self.condition, solo=True), wanted, self.trials.budget.left / 4, lambda t: bool(t.failure)
        )
        return len(alone) == wanted and not any(trial.failure for trial in alone)
