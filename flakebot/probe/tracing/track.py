"""A recording, and where each of its threads stands: rank, step, phase and module."""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import ranks
from .arrays import Array
from .options import TraceOptions
from .sources import SourceLine
from .writer import EVENTS, Writer

MAIN = "main"
FORWARD, BACKWARD, OPTIMIZER = "forward", "backward", "optimizer"


class ModuleScope(NamedTuple):
    """A module, by its path in the outermost one and by its class."""

    module: str = ""
    type: str = ""


class Recording:
    """One process's part in a trace."""

    def __init__(self, options: TraceOptions, owner: str, process: str = "") -> None:
        """`owner` names whoever began the trace, and `process` this process, if that is another one."""
        self.options, self.owner, self.process = options, owner, process
        self.open = True
        self._writers: dict[int | None, Writer] = {}
        self._lock = threading.RLock()

    def writer(self, rank: int | None) -> Writer:
        with self._lock:
            if rank not in self._writers:
                self._writers[rank] = self._begin(rank)
            return self._writers[rank]

    def _begin(self, rank: int | None) -> Writer:
        options = self.options
        stem = os.path.join(options.folder, self.owner if rank is None else f"rank-{rank}")
        if self.process:
            # Processes that nobody numbered, such as those of `subprocess`, take the next free name.
            for number in itertools.count(1):
                free = f"{stem}.child-{number}-of-{self.owner}"
                try:
                    open(free + EVENTS, "x").close()
                except FileExistsError:
                    continue
                stem = free
                break
        header = {"rank": rank, "level": options.level, "reference": options.reference}
        return Writer(stem, header, options.max_bytes)

    def close(self) -> None:
        with self._lock:
            self.open = False
            for writer in self._writers.values():
                writer.close()


class Track:
    """One thread, or one task of a pool. It is named by its place in the family tree, which repeats."""

    def __init__(
        self, recording: Recording, task: str = MAIN, rank: int | None = None, step: int = 0
    ) -> None:
        self.recording, self.options = recording, recording.options
        self.task, self.rank, self.step = task, rank, step
        self.rank_given = False
        self.steps_given = False
        self.uses_torch = False
        self.phase = FORWARD
        self.scopes = [ModuleScope()]
        self.forward: Any = None
        """The code of the running module's `forward`, whose result is the module's to record."""
        self.written = 0
        self.has_optimizer: bool | None = None
        self.step_is_over = False
        """Without an optimizer, a step runs from one backward pass through the update that follows it."""
        self.state: dict[type, Any] = {}
        self._children = itertools.count(1)

    def name_child(self) -> str:
        number = next(self._children)
        return str(number) if self.task == MAIN else f"{self.task}.{number}"

    def child(self, rank: int | None) -> Track:
        return Track(self.recording, self.name_child(), self.rank if rank is None else rank, self.step)

    def end_step(self) -> None:
        self.step_is_over = False
        if not self.steps_given:
            self.step += 1

    def wants(self, name: str, scope: ModuleScope, step: int | None = None) -> bool:
        if not self.rank_given and (rank := ranks.in_group()) is not None:
            self.rank = rank
        return (
            self.recording.open
            and self.options.admits(self.step if step is None else step, self.rank)
            and self.options.selects(name, name.rpartition("/")[2], name.rpartition(".")[2], *scope)
            and self.recording.writer(self.rank).open
        )

    def emit(
        self,
        kind: str,
        name: str,
        scope: ModuleScope,
        source: SourceLine,
        outputs: Sequence[Array],
        *,
        keep: str = "early",
        masked: Any = None,
        **more: Any,
    ) -> None:
        if not outputs:
            return
        event = {
            "kind": kind,
            "name": name,
            "module": scope.module,
            "type": scope.type,
            "phase": self.phase,
            "step": self.step,
            "task": self.task,
            "time": time.time_ns() // 1000,
            "file": source.file,
            "line": source.line,
            "code": source.code,
            **more,
        }
        if self.options.focus:
            keep = "whole" if [name, scope.module, event["step"]] == self.options.focus else "sketch"
        self.recording.writer(self.rank).write(event, outputs, keep, masked)
        self.written += 1


class _Local(threading.local):
    track: Track | None = None


local = _Local()


def current() -> Track | None:
    track = local.track
    return track if track and track.recording.open else None
