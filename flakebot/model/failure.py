"""What went wrong in one trial or CI run, and when two failures are the same one."""

from dataclasses import dataclass

# Kinds of failure that are not an exception's name.
CRASH = "crash"
HANG = "hang"
BUILD = "build"


@dataclass(frozen=True, slots=True)
class Signature:
    """Identifies a failure across commits. An empty part is unknown, and matches anything."""

    test: str
    kind: str = ""
    """The exception's class name without its module, `panic`, or one of the constants above."""
    function: str = ""
    """The deepest function in the test's own file."""
    statement: str = ""
    """The source line at which that frame stood, stripped. Line numbers move between commits."""

    @property
    def blank(self) -> bool:
        """Whether it says only which test failed."""
        return not (self.kind or self.function or self.statement)

    @property
    def in_words(self) -> str:
        where = (
            f" at `{self.statement}`" if self.statement else f" in `{self.function}`" * bool(self.function)
        )
        return ({HANG: "a hang", CRASH: "a crash", "": "an error"}.get(self.kind) or self.kind) + where

    def matches(self, other: "Signature") -> bool:
        parts = (
            (self.kind, other.kind),
            (self.function, other.function),
            (self.statement, other.statement),
        )
        return self.test == other.test and all(a == b or not a or not b for a, b in parts)


@dataclass(frozen=True, slots=True)
class Failure:
    signature: Signature
    message: str = ""
    """The error as the test printed it. Untrusted text."""
    file: str = ""
    """Where the signature's frame is, relative to the project's root."""
    line: int = 0
    origin: str = ""
    """The `file:line` in the project that raised the error, if that is outside the test's own file."""
