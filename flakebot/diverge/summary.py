"""Keeps what a report needs from any number of differences, in memory that does not grow with them."""

from dataclasses import dataclass, field, replace

from flakebot.diverge.results import Growth, Maker, Origin, ValueDifference

MAX_MAKERS = 10


def size(difference: ValueDifference) -> float:
    """For finding the worst. What cannot be measured, such as a NaN, outranks any number."""
    if difference.gap.max_abs is not None:
        return difference.gap.max_abs
    unmeasured = difference.origin is Origin.MISSING or not difference.gap.exact
    return -1.0 if unmeasured else float("inf")


@dataclass(slots=True)
class Summary:
    compared: int = 0
    mismatches: int = 0
    worst: ValueDifference | None = None
    _steps: dict[int, Growth] = field(default_factory=dict)
    _makers: dict[tuple[str, str | None, str], Maker] = field(default_factory=dict)

    def add(self, difference: ValueDifference) -> None:
        self.mismatches += 1
        place = difference.place
        if not self.worst or size(difference) > size(self.worst):
            self.worst = difference
        if place.step is not None:
            known = self._steps.get(place.step, Growth(place.step, 0, difference))
            self._steps[place.step] = Growth(
                place.step, known.mismatches + 1, max(known.largest, difference, key=size)
            )
        if difference.origin in (Origin.MADE, Origin.CHANGED):
            key = (place.title, place.phase, place.source)
            if key in self._makers:
                self._makers[key] = replace(self._makers[key], times=self._makers[key].times + 1)
            elif len(self._makers) < MAX_MAKERS:
                self._makers[key] = Maker(difference, 1)

    @property
    def growth(self) -> tuple[Growth, ...]:
        return tuple(self._steps[step] for step in sorted(self._steps))

    @property
    def makers(self) -> tuple[Maker, ...]:
        return tuple(self._makers.values())
