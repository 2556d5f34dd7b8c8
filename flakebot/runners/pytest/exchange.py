"""The messages that answer one request, as trials."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from flakebot.model.failure import Failure, Signature
from flakebot.model.trial import Isolation, Outcome, Seeds, Trial
from flakebot.runners.protocol import Request
from flakebot.runners.pytest.process import ProbeProcess, ProcessEnded

TICK = 0.05


def read_failure(test: str, said: dict[str, Any]) -> Failure:
    parts = (str(said.get(part, "")) for part in ("kind", "function", "statement"))
    return Failure(
        Signature(test, *parts), str(said["message"]), str(said.get("file", "")), int(said.get("line", 0))
    )


class Exchange:
    """Follows one request to its end, and interrupts it when a trial hangs or time is up."""

    def __init__(
        self, process: ProbeProcess, request: Request, seeds: list[Seeds], startup: dict[str, Any] | None
    ) -> None:
        self.complete = False
        self.masks: set[str] = set()
        self._process, self._request, self._seeds, self._startup = process, request, seeds, startup
        self._at = ""
        self._count = 0
        self._interrupted = self._hung = False

    def trials(self) -> Iterator[Trial]:
        request = self._request
        heard = time.monotonic()
        batch = request.condition.isolation is Isolation.BATCH
        try:
            while not self.complete:
                message = self._process.receive(TICK, bunch=batch and 0 < self._count < len(self._seeds))
                now = time.monotonic()
                if message is not None:
                    heard = now
                    if trial := self._read(message):
                        yield trial
                hung = self._at == request.test and now - heard > request.timeout
                if not self._interrupted and not self.complete and (hung or request.over):
                    self._process.send({"interrupt": True})
                    heard, self._interrupted, self._hung = now, True, hung
                elif self._interrupted and now - heard > 5:
                    return
        except (ProcessEnded, LookupError, TypeError, ValueError, AttributeError):
            return

    def _read(self, message: dict[str, Any]) -> Trial | None:
        test = self._request.test
        if "outcome" in message and self._interrupted:
            return None  # The signal that asks for its stack wakes a sleep in C, and the test then goes on.
        if "outcome" in message:
            failure = read_failure(test, message["failure"]) if message["outcome"] == "failed" else None
            trial = Trial(
                Outcome(message["outcome"]),
                self._seeds[self._count],
                float(message.get("seconds", 0)),
                failure,
                str(message.get("note", "")),
                int(message["position"]),
                tuple(map(str, message.get("siblings", ()))),
                dict(message.get("seen", ())),
            )
            self._count += 1
            self.masks.update(map(str, message.get("masks", ())))
            return (
                trial
                if self._startup is None
                else replace(trial, seen={**trial.seen, "startup": self._startup})
            )
        self._at = str(message.get("at", self._at))
        fresh = self._startup is not None
        self.complete = "ended" in message if fresh and self._hung else "done" in message
        self.complete |= fresh and "ended" in message
        if "ended" not in message or self._count == len(self._seeds):
            return None
        outcome, seeds = Outcome(message["ended"]), self._seeds[self._count]
        self._count += 1
        if self._interrupted and not self._hung:
            return None
        if self._at != test and not self._hung:
            return Trial(
                Outcome.NOT_RUN, seeds, note=f"the process died in {self._at or 'flakebot'}, before the test"
            )
        seconds = self._request.timeout if outcome is Outcome.TIMED_OUT else 0.0
        return Trial(
            outcome, seeds, seconds, read_failure(test, message["failure"]), position=self._count - 1
        )
