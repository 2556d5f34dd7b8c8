"""The state of a process that is not found by walking its objects."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

from .project import ProjectCode, file_of
from .snapshot import Change, Fields, Record, Whole, fields_record, logger_name, whole_record

LAST_RESORT = 99
"""As a record's depth."""


def _umask(_: object) -> int:
    os.umask(mask := os.umask(0o22))
    return mask


def _folder(_: object) -> str:
    with contextlib.suppress(FileNotFoundError):
        return os.getcwd()
    return ""


def _numpy_state(module: Any) -> tuple[Any, ...]:
    name, keys, *rest = module.get_state()
    return (name, keys.tolist(), *rest)


def _called(read: str, write: str) -> Whole:
    return Whole(lambda module: getattr(module, read)(), lambda module, old: getattr(module, write)(old))


# By the module that has them and by name.
SETTINGS = {
    ("os", "umask()"): Whole(_umask, lambda m, old: m.umask(old)),
    ("sys", "getrecursionlimit()"): _called("getrecursionlimit", "setrecursionlimit"),
    ("socket", "getdefaulttimeout()"): _called("getdefaulttimeout", "setdefaulttimeout"),
    ("locale", "setlocale()"): Whole(
        lambda m: m.setlocale(m.LC_ALL), lambda m, old: m.setlocale(m.LC_ALL, old)
    ),
    ("logging", "disable()"): Whole(lambda m: m.root.manager.disable, lambda m, old: m.disable(old)),
    ("decimal", "getcontext()"): Whole(
        lambda m: m.getcontext().copy(), lambda m, old: m.setcontext(old), lambda a, b: repr(a) == repr(b)
    ),
    ("random", "getstate()"): _called("getstate", "setstate"),
    ("numpy.random", "get_state()"): Whole(_numpy_state, lambda m, old: m.set_state(old)),
    ("numpy", "get_printoptions()"): Whole(
        lambda m: m.get_printoptions(), lambda m, old: m.set_printoptions(**old)
    ),
    ("numpy", "geterr()"): Whole(lambda m: m.geterr(), lambda m, old: m.seterr(**old)),
    ("torch", "get_default_dtype()"): _called("get_default_dtype", "set_default_dtype"),
    ("torch", "is_grad_enabled()"): _called("is_grad_enabled", "set_grad_enabled"),
    ("torch", "get_rng_state()"): _called("get_rng_state", "set_rng_state")._replace(
        same=lambda a, b: a.equal(b)
    ),
}


def records(project: ProjectCode) -> Iterator[Record]:
    yield whole_record(os, Whole(_folder, lambda _, old: os.chdir(old)), "working folder", "os.getcwd()")
    for (module, name), whole in SETTINGS.items():
        with contextlib.suppress(Exception):
            yield whole_record(sys.modules[module], whole, "setting", f"{module}.{name}")
    loggers, environ = logging.Logger.manager.loggerDict, os.environ

    def variables() -> dict[str, str]:
        return {name: value for name, value in environ.items() if name != "PYTEST_CURRENT_TEST"}

    def set_variable(name: str, value: str | None = None) -> None:
        environ.pop(name) if value is None else environ.update({name: value})
        time.tzset()

    def handlers() -> dict[signal.Signals, Any]:
        return {each: signal.getsignal(each) for each in signal.Signals}

    for kind, fields in {
        "environment variable": Fields(variables, set_variable, set_variable, str),
        "signal handler": Fields(handlers, signal.signal, str, lambda number: number.name),
        "logger": Fields(loggers.copy, loggers.__setitem__, loggers.__delitem__, logger_name),
    }.items():
        yield fields_record(fields, fields.read(), kind, kind)
    yield _modules(project)


def _modules(project: ProjectCode) -> Record:
    """A library that was merely imported is left out: many do not survive a second import."""
    modules, before = sys.modules, dict(sys.modules)

    def read() -> dict[str, Any]:
        return {
            name: module
            for name, module in list(modules.items())
            if name in before or type(module).__name__.endswith("Mock") or project.owns(file_of(module))
        }

    fields = Fields(read, modules.__setitem__, modules.__delitem__, "sys.modules[{!r}]".format)
    return fields_record(fields, before, "module", "sys.modules")


def fixture_record(fixture: Any) -> Record:
    """The last resort, for a value whose state cannot be read, such as a database connection."""

    def forget() -> None:
        fixture.cached_result = None
        fixture._finalizers.clear()

    change = Change(
        f"{fixture.scope} fixture", fixture.argname, "stays set up, with all that was done to it", forget
    )
    return Record(
        f"fixture {fixture.argname}", lambda: [change] if fixture.cached_result else [], LAST_RESORT
    )
