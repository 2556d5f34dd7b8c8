"""Interventions in how a Python test's threads are scheduled. Their repros repeat `probe/schedule.py`."""

from dataclasses import dataclass
from typing import Any

from flakebot.model.condition import Intervention
from flakebot.model.script import Script
from flakebot.probe.schedule import MOST_JITTERS, PAUSES

SWITCH_SECONDS = 1e-06
JITTER = """\
dice, pauses = random.Random(), []
def jitter(frame, event, arg):
    file = frame.f_code.co_filename
    if pauses and file.startswith(os.getcwd()) and "site-packages" not in file:
        if event == "line" and dice.random() < 0.2:
            del pauses[-1:]
            time.sleep(dice.random() / 1000)
        return jitter"""
START_JITTER = f"""\
pauses[:] = range({MOST_JITTERS})
threading.settrace(jitter)
sys.settrace(jitter)"""
STAGGER = """\
Pool, Thread = concurrent.futures.ThreadPoolExecutor, threading.Thread
submit, start = Pool.submit, Thread.start
def late(task):
    pause = next(Repro.milliseconds) / 1000
    return lambda *args, **kwargs: time.sleep(pause) or task(*args, **kwargs)
def start_late(thread):
    if "concurrent" not in str(getattr(thread._target, "__module__", "")): thread.run = late(thread.run)
    start(thread)"""
START_STAGGER = """\
Repro.milliseconds = itertools.cycle({})
Pool.submit = lambda pool, task, /, *args, **kwargs: submit(pool, late(task), *args, **kwargs)
Thread.start = start_late"""


@dataclass(frozen=True)
class Schedule(Intervention):
    """As it is. This only records the threads, tasks and processes that run beside the test."""

    instrument = "schedule"


@dataclass(frozen=True)
class SwitchOften(Schedule):
    @property
    def words(self) -> str:
        return "with threads switched as often as possible"

    @property
    def options(self) -> Any:
        return {"switch": SWITCH_SECONDS}

    def write(self, script: Script) -> None:
        script.before.append(f"sys.setswitchinterval({SWITCH_SECONDS})")


@dataclass(frozen=True)
class Paused(Schedule):
    @property
    def words(self) -> str:
        return "with threads paused at random"

    @property
    def delay(self) -> float:
        return 0.15


@dataclass(frozen=True)
class Jitter(Paused):
    """Pause at lines of the project's code."""

    @property
    def options(self) -> Any:
        return {"jitter": True}

    def write(self, script: Script) -> None:
        script.need("os, random, threading, time")
        script.before.append(JITTER)
        script.each_test.append(START_JITTER)


@dataclass(frozen=True)
class Stagger(Paused):
    """Start each thread late: by these milliseconds in turn or, with none, by random ones."""

    pauses: tuple[int, ...] = ()

    @property
    def words(self) -> str:
        return "with the interleaving forced" if self.pauses else super().words

    @property
    def options(self) -> Any:
        return {"stagger": list(self.pauses) or True}

    def write(self, script: Script) -> None:
        script.need("concurrent.futures, itertools, threading, time" + ", random" * (not self.pauses))
        script.before.append(STAGGER)
        at_random = f"random.SystemRandom().sample({PAUSES}, {len(PAUSES)})"
        script.each_test.append(START_STAGGER.format(list(self.pauses) or at_random))


@dataclass(frozen=True)
class InTurn(Schedule):
    @property
    def words(self) -> str:
        return "with threads run one after another"

    @property
    def options(self) -> Any:
        return {"serial": True}


@dataclass(frozen=True)
class Deterministic(Schedule):
    @property
    def words(self) -> str:
        return "with deterministic algorithms"

    @property
    def options(self) -> Any:
        return {"deterministic": True}
