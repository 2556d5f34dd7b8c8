"""Asking a test's process to stop as Ctrl-C would, so that it still tears down what it has set up."""

from __future__ import annotations

import signal

# Not SIGINT, which tests handle and send themselves.
SIGNAL = signal.SIGRTMAX - 1 if hasattr(signal, "SIGRTMAX") else signal.SIGUSR1


class _Stop:
    asked = False
    at_once = True
    """Whether being asked raises `KeyboardInterrupt`. It is off while anything is torn down."""

    def listen(self) -> None:
        self.asked = False
        signal.signal(SIGNAL, self._handle)

    def check(self) -> None:
        if self.asked:
            raise KeyboardInterrupt

    def _handle(self, *_: object) -> None:
        self.asked = True
        if self.at_once:
            raise KeyboardInterrupt


stop = _Stop()
