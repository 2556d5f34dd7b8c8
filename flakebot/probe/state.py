"""Which of the things that earlier tests changed decides how the test ends.

Each guess is tried in a fork: some changes are put back, and the test runs. That takes one run of the
earlier tests. With the option `locate`, a second run finds the lines that make the changes.

The report never shows a string's text or an environment variable's value, since either may be a secret.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

from . import process_state
from .conductor import Conductor, RunTest, hookwrapper
from .file_changes import FileChanges
from .minimise import minimise
from .other_process import OtherProcess
from .process_state import LAST_RESORT
from .snapshot import Change, Record, Snapshot

CONFIRMATIONS, MOST_GUESSES, MOST_LINES = 4, 60, 20_000

_now = time.perf_counter


class StateTracing(Conductor):
    def install(self) -> None:
        self._snapshot: Snapshot | None = None
        self._files = FileChanges(self.project.tree, self.project.temporary)
        self._finder = LineFinder(self, self.options.get("locate", {}))

    def before_test(self) -> None:
        if self._snapshot is None:
            with self.stage.off_the_clock():
                self._snapshot = Snapshot(self.project)
                self._snapshot.records += [
                    *process_state.records(self.project),
                    Record("files", self._changed_files),
                ]
                self._snapshot.add_modules()
            self._threads = set(threading.enumerate())
            self._finder.watch(self._snapshot.records)

    @hookwrapper
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        known = set(self._files.paths)
        yield
        if self._snapshot is None or fixturedef.scope == "function" or not fixturedef.cached_result:
            return
        # What the test's own fixtures make is there when it runs alone too.
        if any(
            fixturedef.argname in item.fixturenames for item in self.stage.named(self.stage.request["test"])
        ):
            self._files.accept(set(self._files.paths) - known)
        records = self._snapshot.records
        count = len(records)
        self._snapshot.add(fixturedef.cached_result[0], f"{fixturedef.scope} fixture", fixturedef.argname)
        records.append(process_state.fixture_record(fixturedef))
        self._finder.watch(records[count:])

    def conduct(self, item: Any, following: Any, run: RunTest) -> dict[str, Any]:
        with self.stage.off_the_clock():
            found = {"sites": self._finder.stop()} if "locate" in self.options else self._search(item, run)
        result = run(item, following, True)
        result.setdefault("seen", {})["state"] = found
        return result

    def _search(self, item: Any, run: RunTest) -> dict[str, Any]:
        deadline, wanted = _now() + self.options["seconds"], self.options["alone"]

        def attempt(some: Sequence[tuple[Record, Change]]) -> dict[str, Any]:
            for _, change in reversed(some):
                with contextlib.suppress(Exception):
                    change.put_back()
            return run(item, item.parent, False)  # Wide fixtures may stand for things outside the fork.

        def as_alone(some: Sequence[tuple[Record, Change]]) -> bool:
            if _now() > deadline:
                return False
            fork = OtherProcess(self.project, functools.partial(attempt, some))
            result = fork.answer(self.options["timeout"]) or {}
            if not wanted:
                return result.get("outcome") == "passed"
            return bool(wanted.items() <= result.get("failure", {}).items())

        if as_alone([]):
            return {"threads": [thread.name for thread in set(threading.enumerate()) - self._threads]}
        changes = list(self._changes())
        for guess in _guesses(changes):
            if as_alone(guess):
                decisive = minimise(guess, as_alone)
                deadline += self.options["seconds"]
                if all(as_alone(decisive) for _ in range(CONFIRMATIONS)):
                    return {"decisive": _described(decisive), "confirmations": CONFIRMATIONS}
                break
        return {"changed": _described([each for each in changes if not each[0].depth])}

    def _changes(self) -> Iterator[tuple[Record, Change]]:
        assert self._snapshot
        for record in self._snapshot.records:
            with contextlib.suppress(Exception):
                yield from ((record, change) for change in record.changes())

    def _changed_files(self) -> Iterator[Change]:
        for path, existed in self._files.paths.items():
            exists = os.path.lexists(path)
            if not (existed or exists) or (existed and os.path.isdir(path)):
                continue
            how = "was written to" if existed and exists else "is gone" if existed else "is new"
            kind = "folder" if os.path.isdir(path) else "file"
            yield Change(
                kind, self.project.shown_path(path), how, functools.partial(self._files.undo_one, path)
            )


class LineFinder:
    """Looks after each line of the project's code whether some things have changed."""

    def __init__(self, owner: Conductor, wanted: dict[str, str]) -> None:
        """`wanted` has, for the name of each change, that of its record."""
        self._project, self._wanted = owner.project, wanted
        self._records: list[Record] = []
        self._sites: dict[str, list[str]] = {}
        self._last: list[str] = []
        self._lines = 0

    def watch(self, records: Sequence[Record]) -> None:
        self._records += [record for record in records if record.name in self._wanted.values()]
        if self._wanted:
            sys.settrace(self._trace)

    def stop(self) -> dict[str, list[str]]:
        """For each change that lasted: the line that made it, and the line of the test that led there."""
        sys.settrace(None)
        return self._sites

    def _trace(self, frame: FrameType, event: str, _: Any) -> Any:
        if not self._project.owns(frame.f_code.co_filename) or self._lines > MOST_LINES:
            return None
        self._lines += 1
        with contextlib.suppress(Exception):
            changed = {change.name for record in self._records for change in record.changes()}
            self._sites = {
                name: self._sites.get(name) or self._last for name in changed & self._wanted.keys()
            }
        stack: FrameType | None = frame.f_back if event == "return" else frame
        own = []
        while stack:
            own += [stack] if self._project.owns(stack.f_code.co_filename) else []
            stack = stack.f_back
        self._last = list(dict.fromkeys(map(self._project.site, own[:1] + own[-1:])))
        return self._trace


def _guesses(changes: list[tuple[Record, Change]]) -> Iterator[list[tuple[Record, Change]]]:
    """Putting back too much can break the test in a new way, so the likeliest changes come first."""
    changes.sort(key=lambda each: each[0].depth)
    depths = sorted({record.depth for record, _ in changes} - {LAST_RESORT})
    for depth in depths:
        yield [each for each in reversed(changes) if each[0].depth <= depth]
    yield from ([each] for each in changes[:MOST_GUESSES] if each[0].depth != LAST_RESORT)
    yield from ([each] for each in changes if each[0].depth == LAST_RESORT)


def _described(changes: Sequence[tuple[Record, Change]]) -> list[dict[str, Any]]:
    return [
        {**change._asdict(), "put_back": None, "record": record.name, "module": _module_of(change.name)}
        for record, change in changes[:50]
    ]


def _module_of(name: str) -> str:
    return max((each for each in list(sys.modules) if name.startswith(f"{each}.")), key=len, default="")
