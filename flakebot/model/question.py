"""What the engine is asked about, with all that CI and history already know."""

from dataclasses import dataclass, field

from flakebot.model.failure import Signature
from flakebot.model.quarantine import QuarantineEntry
from flakebot.model.trial import Seeds


@dataclass(frozen=True, slots=True)
class Replay:
    """How CI ran the test, as far as its report or log says."""

    before: tuple[str, ...] = ()
    """The tests that ran earlier in the same process."""
    seed: int | None = None
    """The seed of pytest-randomly, or of `go test -shuffle`."""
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
    """xdist's `--dist` mode, or `no` if there was one process. Empty if that is not known."""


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
