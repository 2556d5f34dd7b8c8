"""What a test was seen to call, which decides the variations that are tried first."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from flakebot.model.ambient import HOOKS, Ambient, Hooked, Variation
from flakebot.model.result import Cause
from flakebot.model.trial import Trial
from flakebot.probe.ambient import calls

KINDS = {
    calls.CLOCK: Cause.CLOCK,
    calls.ZONE: Cause.TIMEZONE,
    calls.LOCALE: Cause.LOCALE,
    calls.LISTINGS: Cause.FILE_ORDER,
    calls.ROWS: Cause.ROW_ORDER,
}


@dataclass(frozen=True, slots=True)
class Signs:
    watched: bool = False
    """False where the runner cannot see into the test, so that nothing is known."""
    places: Mapping[Cause, Mapping[str, str]] = field(default_factory=dict)
    """Where each thing is used, with the query if it is one."""
    early: frozenset[Cause] = frozenset()
    """Those that are used before the test begins."""
    reads: int = 0
    """Of the clock, by the test."""
    other_clocks: bool = True
    """Whether the test may learn the true time, and so fail merely because its own clock was moved."""
    drivers: tuple[str, ...] = ()
    zone_offset: int = 0
    """Seconds east of UTC, in winter."""

    @classmethod
    def of(cls, trial: Trial | None) -> "Signs":
        seen: Any = next(filter(None, map(trial.seen.get, HOOKS)), None) if trial else None
        try:
            return cls(
                True,
                {KINDS[k]: {str(p): str(q) for p, q in at.items()} for k, at in seen["places"].items()},
                frozenset(KINDS[kind] for kind in seen["early"]),
                int(seen["reads"]),
                bool(seen["other_clocks"]),
                tuple(map(str, seen["drivers"])),
                max(min(int(seen["zone_offset"]), 86_400), -86_400),
            )
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            return cls()  # The record was made beside the project's code, and can be anything.

    def suggest(self, variation: Variation) -> bool:
        return all(each.cause in self.places for each in variation)

    def faithful(self, variation: Variation) -> Variation:
        """Acting on the imports too, where they have a part."""

        def from_the_start(each: Ambient) -> Ambient:
            early = isinstance(each, Hooked) and each.cause in self.early
            return replace(each, at_import=True) if early else each  # type: ignore[type-var]

        return tuple(map(from_the_start, variation))
