"""Fixtures that are wider than a test: what their set-up does, and holding them for many trials."""

from __future__ import annotations

import contextlib
import fcntl
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import pytest

from .channel import Channel
from .file_changes import EVENTS, WRITES
from .footprint import STARTS
from .seeding import Effect, Seeding
from .stopping import stop
from .trials import Fixtures

CONNECTS = {"socket.bind", "socket.connect", "os.fork"}

_now = time.perf_counter


class Held(NamedTuple):
    node: Any
    """The class, module, package or session that it belongs to."""
    result: tuple[Any, Any, Any]
    """As pytest caches it: the value, the parameter, and no error."""
    finalizers: list[Any]
    effect: Effect
    record: dict[str, Any]


class WideFixtures(Fixtures):
    """A pytest plugin. To pytest, a held fixture is still set up and torn down in each trial, at no cost."""

    def __init__(self, channel: Channel, seeding: Seeding) -> None:
        self.records: list[dict[str, Any]] | None = None
        """While this is a list, each set-up is described in it, after those that it needed."""
        self.seconds = 0.0
        """Of all the set-ups that were described."""
        self._channel, self._seeding = channel, seeding
        self._held: dict[Any, Held] = {}
        self._holding = False
        self._reaches = 0
        self._audited = False

    def hold(self, item: Any, names: list[str]) -> None:
        """Set these up now. If one fails, the trials set it up themselves and show that."""
        stale: list[Any] = []
        for definition, held in self._held.items():
            if not _serves(held, definition, item) or any(s.argname in definition.argnames for s in stale):
                stale.append(definition)
        self._release(stale)
        if set(names) <= {definition.argname for definition in self._held}:
            return
        state = item.session._setupstate
        if not item._request:
            item._initrequest()
        item.setup = item.teardown = lambda: None
        self._holding, self.records = True, []
        with contextlib.suppress(Exception, pytest.fail.Exception, pytest.skip.Exception):
            try:
                stop.at_once = True
                state.setup(item)
                for name in names:
                    item._request.getfixturevalue(name)
            finally:
                self._holding, self.records, stop.at_once = False, None, False
                state.teardown_exact(None)
        del item.setup, item.teardown
        item._request, item.funcargs = False, None

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Meanwhile more may be held. Only that is torn down at the end."""
        earlier = set(self._held)
        try:
            yield
        finally:
            self._release([definition for definition in self._held if definition not in earlier])

    def _release(self, definitions: list[Any]) -> None:
        for definition in reversed(definitions):
            for finalizer in reversed(self._held.pop(definition).finalizers):
                with contextlib.suppress(BaseException):
                    finalizer()

    @pytest.hookimpl(tryfirst=True, specname="pytest_fixture_setup")
    def pytest_serve_held(self, fixturedef: Any) -> bool | None:
        if (held := self._held.get(fixturedef)) is None:
            return None
        fixturedef.cached_result = held.result
        self._seeding.repeat(held.effect)
        if self.records is not None:
            self.records.append({**held.record, "held": True})
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Iterator[None]:
        records = self.records
        if records is None or fixturedef in self._held or isinstance(request.node, pytest.Item):
            yield
            return
        if not self._audited:
            self._audited = True
            sys.addaudithook(self._audit)
        before, others, started = self._surroundings(), self.seconds, _now()
        self._channel.send({"setting_up": 1})
        with self._seeding.watch() as effect:
            yield
        self._channel.send({"setting_up": -1})
        seconds = _now() - started - (self.seconds - others)
        self.seconds += seconds
        if not (result := fixturedef.cached_result) or result[2] is not None:
            return
        record = {
            "name": fixturedef.argname,
            "seconds": seconds,
            "session": request.node is request.session,
            "drew": effect.digest,
            "private": self._surroundings() <= before,
        }
        records.append(record)
        if self._holding:
            finalizers, fixturedef._finalizers[:] = list(fixturedef._finalizers), []
            self._held[fixturedef] = Held(request.node, result, finalizers, effect, record)

    def _surroundings(self) -> set[object]:
        """What forks would share with each other, or lack."""
        try:
            return {("reached", self._reaches), *threading.enumerate(), *_native_threads(), *_open_files()}
        except Exception:  # The fixture has mocked the file system.
            return {object()}

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if self.records is None or not (event in EVENTS or event in STARTS or event in CONNECTS):
            return
        if event in EVENTS:
            path = os.fsdecode(args[0]) if isinstance(args[0], (str, bytes, os.PathLike)) else os.devnull
            unchanged = event == "open" and (not args[2] & WRITES or args[2] & os.O_APPEND)
            nowhere = path in (os.devnull, ":memory:") or "mode=memory" in path or "__pycache__" in path
            if unchanged or nowhere or path.startswith(os.environ.get("TMPDIR") or tempfile.gettempdir()):
                return
        self._reaches += 1


def _serves(held: Held, definition: Any, item: Any) -> bool:
    """Whether pytest would keep it for this test."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    return held.node in item.listchain() and held.result[1] is parameters.get(definition.argname)


def _open_files() -> Iterator[int]:
    """Other than logs, which are only ever appended to."""
    for number in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            if not fcntl.fcntl(number, fcntl.F_GETFL) & os.O_APPEND:
                yield number


def _native_threads() -> list[str]:
    """A fork waits for ever for the threads of an OpenMP pool."""
    return os.listdir("/proc/self/task") if sys.platform == "linux" else []
