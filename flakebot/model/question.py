"""What the engine is asked about, with all that CI and history already know."""

from dataclasses import dataclass

from flakebot.model.failure import Signature


@dataclass(frozen=True, slots=True)
class Replay:
    """How CI ran the test, as far as its report or log says."""

    before: tuple[str, ...] = ()
    """The tests that ran earlier in the same process."""
    seed: int | None = None
    """The seed of pytest-randomly, or of `go test -shuffle`."""
    hash_seed: int | None = None


@dataclass(frozen=True, slots=True)
class Question:
    test: str
    signature: Signature | None = None
    """The failure that CI saw. Only a match counts as a reproduction."""
    replay: Replay = Replay()
    in_history: bool = False
    """The signature has failed on the default branch, in this environment."""
    passed_on_same_tree: bool = False
    """The same job has both failed and passed on head's tree."""
