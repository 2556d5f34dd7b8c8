"""The engine that the command line and the bot share. It knows nothing of forges."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

from flakebot.model.errors import CannotRun
from flakebot.model.profile import BUILT_IN, Profile
from flakebot.model.question import Question
from flakebot.model.result import Progress, Result, Sweep, Verdict
from flakebot.model.trial import Order, Seeds
from flakebot.runners.protocol import Checkout
from flakebot.soak.bench import Bench
from flakebot.soak.lab import Lab
from flakebot.triage import count, loop, sweep, verify

MOST_SWEEPS = 200


class Engine:
    """The profile's budget is for each call. Calls share workers, and so collection and builds."""

    def __init__(
        self,
        head: Checkout,
        base: Checkout | None,
        profile: Profile,
        *,
        changed: Sequence[str] = (),
        watch: Callable[[Progress], None] | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        """With no `base`, head is itself the base. Setting `stop` makes a call return what is known."""
        self._lab = Lab(head, base, profile, changed, watch, stop)
        self._budget = profile.budget or BUILT_IN["default"].budget

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lab.close()

    def tests(self, selection: Sequence[str] = (), *, on_base: bool = False) -> list[str]:
        """The ids that files, folders or partial ids stand for. Raises `CannotRun`."""
        return ((on_base and self._lab.base) or self._lab.head).runner.tests(selection)

    def triage(self, question: Question) -> Result:
        return self._answer(Bench(self._lab, question.test, self._budget), lambda b: loop.triage(b, question))

    def soak(self, test: str, until_fail: bool = False) -> Result:
        bench = Bench(self._lab, test, self._lab.profile.budget)
        return self._answer(bench, lambda b: count.soak(b, until_fail))

    def replay(self, test: str, seeds: Seeds) -> Result:
        """One trial, in a fresh process."""
        return self._answer(Bench(self._lab, test, None), lambda b: count.replay(b, seeds))

    def verify(self, test: str) -> Result:
        if not self._lab.base:
            return Result(
                test, Verdict.ERROR, "there is no change to verify: head and base are the same tree"
            )
        return self._answer(Bench(self._lab, test, self._budget, self._lab.base), verify.verify)

    def sweep(self, order: Order = Order.SHUFFLED, rounds: int = MOST_SWEEPS) -> Sweep:
        """Raises `CannotRun`."""
        return sweep.sweep(Bench(self._lab, "", self._budget), order, rounds)

    def _answer(self, bench: Bench, ask: Callable[[Bench], Result]) -> Result:
        try:
            result = ask(bench)
        except CannotRun as error:
            result = Result(bench.test, Verdict.ERROR, str(error))
        sides = filter(None, (self._lab.head, self._lab.base))
        notes = dict.fromkeys([*result.notes, *(note for side in sides for note in side.checkout.notes)])
        return replace(
            result, notes=tuple(notes), seconds=round(bench.spent, 2), interrupted=self._lab.stop.is_set()
        )
