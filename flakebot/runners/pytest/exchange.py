"""The messages that answer one request, as trials."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from flakebot.model.failure import Failure, Signature
from flakebot.model.interventions import WholeSuite
from flakebot.model.trial import Isolation, Outcome, Seeds, Trial
from flakebot.runners.protocol import Request
from flakebot.runners.pytest.process import ProbeProcess, ProcessEnded
from flakebot.runners.pytest.sharing import Sharing

TICK = 0.05
# With fewer trials to come, waiting for a bunch of them would take longer than they do.
BUNCH = 30


def read_failure(test: str, said: dict[str, Any]) -> Failure:
    parts = (str(said.get(part, "")) for part in ("kind", "function", "statement"))
    place = str(said.get("file", "")), int(said.get("line", 0))
    return Failure(Signature(test, *parts), str(said["message"]), *place, str(said.get("origin", "")))


class Exchange:
    """Follows one request to its end, and interrupts it when a trial hangs or time is up."""

    def __init__(
        self,
        process: ProbeProcess,
        request: Request,
        seeds: list[Seeds],
        startup: dict[str, Any],
        sharing: Sharing,
    ) -> None:
        self._sharing = sharing
        self.complete = False
        self.masks: set[str] = set()
        self._process, self._request, self._seeds, self._startup = process, request, seeds, startup
        self._at = ""
        self._count = self._setting_up = 0
        self._interrupted = self._hung = False
        self._suite = request.condition.get(WholeSuite) is not None
        self._parts: list[tuple[str, Trial]] = []

    def trials(self) -> Iterator[Trial]:
        request = self._request
        heard = time.monotonic()
        batch = request.condition.isolation is Isolation.BATCH
        try:
            while not self.complete:
                message = self._process.receive(
                    TICK, bunch=batch and 0 < self._count < len(self._seeds) - BUNCH
                )
                now = time.monotonic()
                if message is not None:
                    heard = now
                    if trial := self._read(message):
                        yield trial
                limit = max(request.timeout, request.set_up_timeout * (self._setting_up > 0))
                hung = (self._suite or self._at == request.test) and now - heard > limit
                if not self._interrupted and not self.complete and (hung or request.over):
                    self._process.send({"interrupt": True})
                    heard, self._interrupted, self._hung = now, True, hung
                elif self._interrupted and now - heard > 5:
                    return
        except (ProcessEnded, LookupError, TypeError, ValueError, AttributeError):
            return

    def _read(self, message: dict[str, Any]) -> Trial | None:
        test = self._request.test
        if self._interrupted and ("outcome" in message or "part" in message):
            return None  # The signal that asks for its stack wakes a sleep in C, and the test then goes on.
        if "part" in message:
            self._sharing.learn_from_suite(self._at, message["fixtures"])
            part = _read_trial(self._at, message["part"], self._seeds[self._count])
            self._parts.append((self._at, replace(part, seen={**part.seen, "startup": self._startup})))
            self._at = ""
            return None
        if "outcome" in message:
            trial = _read_trial(test, message, self._seeds[self._count], self._take_parts())
            if "set_up" in message:
                trial = self._sharing.learn(test, self._request.condition, trial, message["set_up"])
            self._count += 1
            self.masks.update(map(str, message.get("masks", ())))
            return trial if trial.position else replace(trial, seen={**trial.seen, "startup": self._startup})
        self._setting_up += int(message.get("setting_up", 0))
        if "at" in message and not self._interrupted:
            self._at = str(message["at"])
        fresh = self._request.condition.isolation is Isolation.PROCESS
        if fresh and "late" in message and test in self._sharing.late and self._request.condition.runs_first:
            self._sharing.late[test] = str(message["late"])
        self.complete = "ended" in message if fresh and self._hung else "done" in message
        self.complete |= fresh and "ended" in message
        if "ended" not in message or self._count == len(self._seeds):
            return None
        outcome, seeds = Outcome(message["ended"]), self._seeds[self._count]
        self._count += 1
        if self._suite:
            if self._at and (self._hung or not self._interrupted):
                death = Trial(outcome, seeds, failure=read_failure(self._at, message["failure"]))
                self._parts.append((self._at, death))
            self._at = ""
            return Trial(Outcome.NOT_RUN, seeds, note="it did not reach its end", parts=self._take_parts())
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

    def _take_parts(self) -> tuple[tuple[str, Trial], ...]:
        parts, self._parts = self._parts, []
        return tuple(parts)


def _read_trial(
    test: str, said: dict[str, Any], seeds: Seeds, parts: tuple[tuple[str, Trial], ...] = ()
) -> Trial:
    return Trial(
        Outcome(said["outcome"]),
        seeds,
        float(said.get("seconds", 0)),
        read_failure(test, said["failure"]) if said["outcome"] == "failed" else None,
        str(said.get("note", "")),
        int(said.get("position", 0)),
        tuple(map(str, said.get("siblings", ()))),
        dict(said.get("seen", ())),
        parts,
    )
