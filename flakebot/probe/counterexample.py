"""Records what a Hypothesis test failed on: its arguments, and the seed of the search."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from .examples import property_of
from .patching import Instrument


class Counterexample(Instrument):
    def start(self) -> None:
        self._arguments: dict[str, str] = {}
        self._test = test = property_of(self.context.item)
        if not test:
            return
        self._inner = inner = test.hypothesis.inner_test
        signature, fixtures = inspect.signature(inner), inspect.signature(test).parameters

        @functools.wraps(inner)
        def watched(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            # Beforehand, since the test may change them.
            given = signature.bind(*args, **kwargs).arguments.items()
            shown = self.context.safely(lambda: {k: repr(v) for k, v in given if k not in fixtures})
            try:
                return inner(*args, **kwargs)
            except BaseException:
                self._arguments = shown or {}  # The last to fail is the smallest.
                raise

        test.hypothesis.inner_test = watched

    def finish(self) -> Any:
        if not self._test:
            return None
        self._test.hypothesis.inner_test = self._inner
        seed = getattr(self._test, "_hypothesis_internal_use_generated_seed", None)
        return {"arguments": self._arguments, "seed": seed}
