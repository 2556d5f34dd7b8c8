"""Interventions that pause a Python test's threads at one place. Their repros repeat `probe/windows.py`."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from flakebot.model.schedules import Jitter, Paused, Schedule
from flakebot.model.script import Script
from flakebot.probe.windows import MOST_PAUSES

# The pauses at one place add up to at most this many times the first.
ALL_PAUSES = 5
PAUSE = """\
pauses = iter(())
def pause(frame, event, arg):
    if frame.f_code.co_filename.endswith({file}):
        if (frame.f_lineno, event) == ({line}, {event}) and (nth := next(pauses, 0)):
            time.sleep({seconds} / nth)
        return pause
threading.settrace(pause)"""
START_PAUSING = f"""\
globals()["pauses"] = iter(range(1, {MOST_PAUSES + 1}))
sys.settrace(pause)"""


class Place(NamedTuple):
    file: str
    line: int
    event: str
    """`line` for before the line, or `return` for as the function returns from it."""

    def __str__(self) -> str:
        return f"{'before' if self.event == 'line' else 'after'} `{self.file}:{self.line}`"


@dataclass(frozen=True)
class WatchWindows(Schedule):
    """Record the places that threads pass. It takes the place of any other schedule."""

    instrument = "windows"

    @property
    def kind(self) -> str:
        return Schedule.instrument


@dataclass(frozen=True)
class AnyWindow(WatchWindows, Jitter):
    """Each trial pauses at one place of its own commit, so it means the same on both. A repro jitters."""

    among: tuple[int, int]
    seconds: tuple[float, ...]

    @property
    def words(self) -> str:
        return "with threads paused at one place at a time"

    @property
    def options(self) -> Any:
        return {"among": self.among, "seconds": self.seconds}


@dataclass(frozen=True)
class Window(WatchWindows, Paused):
    place: Place
    seconds: float
    always: bool = True
    """Otherwise in half of the trials, so that experiments see both outcomes. A repro always pauses."""

    @property
    def words(self) -> str:
        paused = f"with threads paused for {self.seconds * 1000:g} ms {self.place}"
        return paused + " in half of the trials" * (not self.always)

    @property
    def options(self) -> Any:
        return {"place": self.place, "seconds": [self.seconds] if self.always else [self.seconds, 0]}

    @property
    def delay(self) -> float:
        return ALL_PAUSES * self.seconds

    def write(self, script: Script) -> None:
        file, event = json.dumps("/" + self.place.file.replace("../", "")), json.dumps(self.place.event)
        script.need("threading, time")
        script.before.append(PAUSE.format(file=file, line=self.place.line, event=event, seconds=self.seconds))
        script.each_test.append(START_PAUSING)
