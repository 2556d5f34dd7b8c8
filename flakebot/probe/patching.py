"""What instruments share: wrapping a library's functions without changing what they compute."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .project import ProjectCode

if TYPE_CHECKING:
    from .seeding import Seeding

Function = Callable[..., Any]


class Context:
    """Patches last as long as the process, which ends with the request that asked for them."""

    def __init__(self, project: ProjectCode, seeding: Seeding) -> None:
        self.project, self.seeding = project, seeding
        self.item: Any = None
        """The test that is running."""
        self.setup: dict[str, Any] = {}
        """What the worker was started with."""
        self._replaced: dict[int, tuple[object, object]] = {}
        self._inside: set[int] = set()

    def replace(self, owner: Any, name: str, wrap: Callable[[Function], Function]) -> None:
        original = getattr(owner, name, None)
        if original is not None:
            wrapper = functools.wraps(original)(wrap(original))
            setattr(owner, name, wrapper)
            self._replaced[id(original)] = (original, wrapper)

    def observe(self, owner: Any, name: str, record: Function, *, result: bool = False) -> None:
        """Show outermost calls to `record`: beforehand or, with `result`, afterwards and result first."""

        def wrap(original: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                __tracebackhide__ = True
                thread = threading.get_ident()
                if thread in self._inside:
                    return original(*args, **kwargs)
                if not result:
                    self.safely(record, *args, **kwargs)
                self._inside.add(thread)
                try:
                    value = original(*args, **kwargs)
                finally:
                    self._inside.discard(thread)
                if result:
                    self.safely(record, value, *args, **kwargs)
                return value

            return wrapper

        self.replace(owner, name, wrap)

    def safely(self, action: Function, /, *args: Any, **kwargs: Any) -> Any:
        """An instrument's own fault loses a record. It never reaches the test."""
        thread = threading.get_ident()
        if thread in self._inside:
            return None
        self._inside.add(thread)
        try:
            return action(*args, **kwargs)
        except Exception:
            return None
        finally:
            self._inside.discard(thread)

    def rebind(self) -> None:
        """Catch up with the project's `from library import function`."""
        for module in self.project.modules() if self._replaced else ():
            names = vars(module)
            for name, value in list(names.items()):
                while id(value) in self._replaced:
                    names[name] = value = self._replaced[id(value)][1]


class Instrument:
    """Made once in a process, then started and finished around each trial."""

    early = False
    """Whether a fresh process makes it before the project is imported."""

    def __init__(self, options: Any, context: Context) -> None:
        self.options, self.context, self.project = options, context, context.project
        self.install()

    @classmethod
    def prepare(cls, context: Context) -> None:
        """Called in the process that is forked for trials. What it starts there outlives them."""

    def install(self) -> None:
        pass

    def start(self) -> None:
        pass

    def finish(self) -> Any:
        """JSON for `Trial.seen`."""
