"""Making each trial of a Hypothesis test the first that its process and its folder have seen."""

from __future__ import annotations

import sys
from typing import Any

from .imports import when_imported
from .project import PROBE


class Examples:
    def __init__(self) -> None:
        self.saved = False
        """Whether this trial tried to save an example."""
        self.repeated = False
        """Whether the test that is running has run in this process before."""
        self._core: Any = None
        self._in_memory: dict[int, Any] = {}

    def start_trial(self) -> None:
        self.saved = False
        if not self._core and "hypothesis.core" in sys.modules:
            self._adopt(sys.modules["hypothesis.core"])
            when_imported("hypothesis.database", self._freeze)  # Older versions import it late.
            _hide_probe(sys.modules.get("hypothesis.internal.conjecture.providers"))
        if self._core:
            # Hypothesis then makes a `random.Random()`, which follows the trial's seed.
            getattr(self._core, "threadlocal", self._core)._hypothesis_global_random = None
        while self._in_memory:
            self._in_memory.popitem()[1].data.clear()

    def _adopt(self, core: Any) -> None:
        self._core, complain = core, core.fail_health_check

        def fail_health_check(settings: Any, message: str, label: Any) -> None:
            __tracebackhide__ = True
            # It is flakebot that has called the method on a second instance.
            if not (self.repeated and label.name == "differing_executors"):
                complain(settings, message, label)

        core.fail_health_check = fail_health_check

    def _freeze(self, database: Any) -> None:
        """What the checkout's database holds is still read."""
        on_disk, keep = database.DirectoryBasedExampleDatabase, database.InMemoryExampleDatabase.save

        def ignore(*_: Any, **__: Any) -> None:
            self.saved = True

        def save(store: Any, key: bytes, value: bytes) -> None:
            self._in_memory[id(store)] = store
            keep(store, key, value)

        on_disk.save = on_disk.move = on_disk.delete = ignore
        database.InMemoryExampleDatabase.save = save


def property_of(item: Any) -> Any:
    """The function that `@given` made, if the test is one."""
    test = getattr(item, "function", None)
    return test if hasattr(test, "hypothesis") else None


def _hide_probe(providers: Any) -> None:
    """Hypothesis tries the constants in local source files as inputs. A repro has none of the probe's."""
    if is_local := getattr(providers, "is_local_module_file", None):
        providers.is_local_module_file = lambda path: not path.startswith(PROBE) and is_local(path)
