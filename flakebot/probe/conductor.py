"""Instruments that run the test themselves, with something before it or beside it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .channel import Channel
from .file_changes import FileChanges
from .patching import Instrument
from .targets import Targets

RunTest = Callable[[Any, Any, bool], "dict[str, Any]"]
"""From an item, the one that follows it, and whether instruments watch, to the trial's result."""


class Stage(NamedTuple):
    """The trial that is running."""

    request: dict[str, Any]
    targets: Targets
    channel: Channel
    changes: FileChanges

    def named(self, test: str) -> list[Any]:
        return [self.targets.items[each] for each in self.targets.named(test, self.request["aliases"])]

    @contextlib.contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Time that is spent in here cannot make the test count as hung."""
        self.channel.send({"at": "flakebot"})
        try:
            yield
        finally:
            self.channel.send({"at": self.request["test"]})


def hookwrapper(hook: Any) -> Any:
    """Marks it for pytest, in a process that has pytest."""
    pytest = sys.modules.get("pytest")
    return pytest.hookimpl(hookwrapper=True)(hook) if pytest else hook


class Conductor(Instrument):
    """Under pytest, it is a plugin too."""

    stage: Stage

    def before_test(self) -> None:
        """Called for each test that runs, whether or not instruments watch it."""

    def conduct(self, item: Any, following: Any, run: RunTest) -> dict[str, Any]:
        raise NotImplementedError

    def around(self, run: RunTest) -> RunTest:
        return lambda item, following, watched: (
            self.conduct(item, following, run) if watched else run(item, following, False)
        )
