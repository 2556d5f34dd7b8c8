"""Building once for a checkout, however many workers ask."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from flakebot.model.errors import CannotRun
from flakebot.runners.programs.session import TICK, SessionStopped, ShellSession
from flakebot.runners.protocol import Checkout

Built = TypeVar("Built")

LIMIT = 3600.0


class DoesNotBuild(Exception):
    """The project's own code is at fault. The message is the compiler's."""


class Builds:
    """A build outlives the request that began it, so that short deadlines do not keep restarting it.

    It is given up when nobody is left who could want it.
    """

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._lock = threading.Lock()
        self._futures: dict[Hashable, Future[object]] = {}
        self._users = 0
        self._abandon = threading.Event()

    def join(self) -> None:
        with self._lock:
            self._users += 1

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users:
                return
            unfinished = [self._futures.pop(key) for key, f in list(self._futures.items()) if not f.done()]
            self._abandon.set()
            self._abandon = threading.Event()
        wait(unfinished)

    @contextmanager
    def without_deadline(self) -> Iterator[ShellSession]:
        """For a caller that has no deadline."""
        self.join()
        try:
            with self._session(threading.Event()) as session:
                yield session
        except SessionStopped:
            raise CannotRun(f"the build did not end within {LIMIT:.0f} s") from None
        finally:
            self.leave()

    def get(self, key: Hashable, build: Callable[[ShellSession], Built], asker: ShellSession) -> Built:
        """What `build` returned or raised. Raises `SessionStopped` when the asker's own time is up."""
        with self._lock:
            future = self._futures.get(key)
            if future is None:
                future = self._futures[key] = Future()
                session = self._session(self._abandon)
                threading.Thread(target=_settle, args=(future, build, session), daemon=True).start()
        while not future.done():
            asker.check()
            wait([future], TICK)
        if error := future.exception():
            raise error.with_traceback(None)
        return future.result()  # type: ignore[return-value]

    def _session(self, stop: threading.Event) -> ShellSession:
        return ShellSession(self._checkout.launcher, self._checkout.tree, stop, time.monotonic() + LIMIT)


def _settle(future: Future[object], build: Callable[[ShellSession], object], session: ShellSession) -> None:
    try:
        with session:
            built = build(session)
    except Exception as error:
        future.set_exception(error)
    else:
        future.set_result(built)


def require(program: str, checkout: Checkout) -> None:
    if not checkout.launcher.has(program):
        raise CannotRun(f"{program} is not on PATH; install it to run this project's tests")
