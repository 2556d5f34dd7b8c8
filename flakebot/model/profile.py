"""Named sets of conditions with a budget."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from flakebot.model.errors import UserError
from flakebot.model.trial import Isolation, Order


@dataclass(frozen=True, slots=True)
class Profile:
    name: str = "default"
    runs: int = 1000
    """The trials of a soak. Triage stops when the question is settled."""
    budget: float | None = 60.0
    """Wall-clock seconds for each test. Only a soak can do without."""
    jobs: int | None = None
    """Trials at the same time. None uses every core that the process may use."""
    threads: int | None = None
    load: int = 0
    order: Order = Order.ALONE
    isolation: Isolation | None = None
    """None starts with the cheapest kind."""
    seed: int | None = None
    """Every trial's seeds follow from this one. None draws it afresh."""
    timeout: float | None = None
    """Seconds after which a trial is a hang. None derives it from the trials that ended."""
    env: Mapping[str, str] = field(default_factory=dict)
    args: tuple[str, ...] = ()
    """Extra arguments for the runner, such as `--release`, `-race` or `-W error`."""


BUILT_IN = {
    profile.name: profile
    for profile in (
        Profile("quick", runs=100, budget=15.0),
        Profile("default"),
        Profile("contention", runs=500, budget=180.0, threads=16, load=8, order=Order.SUITE),
        Profile("nightly", runs=20_000, budget=300.0),
    )
}

BISECTION_BUDGETS = 5
"""A bisection tries many commits. Unless it is given a budget, it gets this many times its profile's."""


def for_bisection(profile: Profile) -> Profile:
    return replace(profile, budget=profile.budget and BISECTION_BUDGETS * profile.budget)


def unknown_profile(name: str, known: Iterable[str]) -> UserError:
    return UserError(f"there is no profile {name!r}; choose from {', '.join(sorted(known))}")
