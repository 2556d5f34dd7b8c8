"""What the engine is asked about, with all that CI and history already know."""

from dataclasses import dataclass, field

from flakebot.model.failure import Signature
from flakebot.model.quarantine import QuarantineEntry
from flakebot.model.trial import Seeds

PROCESS_PER_TEST = "process-per-test"
NEXTEST = {"NEXTEST_EXECUTION_MODE": PROCESS_PER_TEST}
"""nextest sets this for each test, and with it the cargo runner starts tests as nextest does."""
SHUFFLED = "--shuffle="
"""Begins the option that repeats one of Django's orders."""


@dataclass(frozen=True, slots=True)
class Replay:
    """How CI ran the test, as far as its report or log says."""

    before: tuple[str, ...] = ()
    """The tests that ran earlier in the same process."""
    seed: int | None = None
    """The seed of pytest-randomly or of `go test -shuffle`, or the one that Django drew."""
    hash_seed: int | None = None
    options: tuple[str, ...] = ()
    """Those of the runner's arguments that can change an outcome, such as `-Werror` or `--release`."""
    seconds: float = 0.0
    """How long the test took there, fixtures included. Zero if that is not known."""
    seconds_before: float = 0.0
    """The same for all the tests in `before`."""
    time: float | None = field(default=None, compare=False)
    """About when the test ran, in seconds since 1970."""
    distribution: str = field(default="", compare=False)
    """xdist's `--dist` mode, `no` if there was one process, or nextest's mode. Empty if that is not known."""

    @property
    def drawn_order(self) -> bool:
        """Whether `options` repeat an order that CI's next run will not have."""
        return self.seed is not None and any(option.startswith(SHUFFLED) for option in self.options)

    @property
    def variables(self) -> dict[str, str]:
        return dict(NEXTEST) if self.distribution == PROCESS_PER_TEST else {}


@dataclass(frozen=True, slots=True)
class Question:
    test: str
    signature: Signature | None = None
    """The failure that CI saw. Only a match counts as a reproduction."""
    replay: Replay = Replay()
    in_history: bool = False
    """The signature was shown to be intermittent on the default branch, in this environment."""
    passed_on_same_tree: bool = False
    """The same job has both failed and passed on head's tree."""
    message: str = ""
    """The error as CI printed it."""
    seeds: Seeds | None = None
    """Those that replay the test's start in CI, where that was recorded."""
    passed_on_base: bool = False
    """CI ran base in this environment, and the test never failed there."""
    unrun: tuple[str, ...] = ()
    """Each a sentence, about something that the run left untested."""
    quarantine: QuarantineEntry | None = None
    """Base's entry for the test, whether or not it applies."""
