"""What a JUnit file, an archive or a job log says about a run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

from flakebot.model.failure import CRASH, HANG, Failure, Signature
from flakebot.model.question import Question, Replay
from flakebot.model.trial import Outcome

FAILING = frozenset({Outcome.FAILED, Outcome.CRASHED, Outcome.TIMED_OUT})

MAX_MESSAGE = 4000
MAX_VARIANTS = 20

RACE = "race"
"""The kind of a failure that a race detector reports."""


class Tentative(str):
    """A reason for `cut_short` that is lifted if the project's files show that no test was left."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Case:
    """One entry, as written. A test that was retried may have several."""

    test: str
    """The best id that the text alone gives. `reading.resolve` makes it one that the runner accepts."""
    outcome: Outcome
    seconds: float = 0.0
    failure: Failure | None = None
    """Set when the test failed, and when it passed only on a retry."""
    flaky: bool = False
    """It failed and then passed, within the run."""
    replay: Replay = Replay()
    runner: str = ""
    """`pytest`, `cargo` or `go`, where the text shows which."""
    group: str = ""
    """JUnit's `classname`, a Go package or a Rust test target."""
    name: str = ""
    """The name within the group. Empty when the group as a whole failed."""
    echo: bool = False
    """It failed only because a subtest did."""
    ordered: bool = False
    """`replay.before` is just what its process ran. A JUnit file mixes workers, and dots name only files."""

    @property
    def failed(self) -> bool:
        return self.outcome in FAILING

    def question(self) -> Question:
        if self.failure is None:
            return Question(self.test, None, self.replay)
        return Question(self.test, self.failure.signature, self.replay, message=self.failure.message)


@dataclass(frozen=True, slots=True)
class Incident:
    """A sign in the log that the machine failed, and not a test."""

    kind: str
    """`out of memory`, `disk full`, `runner lost`, `name resolution` or `registry error`."""
    line: str
    """Untrusted text."""


@dataclass(frozen=True, slots=True)
class Unreadable:
    name: str
    reason: str
    foreign: bool = False
    """It is sound, but no test report. Otherwise it may hide failures."""

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


@dataclass(frozen=True, slots=True)
class Report:
    cases: tuple[Case, ...] = ()
    infrastructure: tuple[Incident, ...] = ()
    cut_short: str = ""
    """Why some tests never ran, or are missing here. Empty when nothing shows that."""
    unreadable: tuple[Unreadable, ...] = ()

    @property
    def failures(self) -> tuple[Case, ...]:
        """Each distinct failure once. A pass of the same name never cancels one: it may be another test."""
        found: dict[str, list[Case]] = {}
        for case in self.cases:
            if case.failed and case.failure and not case.echo:
                _keep(found.setdefault(case.test, []), case)
        seconds = {case.test: case.seconds for case in self.cases if case.seconds} if found else {}
        return tuple(_timed(case, seconds) for variants in found.values() for case in variants)


def _keep(variants: list[Case], case: Case) -> None:
    """A JUnit file and a log may hold the same failure, and each knows something that the other does not."""
    for place, known in enumerate(variants[:MAX_VARIANTS]):
        if known.failure and case.failure and known.failure.signature.matches(case.failure.signature):
            variants[place] = replace(
                known,
                seconds=known.seconds or case.seconds,
                failure=_merge_failures(known.failure, case.failure),
                replay=_merge_replays(known, case),
                ordered=known.ordered or case.ordered,
            )
            return
    variants.append(case)


def _merge_failures(first: Failure, second: Failure) -> Failure:
    a, b = first.signature, second.signature
    signature = Signature(a.test, a.kind or b.kind, a.function or b.function, a.statement or b.statement)
    placed = first if first.file else second
    return Failure(signature, max(first.message, second.message, key=len), placed.file, placed.line)


def _merge_replays(first: Case, second: Case) -> Replay:
    def precision(case: Case) -> tuple[bool, bool, bool]:
        before = case.replay.before
        return case.ordered, bool(before) and "::" in before[0], bool(before)

    a, b = (case.replay for case in sorted((first, second), key=precision, reverse=True))
    return Replay(
        a.before,
        b.seed if a.seed is None else a.seed,
        b.hash_seed if a.hash_seed is None else a.hash_seed,
        a.options or b.options,
        a.seconds or b.seconds,
        a.seconds_before,
        a.time or b.time,
        a.distribution or b.distribution,
    )


def _timed(case: Case, seconds: Mapping[str, float]) -> Case:
    replay = case.replay
    before = max(replay.seconds_before, sum(seconds.get(test, 0.0) for test in replay.before))
    return replace(
        case, replay=replace(replay, seconds=replay.seconds or case.seconds, seconds_before=before)
    )


def firmer(first: str, second: str) -> str:
    """Of two reasons for `cut_short`, one that is not lifted while the other holds."""
    if (first and not isinstance(first, Tentative)) or second in ("", first):
        return first
    return f"{first}; {second}" if first and isinstance(second, Tentative) else second


def combine(reports: Iterable[Report]) -> Report:
    parts = list(reports)
    return Report(
        tuple(case for part in parts for case in part.cases),
        tuple(dict.fromkeys(incident for part in parts for incident in part.infrastructure)),
        reduce(firmer, (part.cut_short for part in parts), ""),
        tuple(file for part in parts for file in part.unreadable),
    )


def outcome_of(failure: Failure) -> Outcome:
    return {CRASH: Outcome.CRASHED, HANG: Outcome.TIMED_OUT}.get(failure.signature.kind, Outcome.FAILED)


def clip(message: str) -> str:
    message = message.strip()
    return message if len(message) <= MAX_MESSAGE else message[:MAX_MESSAGE] + "…"
