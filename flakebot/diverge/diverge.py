"""The experiment of `flakebot diverge`: trace pairs of runs until two part, then ask what removes that.

Pairs with one thread, and with deterministic algorithms, are held against fresh pairs without. A remedy
removes the difference if none of its pairs differed, and Fisher's test finds that significant.

Against a base, head is first compared with itself. If it is noisy and those remedies calm it, base and head
are compared with them, so that the noise does not hide the change.
"""

import contextlib
import random
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from flakebot.diverge.first_difference import NothingToCompare, compare_traces
from flakebot.diverge.ranking import rank_errors
from flakebot.diverge.results import Divergence, Origin, Remedy, RunComparison, ValueDifference
from flakebot.diverge.tracer import OutOfTime, TracedRun, Tracer, says
from flakebot.model.errors import CannotRun
from flakebot.model.interventions import Traced
from flakebot.model.profile import Profile
from flakebot.model.result import Progress
from flakebot.model.trial import Seeds, Tally
from flakebot.runners.protocol import Checkout
from flakebot.stats.compare import p_higher

ONE_THREAD = "one thread in the numerical libraries"
DETERMINISTIC = "deterministic algorithms"
SIGNIFICANCE = 0.01
MAX_ROUNDS = 200
CONTROL_PAIRS = 3
TRIES_FOR_EXACT_SIZES = 3

Switches = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class DivergeOptions:
    level: str = "operation"
    names: tuple[str, ...] = ()
    reference: str | None = None
    pairs: int = 300
    """Pairs that may agree before the search ends. So many rule out a difference in 1 pair of 100."""
    grace: float = 0.0
    """Seconds more for the first pair. With any, a difference that is found gets the budget anew."""
    profile: Profile = Profile()
    """For its seed, variables, arguments and timeout."""


def diverge(
    head: Checkout,
    base: Checkout | None,
    test: str,
    budget: float,
    options: DivergeOptions | None = None,
    *,
    watch: Callable[[Progress], None] | None = None,
    stop: threading.Event | None = None,
) -> Divergence:
    """Where two runs of a pytest test part: head against itself, or against base.

    Raises `UserError` if not even one pair could be compared.
    """
    options, stop, started = options or DivergeOptions(), stop or threading.Event(), time.monotonic()
    with contextlib.ExitStack() as stack:

        def tracer(checkout: Checkout, side: str) -> Tracer:
            return stack.enter_context(
                contextlib.closing(Tracer(checkout, side, test, options.profile, stop))
            )

        on_head, on_base = tracer(head, "head"), tracer(base, "base") if base else None
        search = _PairSearch(on_head, on_base, options, budget, watch or (lambda _: None))
        with contextlib.suppress(OutOfTime):
            search.run()
    if not search.result:
        reason = "it was interrupted" if stop.is_set() else f"the budget of {budget:g} s is too small"
        raise CannotRun(f"{test} was not traced twice: {reason}")
    return replace(search.result, interrupted=stop.is_set(), seconds=time.monotonic() - started)


class _PairSearch:
    """`result` is whole after every step, because the budget may end at any."""

    def __init__(
        self,
        head: Tracer,
        base: Tracer | None,
        options: DivergeOptions,
        budget: float,
        watch: Callable[[Progress], None],
    ) -> None:
        self.head, self.base, self.options, self.budget, self.watch = head, base, options, budget, watch
        self.deadline = time.monotonic() + budget
        self.result: Divergence | None = None
        self._draw = random.Random(options.profile.seed)
        self._seeds = Seeds(*(self._draw.randrange(1, 2**31) for _ in Seeds._fields))
        self._switches: Switches = {"level": options.level, "names": options.names}
        self._uses_torch = False

    @property
    def known(self) -> Divergence:
        assert self.result
        return self.result

    def run(self) -> None:
        self._begin()
        while not self.known.first and self.known.pairs.runs < self.options.pairs:
            self._show("tracing further pairs")
            self._seeds = self._seeds._replace(test=self._draw.randrange(2**31))
            self._count(self._pair(self.base))
        if not self.known.first:
            return
        if self.options.grace:
            self.deadline = max(self.deadline, time.monotonic() + self.budget)
        self._explain_kernel(self.known.first)
        if not self.base:
            self._sharpen(self.known.first)
            self._try_remedies()
            return
        try:
            self._sharpen(self.known.first)
            self._control()
        except OutOfTime:
            self._note("Time ran out before noise was ruled out. To look for it, run this without a base.")

    def _begin(self) -> None:
        """The first pair. Its run of head also measures against the reference."""
        self._show("tracing the first pair")
        deadline, reference = self.deadline + self.options.grace, self.options.reference
        b = self.head.run(self._seeds, {**self._switches, "reference": reference}, deadline)
        a = (self.base or self.head).run(self._seeds, self._switches, deadline)
        self._uses_torch = says(b.trial, Traced.instrument, "torch")
        self.result = Divergence(
            self.head.test,
            self._compare(a, b, self.base),
            Tally(),
            against_base=bool(self.base),
            reference=reference,
            errors=rank_errors(b.trace),
        )
        self._count(self.known.comparison)
        if reference and not self.known.errors:
            self._note(f"No PyTorch operation ran below `{reference}` and lost anything by it.")
        failure = b.trial.failure or a.trial.failure
        if failure and (not self.known.first or failure.signature.kind != "AssertionError"):
            self._note(f"The test failed with `{failure.signature.kind}` at `{failure.file}:{failure.line}`.")

    def _pair(self, base: Tracer | None, **more: Any) -> RunComparison:
        a, b = (
            tracer.run(self._seeds, {**self._switches, **more}, self.deadline)
            for tracer in (base or self.head, self.head)
        )
        return self._compare(a, b, base)

    def _compare(self, a: TracedRun, b: TracedRun, base: Tracer | None) -> RunComparison:
        try:
            return compare_traces(a.trace, b.trace, ("base", "head") if base else ("run 1", "run 2"))
        except NothingToCompare as error:
            failure = b.trial.failure or a.trial.failure
            hint = "only PyTorch, and arrays and floats that the project's functions return, are traced"
            raise CannotRun(
                f"{error}; " + (f"the test failed with {failure.message}" if failure else hint)
            ) from None

    def _count(self, comparison: RunComparison) -> None:
        pairs = self.known.pairs + Tally(int(bool(comparison.first)), 1)
        shown = comparison if comparison.first and not self.known.first else self.known.comparison
        self.result = replace(self.known, pairs=pairs, comparison=shown)

    def _show(self, stage: str) -> None:
        done = min(1.0, 1 - (self.deadline - time.monotonic()) / self.budget)
        self.watch(Progress(self.head.test, stage, self.result.pairs if self.result else Tally(), None, done))

    def _note(self, note: str) -> None:
        self.result = replace(self.known, notes=(*self.known.notes, note))

    def _explain_kernel(self, first: ValueDifference) -> None:
        outside = first.origin is (Origin.INHERITED if first.place.kind == "operation" else Origin.MADE)
        if (
            outside
            and self._uses_torch
            and self.options.level == "operation"
            and not (self.base or self.options.names)
        ):
            self._note(
                "The difference is made outside PyTorch's own operations. A custom kernel, another library "
                "or Python threads ignore `torch.use_deterministic_algorithms`."
            )

    def _sharpen(self, first: ValueDifference, **more: Any) -> None:
        """Sizes from a sample are estimates. Knowing the place, another pair can keep its values whole."""
        place = first.measured_at or first.place
        for _ in range(0 if first.gap.exact else TRIES_FOR_EXACT_SIZES):
            self._show("measuring the first difference exactly")
            again = self._pair(self.base, focus=[place.name, place.module, place.step], **more)
            if again.first and again.first.place == first.place and again.first.gap.exact:
                self.result = replace(self.known, comparison=again)
                return

    def _control(self) -> None:
        """Head may differ from base only as it differs from itself."""
        self._show("comparing head with itself")
        noise = next(filter(None, (self._pair(None).first for _ in range(CONTROL_PAIRS))), None)
        if not noise:
            self._note(f"Head agreed with itself in {CONTROL_PAIRS} pairs of runs.")
            return
        self._note(f"Head also differs from itself, first at `{noise.place.title}`.")
        calm = {"one_thread": True, "deterministic": True}
        if any(self._pair(None, **calm).first for _ in range(CONTROL_PAIRS)):
            return
        quiet = self._pair(self.base, **calm)
        if not quiet.first:
            self._note(
                f"With one thread and {DETERMINISTIC}, base and head agree: the change is not the cause."
            )
            return
        self.result = replace(self.known, comparison=quiet)
        self._note(f"So this report is from runs with one thread and {DETERMINISTIC}, which remove that.")
        self._sharpen(quiet.first, **calm)

    def _try_remedies(self) -> None:
        """Each is held against fresh pairs without it: the pair that found the difference was chosen."""
        switches = {ONE_THREAD: "one_thread"} | ({DETERMINISTIC: "deterministic"} if self._uses_torch else {})
        remedies = {label: Remedy(label, Tally(), None) for label in switches}
        before = self.known.pairs
        self.result = replace(self.known, remedies=tuple(remedies.values()))
        for _ in range(MAX_ROUNDS):
            if not (unsettled := [label for label, remedy in remedies.items() if remedy.removes is None]):
                return
            self._show(f"trying {' and '.join(unsettled)}")
            self._count(self._pair(None))
            for label in unsettled:
                differed = bool(self._pair(None, **{switches[label]: True}).first)
                pairs = remedies[label].pairs + Tally(int(differed), 1)
                remedies[label] = Remedy(label, pairs, removes(self.known.pairs - before, pairs))
                self.result = replace(self.known, remedies=tuple(remedies.values()))


def removes(without: Tally, with_it: Tally) -> bool | None:
    """True once chance would seldom put every difference among the pairs without the remedy."""
    if with_it.failures:
        return False
    return True if p_higher(without, with_it) <= SIGNIFICANCE else None
