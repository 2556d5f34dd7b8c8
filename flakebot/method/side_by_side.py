"""Looking for a test that uses the same port or path, and that breaks this one when xdist overlaps them.

It keeps to `--dist loadfile`, `loadscope` and `loadgroup`: a test that CI never runs beside the other is
sound, and a change that adds `-n` is at fault. A collision counts once xdist itself has shown it, and the
repro is that xdist run. In a proof each commit follows its own xdist settings.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from flakebot.causes.samples import readings
from flakebot.method.repro import run_repro
from flakebot.model.beside import Beside, Hold, Resource, WatchResources
from flakebot.model.condition import After, Condition, InOrder
from flakebot.model.errors import CannotRun
from flakebot.model.interventions import WholeSuite
from flakebot.model.question import Replay
from flakebot.model.trial import Outcome, Trial
from flakebot.probe.distribution import PORT, SERIAL
from flakebot.reports.sites import files_of
from flakebot.runners.protocol import Recipe
from flakebot.trials.budget import Budget
from flakebot.trials.trials import Trials

# Of the tests that share the same resources with this one, and of the lines at which a pair is held.
MOST_ALIKE, MOST_HOLDS = 4, 12
# A trial that takes this share of the budget is not spent on a mere precaution.
DEAR_SHARE = 0.04
ASKS_FOR_WORKERS = re.compile(r"\s-n[ =]?(auto|logical|\d|\$)|--numprocesses|--dist\b|--parallel(?!-)")


@dataclass(frozen=True, slots=True)
class Usage:
    """What one run of a test used."""

    test: str
    seconds: float
    uses: Mapping[str, Any]
    lines: list[Any]
    unit: str | None
    """Tests with the same one go to one worker. None if there is only one worker."""
    has_workers: bool
    """Whether the project's settings ask for them."""

    @classmethod
    def of(cls, test: str, trial: Trial) -> "Usage | None":
        try:
            return cls(test, trial.seconds, **readings([trial], WatchResources)[0])
        except (LookupError, TypeError):
            return None

    @property
    def exclusive(self) -> bool:
        """Whether it takes something that every copy of the project has in common."""
        return any(use["writes"] and name.startswith((PORT, "/")) for name, use in self.uses.items())

    @property
    def writes_in_tree(self) -> bool:
        return any(use["writes"] and not name.startswith((PORT, "/", "$")) for name, use in self.uses.items())

    def shared_with(self, other: "Usage") -> dict[str, str]:
        """Its resources, each with the same one of the other's or, failing any, one above or below it."""
        written = [name for name, use in other.uses.items() if use["writes"]]
        same = {
            name: name
            for name, use in self.uses.items()
            if name in other.uses and (use["writes"] or name in written or name.startswith(PORT))
        }
        return same or {
            ours: theirs
            for ours in self.uses
            for theirs in written
            if (theirs.rpartition("/")[0] or ".") == ours or ours.startswith(f"{theirs}/")
        }

    def holds(self, names: list[str]) -> Iterator[tuple[int, Hold]]:
        """The lines that follow a use of these, each with its distance from the last."""
        uses = [at for name in names for at in self.uses[name]["after"]]
        for at, (file, line, statement) in enumerate(self.lines):
            if distances := [at - use for use in uses if use <= at]:
                yield min(distances), Hold(self.test, str(file), int(line), str(statement))


def takes_turns(trials: Trials, first: Trial | None) -> bool:
    """Whether trials of the test would disturb each other. A slow test is asked only on a sign of that."""
    if trials.source.jobs == 1 or not first or first.outcome is Outcome.TIMED_OUT:
        return False
    sign = first.failure is not None and first.failure.signature.kind == "OSError"
    if trials.slowest > trials.budget.total * DEAR_SHARE and not sign:
        return False
    own = _own_usage(trials, WatchResources(), trials.budget.left / 5)
    return own is not None and own.exclusive


def _own_usage(trials: Trials, watch: WatchResources, seconds: float) -> Usage | None:
    alone = replace(trials.natural(), isolation=trials.unbatched).plus(watch)
    ran = trials.run(alone, 1, seconds) if trials.can(WatchResources) else []
    return Usage.of(trials.test, ran[0]) if ran else None


def find_collision(
    trials: Trials, replay: Replay, wanted: Callable[[Trial], bool], time: Budget
) -> Condition | None:
    """A condition under which the test has failed, with xdist itself too."""
    if replay.distribution == SERIAL:
        return None
    in_ci = "" if _may_change_the_command(trials) else replay.distribution
    own = _own_usage(trials, WatchResources(in_ci, lines=True), time.left)
    if not own or own.unit is None or not own.uses:
        return None
    # Where the settings decide, each commit follows its own.
    in_ci = "" if own.has_workers else in_ci
    trials.show("looking for tests that use the same ports and paths")
    natural = replace(trials.natural(), isolation=trials.unbatched, solo=True)

    def failure(condition: Condition) -> Trial | None:
        ran = trials.run(condition, 1, time.left)
        return next((each for each in ran if wanted(each) and each.outcome is Outcome.FAILED), None)

    for test in takewhile(lambda _: time.left, _sharers(trials, own, in_ci, time)):
        if failure(in_turn := natural.plus(After((test,)))):
            return in_turn
        other = _in_turn(
            trials, [test], (test.partition("::")[0],), WatchResources(in_ci, lines=True), time.left
        )
        for beside in _overlaps(own, other[0], in_ci) if other else ():
            if not (trial := failure(natural.plus(beside))):
                continue
            # Being held may be all that it takes to fail a test that has a time limit.
            if beside.hold.test != test and failure(
                natural.plus(replace(beside, test="", seconds=trial.seconds))
            ):
                continue
            if _fails_under_xdist(
                trials, natural.plus(beside), trial, own.writes_in_tree or other[0].writes_in_tree
            ):
                return natural.plus(beside)
            break
    return None


def _may_change_the_command(trials: Trials) -> bool:
    """A change that makes CI use xdist must not be excused by running base with it too."""
    text_of = files_of(trials.checkout.tree)
    scripts = (path for path in trials.source.changed if not path.endswith((".py", ".md", ".rst")))
    return any(ASKS_FOR_WORKERS.search(text_of(path) or "") for path in scripts)


def _in_turn(
    trials: Trials, tests: list[str], scope: tuple[str, ...], watch: WatchResources, seconds: float
) -> list[Usage]:
    seeds = trials.seeds(1, trials.unbatched)
    condition = replace(trials.natural(), isolation=trials.unbatched, solo=True)
    suite = WholeSuite({seeds[0].test: tuple(tests)})
    ran = trials.run(condition.plus(InOrder(scope=scope), suite, watch), seeds, seconds)
    return [usage for trial in ran for part in trial.parts if (usage := Usage.of(*part))]


def _sharers(trials: Trials, own: Usage, in_ci: str, time: Budget) -> Iterator[str]:
    """From the nearest. But tests in changed files come first: an old collision must not excuse a new one."""
    scopes, done = trials.runner.scopes(trials.test, trials.source.changed), {trials.test}
    changed = {posixpath.basename(path) for path in trials.source.changed}
    tried: Counter[frozenset[str]] = Counter()

    def rank(other: Usage) -> tuple[bool, int]:
        return posixpath.basename(other.test.partition("::")[0]) not in changed, -len(own.shared_with(other))

    for scope in scopes[1:] or scopes:
        try:
            tests = [test for test in trials.runner.tests(scope) if test not in done] if time.left else []
        except CannotRun:
            return
        done.update(tests)
        usages = _in_turn(trials, tests, scope, WatchResources(in_ci), time.left / 2) if tests else []
        for other in sorted(usages, key=rank):
            shared = frozenset(own.shared_with(other))
            if shared and other.unit != own.unit and tried[shared] < MOST_ALIKE:
                tried[shared] += 1
                yield other.test


def _overlaps(own: Usage, other: Usage, in_ci: str) -> Iterator[Beside]:
    """The lines nearest to a use come first: there the resource is most surely in use."""
    shared = own.shared_with(other)
    resources = tuple(
        Resource(max(pair, key=len), (str(own.uses[pair[0]]["site"]), str(other.uses[pair[1]]["site"])))
        for pair in shared.items()
    )
    holds = sorted([*other.holds(list(shared.values())), *own.holds(list(shared))], key=lambda each: each[0])
    for _, hold in holds[:MOST_HOLDS]:
        seconds = round(1 + 2 * (own if hold.test == other.test else other).seconds, 1)
        yield Beside(other.test, resources, hold, seconds, in_ci, scope=(other.test.partition("::")[0],))


def _fails_under_xdist(trials: Trials, condition: Condition, trial: Trial, leaves_files: bool) -> bool:
    """Our second process is not quite a worker, and a project may tell its workers apart in other ways."""
    command = trials.runner.repro(Recipe(trials.test, condition.fresh()))
    return bool(
        command and trial.failure and run_repro(trials, command, trial.failure, condition, leaves_files)
    )
