"""The condition that a trial runs under: a set of interventions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from flakebot.model.script import Script
from flakebot.model.trial import Isolation, Order


class Intervention:
    """One thing that is done to a trial. Each is a frozen dataclass."""

    instrument: ClassVar[str] = ""
    """What applies it inside the test's process. With none, any runner can apply it from outside."""

    @property
    def kind(self) -> str:
        """A condition holds one intervention of each kind."""
        return self.instrument or type(self).__name__

    @property
    def words(self) -> str:
        """Completes "The test ran". Empty for one that only watches."""
        return ""

    @property
    def options(self) -> Any:
        """JSON for the instrument."""
        return {}

    @property
    def env(self) -> Mapping[str, str]:
        """The variables that it sets."""
        return {}

    @property
    def delay(self) -> float:
        """The seconds that it adds to a trial."""
        return 0.0

    def write(self, script: Script) -> None:
        """Add its part of a Python test's repro."""


@dataclass(frozen=True, kw_only=True)
class Company(Intervention):
    """Which other tests share the test's process. With none of these, it runs alone."""

    order: ClassVar[Order]
    scope: tuple[str, ...] = ()
    """Files and folders that are loaded beside the test. `.` is the whole suite."""

    @property
    def kind(self) -> str:
        return "Company"

    @property
    def _place(self) -> str:
        if "." in self.scope:
            return "the whole suite"
        return ", ".join(f"`{path}`" for path in self.scope[:3]) or "its file"


@dataclass(frozen=True)
class InOrder(Company):
    order = Order.SUITE

    @property
    def words(self) -> str:
        return f"in the usual order of {self._place}"


@dataclass(frozen=True)
class Shuffled(Company):
    order = Order.SHUFFLED

    @property
    def words(self) -> str:
        return f"in shuffled orders of {self._place}"


@dataclass(frozen=True)
class AfterAFew(Shuffled):
    """From 1 to 32 tests. In a longer order, a later test often cleans up after the polluter."""

    instrument = "few"

    @property
    def words(self) -> str:
        return f"after a few random tests of {self._place}"


@dataclass(frozen=True)
class After(Company):
    """Where the runner has threads, the tests may also run beside it."""

    order = Order.LISTED
    tests: tuple[str, ...]

    @property
    def words(self) -> str:
        if not self.tests:
            return f"with {self._place} imported"
        if len(self.tests) > 2:
            return f"with {len(self.tests)} other tests"
        return "with " + " and ".join(f"`{test}`" for test in self.tests)


def company(order: Order, scope: tuple[str, ...] = (), tests: tuple[str, ...] = ()) -> Company | None:
    """From an order as settings and messages spell it."""
    kinds = (InOrder(scope=scope), Shuffled(scope=scope), After(tests, scope=scope))
    return next((each for each in kinds if each.order is order), None)


@dataclass(frozen=True)
class Threads(Intervention):
    """The runner's test threads; for pytest, the threads of the numerical libraries."""

    count: int

    @property
    def words(self) -> str:
        return f"with {self.count} thread{'s' * (self.count > 1)}"


@dataclass(frozen=True)
class Load(Intervention):
    burners: int
    one_core: bool = False
    """Whether the trial and its burners share a single core."""

    @property
    def words(self) -> str:
        words = f"beside {self.burners} CPU burner{'s' * (self.burners > 1)}{' on one core' * self.one_core}"
        return words if self.burners else ""


@dataclass(frozen=True)
class Variables(Intervention):
    values: Mapping[str, str]

    @property
    def words(self) -> str:
        return ", ".join(f"with `{name}={value}`" for name, value in self.values.items())

    @property
    def env(self) -> Mapping[str, str]:
        return self.values


Kind = TypeVar("Kind", bound=Intervention)
_SAID_FIRST = ("Company", "Threads", "Load")


@dataclass(frozen=True)
class Condition:
    isolation: Isolation = Isolation.PROCESS
    solo: bool = False
    """Whether no other trial may run at the same time."""
    interventions: tuple[Intervention, ...] = ()
    """Made by `plus`, which keeps them in one order."""

    def plus(self, *more: Intervention | None) -> "Condition":
        """Each takes the place of any earlier one of its kind."""
        by_kind = {each.kind: each for each in (*self.interventions, *more) if each}
        kinds = dict.fromkeys([*(kind for kind in _SAID_FIRST if kind in by_kind), *sorted(by_kind)])
        return replace(self, interventions=tuple(by_kind[kind] for kind in kinds))

    def without(self, *kinds: type[Intervention]) -> "Condition":
        return replace(self, interventions=tuple(i for i in self.interventions if not isinstance(i, kinds)))

    def get(self, kind: type[Kind]) -> Kind | None:
        return next((each for each in self.interventions if isinstance(each, kind)), None)

    def unbatched(self) -> "Condition":
        """With no trial sharing a process with another."""
        return replace(self, isolation=Isolation.FORK) if self.isolation is Isolation.BATCH else self

    def fresh(self) -> "Condition":
        return replace(self, isolation=Isolation.PROCESS)

    def idle(self) -> "Condition":
        return self.without(Load)

    def uninstrumented(self) -> "Condition":
        return replace(self, interventions=tuple(i for i in self.interventions if not i.instrument))

    @property
    def words(self) -> str:
        said = [each.words for each in self.interventions]
        return ", ".join(filter(None, said if self.get(Company) else ["alone", *said]))

    @property
    def instruments(self) -> dict[str, Any]:
        """The options of each, by name."""
        return {each.instrument: each.options for each in self.interventions if each.instrument}

    @cached_property
    def undisturbed(self) -> bool:
        """Whether a trial takes as long as the test does."""
        return not (self.load or self.instruments)

    # What every runner applies from outside the process.

    @property
    def order(self) -> Order:
        return found.order if (found := self.get(Company)) else Order.ALONE

    @property
    def scope(self) -> tuple[str, ...]:
        return found.scope if (found := self.get(Company)) else ()

    @property
    def siblings(self) -> tuple[str, ...]:
        return found.tests if (found := self.get(After)) else ()

    @property
    def runs_first(self) -> bool:
        """Whether no other test runs in its process, though some may be imported."""
        return self.order in (Order.ALONE, Order.LISTED) and not self.siblings

    @property
    def threads(self) -> int | None:
        return found.count if (found := self.get(Threads)) else None

    @cached_property
    def load(self) -> int:
        return found.burners if (found := self.get(Load)) else 0

    @property
    def one_core(self) -> bool:
        return found.one_core if (found := self.get(Load)) else False

    @property
    def env(self) -> Mapping[str, str]:
        return {name: value for each in self.interventions for name, value in each.env.items()}
