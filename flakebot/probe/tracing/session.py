"""Switches tracing on for a thread, and for every thread and process that it starts."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import multiprocessing.process
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..imports import when_imported
from . import ranks
from .functions import follower
from .options import TraceOptions
from .patches import replace
from .track import Recording, Track, current, local

VARIABLE = "FLAKEBOT_TRACE"
_STARTUP = os.path.join(os.path.dirname(__file__), "startup")
_PLACE = "_flakebot_place"


class _Hooks:
    """What is global to the interpreter, shared by traces that overlap, as those of threaded ranks do."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.users = 0
        self.undo = contextlib.ExitStack()
        self.torch = False

    def __enter__(self) -> None:
        with self.lock:
            self.users += 1
            if self.users == 1:
                process = multiprocessing.process.BaseProcess
                replace(self.undo, threading.Thread, "start", _start_thread)
                replace(self.undo, ThreadPoolExecutor, "submit", _submit)
                replace(self.undo, process, "start", _start_process)
                replace(self.undo, process, "_bootstrap", _enter_process)
                when_imported("torch", self._hook_torch)

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.undo.close()
                self.torch = False

    def _hook_torch(self, _torch: object) -> None:
        if self.torch or not self.users:
            return
        from . import modules

        modules.install(self.undo)
        self.torch = True
        if track := current():
            _watch_torch(track)


_hooks = _Hooks()


@contextlib.contextmanager
def record(track: Track) -> Iterator[None]:
    recording = track.recording
    with _hooks, contextlib.closing(recording), _pass_to_children(recording), follow(track):
        yield


@contextlib.contextmanager
def follow(track: Track) -> Iterator[None]:
    """Trace the calling thread."""
    outer, tracer = local.track, sys.gettrace()
    with contextlib.ExitStack() as undo:
        track.state[contextlib.ExitStack] = undo
        local.track = track
        try:
            if _hooks.torch:
                _watch_torch(track)
            sys.settrace(follower(track.options.root))
            yield
        finally:
            sys.settrace(tracer)
            local.track = outer


def _watch_torch(track: Track) -> None:
    torch, undo = sys.modules["torch"], track.state[contextlib.ExitStack]
    if track.options.deterministic and not torch.are_deterministic_algorithms_enabled():
        torch.use_deterministic_algorithms(True, warn_only=True)
    if track.options.one_thread and torch.set_num_threads is not _hold_threads:
        # The variables that limit threads do not reach code that asks for a number itself.
        torch.set_num_threads(1)
        replace(undo, torch, "set_num_threads", lambda _: _hold_threads)
    if track.options.level == "operation":
        from .operations import Operations

        undo.enter_context(Operations(track))


def _hold_threads(_number: int) -> None:
    pass


def _followed(track: Track, work: Any) -> Any:
    def run(*args: Any, **kwargs: Any) -> Any:
        with follow(track):
            return work(*args, **kwargs)

    return run


def _start_thread(original: Any) -> Any:
    @functools.wraps(original)
    def start(thread: Any) -> None:
        track = current()
        # A pool starts threads as scheduling demands, so its tasks are numbered and its threads are not.
        pooled = getattr(getattr(thread, "_target", None), "__module__", "") == ThreadPoolExecutor.__module__
        if track and not pooled:
            thread.run = _followed(track.child(ranks.of_worker(thread)), thread.run)
        original(thread)

    return start


def _submit(original: Any) -> Any:
    @functools.wraps(original)
    def submit(pool: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        if track := current():
            work = _followed(track.child(ranks.in_call(work, args, kwargs)), work)
        return original(pool, work, *args, **kwargs)

    return submit


def _start_process(original: Any) -> Any:
    @functools.wraps(original)
    def start(process: Any) -> None:
        if track := current():
            # The process object reaches the child under every start method.
            setattr(process, _PLACE, (_describe(track.recording), track.name_child(), track.rank))
        original(process)

    return start


def _enter_process(original: Any) -> Any:
    @functools.wraps(original)
    def bootstrap(process: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(process, _PLACE):
            return original(process, *args, **kwargs)
        if local.track:
            local.track.recording.open = False
        description, task, inherited = getattr(process, _PLACE)
        rank = ranks.of_worker(process)
        with follow(_descendant(description, task, inherited if rank is None else rank)):
            return original(process, *args, **kwargs)

    return bootstrap


def _after_fork() -> None:
    """The files are the parent's. A child of `multiprocessing` goes on to open its own."""
    _hooks.lock = threading.RLock()
    if local.track:
        local.track.recording.open = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _describe(recording: Recording) -> str:
    return json.dumps([dataclasses.asdict(recording.options), recording.owner])


def _descendant(description: str, task: str, rank: int | None) -> Track:
    options, owner = json.loads(description)
    return Track(Recording(TraceOptions(**options), owner, process=task), task, rank)


@contextlib.contextmanager
def _pass_to_children(recording: Recording) -> Iterator[None]:
    """A fresh interpreter imports `sitecustomize` first, which is a way in that needs no cooperation."""
    if threading.current_thread() is not threading.main_thread():
        yield  # The environment belongs to the whole process.
        return
    before = {name: os.environ.get(name) for name in (VARIABLE, "PYTHONPATH")}
    os.environ[VARIABLE] = _describe(recording)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (_STARTUP, before["PYTHONPATH"])))
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def inherit() -> contextlib.ExitStack:
    """Join the trace of the process that started this interpreter, until the result is closed."""
    joined = contextlib.ExitStack()
    joined.enter_context(_hooks)
    if "--multiprocessing-fork" not in sys.argv:
        joined.enter_context(follow(_descendant(os.environ[VARIABLE], "process", ranks.in_environment())))
    return joined
