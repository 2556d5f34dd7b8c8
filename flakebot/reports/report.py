"""What a JUnit file, an archive or a job log says about a run."""

from collections.abc import Iterable
from dataclasses import dataclass

from flakebot.model.failure import CRASH, HANG, Failure, Signature
from flakebot.model.question import Question, Replay
from flakebot.model.trial import Outcome

FAILING = frozenset({Outcome.FAILED, Outcome.CRASHED, Outcome.TIMED_OUT})

MAX_MESSAGE = 4000


@dataclass(frozen=True, slots=True)
class Case:
    """One entry, as written. A test that was retried may have several."""

    test: str
    """The best id that the text alone gives. `ids.resolve` makes it one that the runner accepts."""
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

    @property
    def failed(self) -> bool:
        return self.outcome in FAILING

    def question(self) -> Question:
        return Question(self.test, self.failure.signature if self.failure else None, self.replay)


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
        found: dict[str, dict[Signature, Case]] = {}
        for case in self.cases:
            if case.failed and case.failure and not case.echo:
                _keep(found.setdefault(case.test, {}), case, case.failure.signature)
        return tuple(case for variants in found.values() for case in variants.values())


def _keep(variants: dict[Signature, Case], case: Case, signature: Signature) -> None:
    """A JUnit file and a log may hold the same failure. Only the log knows how to replay it."""
    first = next(iter(variants), signature)
    key = first if first.matches(signature) else signature
    if key not in variants or (variants[key].replay == Replay() and case.replay != Replay()):
        variants[key] = case


def combine(reports: Iterable[Report]) -> Report:
    parts = list(reports)
    return Report(
        tuple(case for part in parts for case in part.cases),
        tuple(dict.fromkeys(incident for part in parts for incident in part.infrastructure)),
        next((part.cut_short for part in parts if part.cut_short), ""),
        tuple(file for part in parts for file in part.unreadable),
    )


def outcome_of(failure: Failure) -> Outcome:
    return {CRASH: Outcome.CRASHED, HANG: Outcome.TIMED_OUT}.get(failure.signature.kind, Outcome.FAILED)


def clip(message: str) -> str:
    message = message.strip()
    return message if len(message) <= MAX_MESSAGE else message[:MAX_MESSAGE] + "…"
