"""What the engine concludes about a test. In its prose, `backticks` mark code and names."""

from dataclasses import dataclass
from enum import StrEnum

from flakebot.model.bisection import Bisection
from flakebot.model.failure import Failure
from flakebot.model.gap import Gap
from flakebot.model.patch import Repair, StateChange
from flakebot.model.quarantine import QuarantineEntry
from flakebot.model.trial import Tally


class Verdict(StrEnum):
    REGRESSION = "regression"
    NEW_FLAKE = "new-flake"
    FLAKE = "flake"
    BROKEN = "broken"
    INCONCLUSIVE = "inconclusive"
    NOT_REPRODUCED = "not-reproduced"
    ERROR = "error"
    QUARANTINED = "quarantined"
    """Let through because a person listed it, and not by evidence."""

    @property
    def blocks(self) -> bool:
        return self not in (Verdict.FLAKE, Verdict.BROKEN, Verdict.QUARANTINED)

    @property
    def blames(self) -> bool:
        return self in (Verdict.REGRESSION, Verdict.NEW_FLAKE)


class Proof(StrEnum):
    """The answer to "did my fix work?"."""

    FIXED = "fixed"
    STILL_FAILING = "still-failing"
    UNPROVEN = "unproven"

    @property
    def blocks(self) -> bool:
        return self is not Proof.FIXED


class Cause(StrEnum):
    RNG_RACE = "rng-race"
    TOLERANCE = "tolerance"
    TIE = "tie"
    REDUCTION_ORDER = "reduction-order"
    UNSEEDED_RNG = "unseeded-rng"
    HASH_ORDER = "hash-order"
    TEST_ORDER = "test-order"
    TIMING = "timing"
    THREAD_RACE = "thread-race"
    SHARED_RESOURCE = "shared-resource"
    CLOCK = "clock"
    TIMEZONE = "timezone"
    LOCALE = "locale"
    FILE_ORDER = "file-order"
    ROW_ORDER = "row-order"
    INFRASTRUCTURE = "infrastructure"


class Weakness(StrEnum):
    """A way to make a test fail that no ordinary run uses. It excuses nothing."""

    LEFTOVER_STATE = "leftover-state"


@dataclass(frozen=True, slots=True)
class Arm:
    """One side of a contrast: what was done, and how often the test then failed."""

    label: str
    tally: Tally


@dataclass(frozen=True, slots=True)
class Bin:
    """The trials whose error was above `low` and at most `high`. Exact zeros have a bin of their own.

    Against a floor a bin holds `low`, and not `high`.
    """

    low: float
    high: float
    count: int


@dataclass(frozen=True, slots=True)
class Forecast:
    bound: float
    failure_rate: float
    hides: float
    """The size of bug that could pass under this bound."""
    limit: bool = False
    """Whether the rate is a 95% upper limit, because the trials were too few for an estimate."""


CEILING, FLOOR = "bound", "floor"
"""What `ErrorProfile.parameter` is for a plain comparison. Against a floor, it is small values that fail."""


@dataclass(frozen=True, slots=True)
class ErrorProfile:
    """How a check's error is spread against its bound. Errors and bounds share one unit."""

    parameter: str
    """The bound's name in the test: `atol`, `rel`, `places`, or one of the two above."""
    bound: float
    histogram: tuple[Bin, ...]
    forecasts: tuple[Forecast, ...] = ()
    suggested: float | None = None
    """The value to write for `parameter`. For `places` and `decimal` it is a number of digits."""
    checked: Tally | None = None
    """Fresh trials that exceeded the suggested bound."""
    caveat: str = ""
    """Why the tail fit cannot be trusted, if it cannot."""


@dataclass(frozen=True, slots=True)
class Finding:
    cause: Cause
    summary: str
    advice: str
    contrast: tuple[Arm, ...]
    details: tuple[str, ...] = ()
    culprits: tuple[str, ...] = ()
    """Tests or `file::function` sites to blame. Failures with one culprit share an issue."""
    errors: ErrorProfile | None = None
    sites: tuple[str, ...] = ()
    """The lines that it names, each as `file:line in function`. A patch starts from these three."""
    generators: tuple[str, ...] = ()
    state: tuple[StateChange, ...] = ()


@dataclass(frozen=True, slots=True)
class Repro:
    command: str
    """For `sh`, from the checkout's root. May span lines."""
    checked: Tally
    """How often the command failed when flakebot ran it."""
    seconds: float = 0.0
    needs_flakebot: bool = False
    note: str = ""


@dataclass(frozen=True, slots=True)
class WeaknessFinding:
    weakness: Weakness
    summary: str
    advice: str
    contrast: tuple[Arm, ...]
    details: tuple[str, ...] = ()
    failure: Failure | None = None
    repro: Repro | None = None
    state: tuple[StateChange, ...] = ()


@dataclass(frozen=True, slots=True)
class Result:
    test: str
    verdict: Verdict | Proof | None = None
    """None for a soak, which only counts, and for a bisection."""
    reason: str = ""
    head: Tally = Tally()
    base: Tally | None = None
    condition: str = ""
    """In words, what `head` and `base` were counted under."""
    as_ci: Tally | None = None
    """Head's count as CI runs the test. Set when `head` was counted under an amplifying condition."""
    failure: Failure | None = None
    findings: tuple[Finding, ...] = ()
    ruled_out: tuple[str, ...] = ()
    repro: Repro | None = None
    loosened: bool = False
    notes: tuple[str, ...] = ()
    interrupted: bool = False
    seconds: float = 0.0
    gaps: tuple[Gap, ...] = ()
    """What the gate found missing. With any, the result blocks."""
    base_replayed: bool = False
    """Whether base ran only the seeds that failed on head, so that its count is no rate."""
    own_base: bool = False
    """Whether there was no change, so that head was its own base."""
    in_step: bool = False
    """Whether it comes from `flakebot run`, where an excuse turns the job itself green."""
    quarantine: QuarantineEntry | None = None
    """The entry that let it through."""
    weakness_findings: tuple[WeaknessFinding, ...] = ()
    together_with: str = ""
    """Another test that the change breaks, which was investigated for both."""
    bisection: Bisection | None = None
    repair: Repair | None = None
    """Set when a patch was asked for."""

    @property
    def first_bad(self) -> str | None:
        return self.bisection.first_bad if self.bisection else None

    @property
    def causes(self) -> tuple[Cause, ...]:
        return tuple(finding.cause for finding in self.findings)

    @property
    def weaknesses(self) -> tuple[Weakness, ...]:
        return tuple(finding.weakness for finding in self.weakness_findings)

    @property
    def suggested_tolerance(self) -> float | None:
        return next((f.errors.suggested for f in self.findings if f.errors), None)

    @property
    def patch(self) -> str | None:
        """A diff for `git apply`, at the top of the repository."""
        return self.repair.patch.diff if self.repair and self.repair.patch else None

    @property
    def blocks(self) -> bool:
        if self.bisection:
            return not self.bisection.onset.settled
        if self.repair:
            return not self.repair.patch
        return bool(self.gaps) or (self.verdict.blocks if self.verdict else self.head.failures > 0)


@dataclass(frozen=True, slots=True)
class Progress:
    test: str
    step: str
    head: Tally
    base: Tally | None
    done: float
    """The share of the runs or of the budget that is spent, from 0 to 1."""
    verdict: Verdict | Proof | None = None
    """As soon as there is one. Later trials may still turn a `regression` into a `new-flake`."""
