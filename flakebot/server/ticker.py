"""Doing something now and then, beside something long."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def meanwhile(tick: Callable[[], float], first_wait: float, name: str = "job-ticker") -> Iterator[None]:
    """`tick` returns the seconds until its next call. No call is under way once the block has ended."""
    ended = threading.Event()

    def repeat() -> None:
        wait = first_wait
        while not ended.wait(wait):
            try:
                wait = tick()
            except Exception as error:  # The job itself meets the same trouble, and knows what to do.
                log.warning("%s: %s", name, error)
                wait = max(2 * wait, 10)

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
