"""Django's test databases: built once in a process, copied for each fork, and removed at the end.

One in memory needs none of this. Any other gets a name of the process's own, so that workers and commits
never meet in it, and a test database that the user keeps is never touched.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from .imports import when_imported

COPY = "copy"
# PostgreSQL allows 63 bytes, and cuts off the rest without a word.
LONGEST_STEM = 35


class Databases:
    def __init__(self, token: str) -> None:
        self._token, self._folder = token, os.environ["TMPDIR"]
        self._record = os.path.join(self._folder, f"flakebot-databases-{token}")
        self._named: dict[str, list[Any]] = {}
        """The connections to each."""

    @property
    def left_behind(self) -> bool:
        return os.path.exists(self._record)

    def name_apart(self, then: Callable[[], None] = lambda: None) -> None:
        """Just before Django creates them."""

        def watch(utils: Any) -> None:
            original = utils.get_unique_databases_and_mirrors

            def named_first(*args: Any, **kwargs: Any) -> Any:
                utils.get_unique_databases_and_mirrors = original
                self._name(utils.connections)
                then()
                return original(*args, **kwargs)

            utils.get_unique_databases_and_mirrors = named_first

        when_imported("django.test.utils", watch)

    def _name(self, connections: Any) -> None:
        self._all = connections.all()
        for connection in self._all:
            settings = connection.settings_dict
            if settings["TEST"].get("MIRROR") or connection.vendor == "unknown":
                continue
            name = str(connection.creation._get_test_db_name())
            if connection.vendor != "sqlite":
                name = f"{name[:LONGEST_STEM]}_flakebot_{self._token}"
            elif not connection.creation.is_in_memory_db(name):
                name = os.path.join(self._folder, f"{self._token}-{os.path.basename(name)}")
            else:
                continue
            settings["TEST"]["NAME"] = name
            self._named.setdefault(name, []).append(connection)
            open(self._record, "w").close()

    @contextlib.contextmanager
    def copied(self) -> Iterator[None]:
        """Meanwhile the connections lead to copies, and a fork opens its own."""
        with contextlib.ExitStack() as stack:
            for name, (first, *_) in self._named.items():
                users = [each for each in self._all if each.settings_dict["NAME"] == name]
                for each in users:
                    _disconnect(each)
                if first not in users or not first.features.can_clone_databases:
                    continue
                first.creation.clone_test_db(COPY, verbosity=0, autoclobber=True)
                copy = first.creation.get_test_db_clone_settings(COPY)["NAME"]
                stack.callback(_drop, first, copy)
                for each in users:
                    _disconnect(each)
                    each.settings_dict["NAME"] = copy
                    stack.callback(each.settings_dict.update, NAME=name)
            yield

    def remove(self) -> None:
        """Whatever Django has not removed itself, as when it was stopped while it migrated."""
        for name, (first, *_) in self._named.items():
            _drop(first, name)
            _drop(first, f"{name}_{COPY}")
        if self.left_behind:
            os.remove(self._record)


def _disconnect(connection: Any) -> None:
    connection.close()
    if getattr(connection, "pool", None):
        connection.close_pool()


def _drop(connection: Any, name: str) -> None:
    with contextlib.suppress(Exception):
        _disconnect(connection)
        connection.creation._destroy_test_db(name, 0)
