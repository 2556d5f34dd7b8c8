"""The instruments. One set of hooks serves them all, and changes nothing until it is told to.

A worker installs the hooks before anything is imported, so that every name for a clock is bound to them.
Its forks can then try one variation each.
"""

from __future__ import annotations

import functools
import os
import re
import time
from typing import Any

from .. import imports
from ..patching import Instrument
from ..project import ProjectCode
from . import rows
from .calls import CLOCK, LISTINGS, ROWS, Calls
from .clock import move_clock
from .listings import order_listings

UNORDERED = re.compile(r"(?is)(?!.*(\border\s+by\b|\bsqlite_))\s*(select|with)\b(?!\s+count\().*\bfrom\b")


class Hooks:
    def __init__(self, project: ProjectCode) -> None:
        self.calls, self.options = Calls(project), dict[str, Any]()
        originals = {id(value): (module, name) for module in (time, os) for name, value in _functions(module)}
        self.set_clock = move_clock(lambda: self.calls.note(CLOCK))
        order_listings(self._order)
        self.calls.watch()
        imports.when_imported(rows.SQLITE, lambda _: rows.reverse_in_sqlite(self._on_connection))
        for driver in rows.POSTGRESQL:
            imports.when_imported(driver, functools.partial(self._hook_driver, driver))
        for module in project.modules():  # There are some only if the hooks come late.
            for name, value in _functions(module):
                if id(value) in originals:
                    setattr(module, name, getattr(*originals[id(value)]))

    def apply(self, name: str, options: Any) -> None:
        """Once only: a clock that was set again would run backwards."""
        if name == CLOCK and name not in self.options:
            self.set_clock(options["start"])
        self.options[name] = options

    def _order(self) -> str | None:
        place, wanted = self.calls.note(LISTINGS), self.options.get(LISTINGS)
        return wanted["order"] if wanted and place and wanted["only"] in ("", place) else None

    def _hook_driver(self, driver: str, _: object) -> None:
        for method in rows.POSTGRESQL[driver]:
            rows.reverse_in_postgresql(driver, method, functools.partial(self._on_query, driver))

    def _on_connection(self, connection: Any) -> bool:
        connection.set_trace_callback(functools.partial(self._on_query, rows.SQLITE))
        return ROWS in self.options

    def _on_query(self, driver: str, query: str) -> bool:
        self.calls.other_clocks |= self.calls.testing
        if UNORDERED.match(query):
            self.calls.drivers.add(driver)
            self.calls.note(ROWS, query)
        return ROWS in self.options


_hooks: list[Hooks] = []


def install(project: ProjectCode, options: dict[str, Any]) -> Hooks:
    """`options` are those of the instruments that act from now on, by name."""
    if not _hooks:
        _hooks.append(Hooks(project))
    for name, each in options.items():
        _hooks[0].apply(name, each)
    return _hooks[0]


def _functions(module: object) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in vars(module).items() if type(value) is type(len)]


class Watching(Instrument):
    name = "ambient"
    _started = False

    def install(self) -> None:
        self._hooks = install(self.project, {self.name: self.options})

    def start(self) -> None:
        calls = self._hooks.calls
        if self._started:  # In a run of many tests, each has a record of its own.
            calls.places, calls.reads = {}, 0
        self._started = calls.testing = True

    def finish(self) -> Any:
        calls = self._hooks.calls
        return {
            "places": calls.places,
            "early": sorted(calls.early),
            "reads": calls.reads,
            "other_clocks": calls.other_clocks,
            "drivers": sorted(calls.drivers),
            "zone_offset": -time.timezone,
        }


class MovedClock(Watching):
    name = CLOCK

    def start(self) -> None:
        super().start()
        if self.options["held"] is not None:
            self._hooks.set_clock(self.options["at"], self.options["held"])


class OrderedListings(Watching):
    name = LISTINGS


class ReversedRows(Watching):
    name = ROWS
