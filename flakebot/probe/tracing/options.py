"""What a trace records. Options travel to child processes as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

LEVELS = ("function", "module", "operation")
"""Each level also records what the earlier ones do."""
REFERENCES = {"fp32": "float32", "fp64": "float64"}
MAX_BYTES = 512 * 2**20


@dataclass(frozen=True)
class TraceOptions:
    folder: str
    root: str
    """Functions in files below this folder are the project's own."""
    level: str = "module"
    names: Sequence[str] = ()
    steps: Sequence[Sequence[int]] | None = None
    """Each item holds the arguments of a `range`."""
    ranks: Sequence[int] | None = None
    reference: str | None = None
    max_bytes: int = MAX_BYTES
    focus: Sequence[object] | None = None
    """The name, module and step of events whose values are kept whole, in place of the earliest."""
    deterministic: bool = False
    one_thread: bool = False

    def __post_init__(self) -> None:
        if self.level not in LEVELS:
            raise ValueError(f"level must be one of {', '.join(LEVELS)}, not {self.level!r}")
        if self.reference not in (None, *REFERENCES):
            raise ValueError(f"reference must be fp32 or fp64, not {self.reference!r}")
        if self.reference and self.level != "operation":
            raise ValueError("a reference recomputes operations, so it needs level='operation'")
        if self.max_bytes < 4096:
            raise ValueError(f"max_bytes must be at least 4096, not {self.max_bytes}")

    def admits(self, step: int, rank: int | None) -> bool:
        return (self.steps is None or any(step in range(*span) for span in self.steps)) and (
            self.ranks is None or (rank or 0) in self.ranks
        )

    def selects(self, *labels: str) -> bool:
        """A pattern that matches a module also selects everything inside it."""
        return not self.names or any(
            fnmatchcase(label, pattern) or fnmatchcase(label, pattern + ".*")
            for pattern in self.names
            for label in labels
            if label
        )
