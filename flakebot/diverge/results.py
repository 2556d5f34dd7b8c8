"""What comparing two runs finds. Every name in here is untrusted text, and every number is finite."""

from dataclasses import dataclass
from enum import StrEnum

from flakebot.model.errors import UserError
from flakebot.model.trial import Tally


@dataclass(frozen=True, slots=True)
class Tolerance:
    """Values agree when `|a - b| <= atol + rtol * max(|a|, |b|)`, which holds either way round."""

    atol: float = 0.0
    rtol: float = 0.0

    def __post_init__(self) -> None:
        for name, value in (("atol", self.atol), ("rtol", self.rtol)):
            if not 0 <= value < float("inf"):
                raise UserError(f"--{name} must be a finite number that is not negative, not {value}")


EXACT = Tolerance()


@dataclass(frozen=True, slots=True)
class ArrayGap:
    """How far apart two arrays are. A size is None where there is none, as between NaN and a number."""

    max_abs: float | None = None
    max_rel: float | None = None
    ulps: int | None = None
    """The representable numbers between the two values that are `max_abs` apart."""
    exact: bool = True
    """False for an estimate from a sample of the elements."""
    detail: str = ""


class Origin(StrEnum):
    MADE = "made"
    """Equal inputs gave unequal outputs."""
    CHANGED = "changed"
    """The two runs execute different code here."""
    INHERITED = "inherited"
    """The inputs already differed."""
    MISSING = "missing"
    """One run has no such file, rank or step."""
    UNKNOWN = "unknown"
    """A log does not say."""


@dataclass(frozen=True, slots=True)
class ValuePlace:
    name: str
    step: int | None
    rank: int = 0
    phase: str | None = None
    kind: str = "metric"
    """`operation`, `module`, `function`, `gradient`, `parameter`, or in a log `metric`."""
    module: str = ""
    module_type: str = ""
    file: str = ""
    line: int = 0
    code: str = ""
    tags: tuple[str, ...] = ()
    """For an operation: `random`, `collective` or `custom`."""

    @property
    def title(self) -> str:
        """Names the place in full, as in `aten.mul in h.3.mlp (GPT2MLP)`."""
        module = self.module
        if self.module_type not in ("", module):
            module += f" ({self.module_type})"
        if self.kind == "module":
            return module
        return f"{self.name} in {module}" if module else self.name

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True, slots=True)
class ValueDifference:
    place: ValuePlace
    origin: Origin
    gap: ArrayGap
    why: str = ""
    """What else is known of the origin, as prose."""
    measured_at: ValuePlace | None = None
    """Where `gap` was taken, if only one run has `place`."""


@dataclass(frozen=True, slots=True)
class Maker:
    """A place that turns equal inputs into unequal outputs, or whose code differs."""

    first: ValueDifference
    times: int


@dataclass(frozen=True, slots=True)
class Growth:
    """The differences of one step."""

    step: int
    mismatches: int
    largest: ValueDifference


@dataclass(frozen=True, slots=True)
class Flaw:
    """The first NaN, or the first infinity, of one run."""

    side: str
    value: str
    place: ValuePlace


@dataclass(frozen=True, slots=True)
class Curve:
    """One number through both runs. None stands for a step that is missing or not finite."""

    name: str
    steps: tuple[int, ...]
    a: tuple[float | None, ...]
    b: tuple[float | None, ...]


@dataclass(frozen=True, slots=True)
class RunComparison:
    sides: tuple[str, str]
    compared: int
    mismatches: int = 0
    """Values beyond the tolerance, and values that one side lacks."""
    first: ValueDifference | None = None
    worst: ValueDifference | None = None
    trail: tuple[ValueDifference, ...] = ()
    """The differences that follow the first."""
    makers: tuple[Maker, ...] = ()
    growth: tuple[Growth, ...] = ()
    flaws: tuple[Flaw, ...] = ()
    curves: tuple[Curve, ...] = ()
    notes: tuple[str, ...] = ()
    tolerance: Tolerance = EXACT


@dataclass(frozen=True, slots=True)
class AddedError:
    """The worst that one operation did against the same operation in higher precision."""

    place: ValuePlace
    dtype: str
    max_abs: float
    share: float
    """`max_abs` over the largest exact value."""
    calls: int


@dataclass(frozen=True, slots=True)
class Remedy:
    label: str
    pairs: Tally
    """A failure is a pair that differed."""
    removes: bool | None
    """None when too few pairs ran to tell."""


@dataclass(frozen=True, slots=True)
class Divergence:
    """The answer to `flakebot diverge`."""

    test: str
    comparison: RunComparison
    """Of the first pair that differed, or else of the first pair."""
    pairs: Tally
    """A failure is a pair that differed."""
    against_base: bool = False
    remedies: tuple[Remedy, ...] = ()
    reference: str | None = None
    errors: tuple[AddedError, ...] = ()
    notes: tuple[str, ...] = ()
    interrupted: bool = False
    seconds: float = 0.0

    @property
    def first(self) -> ValueDifference | None:
        return self.comparison.first
