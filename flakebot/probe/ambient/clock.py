"""Moving the wall clock. `datetime` keeps its classes, so the move reaches it however it was imported.

Inside freezegun or time-machine, the test has the time that it set.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def put(owner: Any, name: str, value: Any) -> None:
    """Like setattr, but also for a class that is written in C."""
    import ctypes
    import gc

    if isinstance(owner, type):
        gc.get_referents(vars(owner))[0][name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
    else:
        setattr(owner, name, value)


def move_clock(on_read: Callable[[], object] = lambda: None) -> Callable[..., None]:
    """Returns the function that sets the clock. It stands still for `held` reads, and then runs on."""
    import importlib.util
    import sys
    import time
    from datetime import date, datetime, timezone

    real, clock = dict(vars(time)), {"at": 0.0, "shift": 0.0, "held": 0.0}

    def set_clock(at: str, held: int = 0) -> None:
        start = datetime.fromisoformat(at).timestamp()
        clock.update(at=start, shift=start + 0.001 - real["time"](), held=held)

    def now() -> Any:
        hatch = getattr(sys.modules.get("time_machine"), "escape_hatch", None)
        if hatch and hatch.is_travelling():
            return real["time"]()
        on_read()
        if not clock["held"]:
            return real["time"]() + clock["shift"]
        reader = sys._getframe(2).f_globals.get("__name__", "")
        clock["held"] -= not reader.startswith(("_pytest", "logging"))
        clock["shift"] = clock["at"] + 0.001 - real["time"]()
        return clock["at"]

    functions: dict[str, Any] = {
        "time": lambda _: now(),
        "time_ns": lambda _: int(now() * 1e9),
        "strftime": lambda call, form, at=None: call(form, at or real["localtime"](now())),
        "asctime": lambda call, at=None: call(at or real["localtime"](now())),
    }
    for name in ("gmtime", "localtime", "ctime"):
        functions[name] = lambda call, at=None: call(now() if at is None else at)
    fakes: list[Any] = [(time, name, fake.__get__(real[name])) for name, fake in functions.items()]
    methods: list[Any] = [
        (date, "today", lambda cls: cls.fromtimestamp(time.time())),
        (datetime, "now", lambda cls, tz=None: cls.fromtimestamp(now(), tz)),
        (datetime, "utcnow", lambda cls: cls.fromtimestamp(now(), timezone.utc).replace(tzinfo=None)),
    ]
    fakes += [(owner, name, classmethod(fake)) for owner, name, fake in methods]
    reals = [(owner, name, vars(owner)[name]) for owner, name, _ in fakes]

    def install(patches: list[Any]) -> Any:
        for patch in patches:
            put(*patch)

    if importlib.util.find_spec("_time_machine"):  # It rewrites the C functions, and must find them.
        machine = vars(importlib.import_module("_time_machine"))
        for name in machine.keys() & {"patch", "patch_if_needed", "unpatch"}:
            machine[name] = lambda call=machine[name]: (install(reals), call(), install(fakes))
    install(fakes)
    return set_clock
