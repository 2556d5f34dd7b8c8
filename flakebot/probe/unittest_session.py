"""Starting `manage.py test` or `python -m unittest`, and taking over as its suite is about to run."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import importlib.util
import os
import runpy
import sys
import traceback
import unittest
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from . import failures
from .beside import PARTNER, SideBySide
from .channel import Channel
from .comparisons import expose_without_pytest
from .databases import Databases
from .footprint import Footprint
from .patching import Context
from .project import file_of
from .serving import TrialServer
from .shutdown import leave
from .stopping import stop
from .supervise import ChildExit, Supervisor
from .targets import Targets
from .unittest_trials import Item, UnittestTrials

USAGE_ERROR = 2


class UnittestSession(TrialServer):
    def __init__(
        self,
        channel: Channel,
        context: Context,
        setup: dict[str, Any],
        keeper: Supervisor,
        footprint: Footprint,
    ) -> None:
        super().__init__(channel, context, setup, keeper, UnittestTrials(channel, context, footprint))
        self._databases = _databases(setup)
        self._served = False
        self._found_in: dict[int, str] = {}
        self._irregular: dict[str, str] = {}
        """For each test that cannot be loaded by its name, unittest's own id."""

    def run(self) -> str:
        """Returns only if the runner cannot be started. One that the project's code stops is `broken`."""
        setup = self._setup
        if setup["django"] and not importlib.util.find_spec("django"):
            print(f"{sys.executable} has no Django; install it there, or pass --python", flush=True)
            return "no-django"
        if setup["django"]:
            self._databases.name_apart()
        expose_without_pytest(self._is_test)
        self._watch_loading()
        run = unittest.TestSuite.run

        def take_over(suite: unittest.TestSuite, *_: object, **__: object) -> None:
            unittest.TestSuite.run = run  # type: ignore[method-assign]
            self._serve_suite(suite)
            raise SystemExit  # On its way out, Django removes its databases.

        unittest.TestSuite.run = take_over  # type: ignore[assignment, method-assign]
        try:
            _start(setup)
        except SystemExit as error:
            if not self._served and error.code in (None, 0, USAGE_ERROR):
                sys.stderr.flush()
                return "unittest"
            self._broken["."] = f"The runner exited before it ran a test: {error.code}"
        except KeyboardInterrupt:
            self._served = True
        except Exception:
            self._broken["."] = self._shown(traceback.format_exc())
        if not self._served:
            self._serve_suite(unittest.TestSuite())
        stop.at_once = False
        return leave(self._project, self._databases.remove, SideBySide.dismiss)

    def _is_test(self, path: str) -> bool:
        named = any(fnmatch.fnmatch(os.path.basename(path), p) for p in (self._setup["pattern"], "*test*.py"))
        return named and self._project.owns(path)

    def _watch_loading(self) -> None:
        """A named module that does not import is reported as discovery would, and stops no other."""
        loader: Any = unittest.loader

        def by_name(original: Any) -> Any:
            def load(self_: Any, name: str, module: Any = None) -> Any:
                try:
                    if module is None and name in self._setup["args"] and not os.path.exists(name):
                        __import__(name)
                except unittest.SkipTest as error:
                    return loader._make_skipped_test(name, error, self_.suiteClass)
                except Exception:
                    return loader._make_failed_import_test(name, self_.suiteClass)[0]
                return original(self_, name, module)

            return load

        def by_module(original: Any) -> Any:
            def load(self_: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
                suite = original(self_, module, *args, **kwargs)
                for case in _cases(suite):
                    self._found_in.setdefault(id(case), file_of(module))
                return suite

            return load

        self._context.replace(unittest.TestLoader, "loadTestsFromName", by_name)
        self._context.replace(unittest.TestLoader, "loadTestsFromModule", by_module)

    def _serve_suite(self, suite: unittest.TestSuite) -> None:
        self._served, stop.at_once = True, False
        self._context.seeding.collected()
        self._trials.targets = Targets(self._items(suite))
        collected = {"broken": self._broken, "skipped": self._skipped, "irregular": self._irregular}
        self._channel.send(
            {"tests": list(self._trials.targets.items), **collected, "startup": self._startup()}
        )
        self._answer()

    def _items(self, suite: unittest.TestSuite) -> dict[str, Item]:
        # What `distribution.py` reads of pytest's settings. Django gives each class to one worker.
        workers = SimpleNamespace(numprocesses=2 * self._setup["parallel"], dist="loadscope")
        config = SimpleNamespace(known_args_namespace=workers)
        items: dict[str, Item] = {}
        for case in _cases(suite):
            if type(case).__module__ == unittest.loader.__name__:
                self._note_unloaded(case)
                continue
            name, path = self._identify(case)
            if name not in items:
                items[name] = Item(name, path, case, config)
            elif case != items[name].cases[0] or vars(case).keys() != vars(unittest.TestCase()).keys():
                items[name].cases.append(case)  # It has parameters, and was not merely imported twice.
        return items

    def _identify(self, case: Any) -> tuple[str, str]:
        kind, dotted = type(case), str(case.id())
        module = sys.modules.get(kind.__module__)
        path, name = file_of(module), dotted.removeprefix(f"{kind.__module__}.")
        regular = self._project.owns(path) and name == f"{kind.__name__}.{case._testMethodName}"
        if regular and getattr(module, kind.__name__, None) is kind:
            return f"{self._project.relative(path)}::{kind.__name__}::{case._testMethodName}", path
        if not self._project.owns(path):  # A doctest, for one.
            path, name = self._found_in.get(id(case)) or path, dotted
        test = f"{self._project.relative(path or '.')}::{name.replace('.', '::')}"
        self._irregular[test] = dotted
        return test, path

    def _note_unloaded(self, case: Any) -> None:
        """unittest makes up a test for a module that fails or skips as it is imported."""
        name = case._testMethodName
        stem = os.path.join(self._setup["top"], *name.split("."))
        path = os.path.normpath(stem if os.path.isdir(stem) else f"{stem}.py")
        if hasattr(case, "_exception"):
            self._broken[path] = self._shown(str(case._exception))
        else:
            self._skipped[path] = getattr(getattr(case, name), "__unittest_skip_why__", "skipped")

    def _shown(self, text: str) -> str:
        return text.replace(self._project.root + os.sep, "").strip()[-failures.LONGEST_MESSAGE :]

    def _fork(self, supervisor: Supervisor, request: dict[str, Any], seeds: list[int]) -> ChildExit:
        with self._databases.copied():
            return super()._fork(supervisor, request, seeds)


def remove_leftovers(setup: dict[str, Any]) -> None:
    """After a process that died with its databases still there. Only Django knows how to reach them."""
    databases = _databases(setup)
    if databases.left_behind:
        databases.name_apart(then=functools.partial(_remove_and_exit, databases))
        with contextlib.suppress(BaseException):
            _start(setup)


def _databases(setup: dict[str, Any]) -> Databases:
    return Databases(setup["token"] + os.environ.get(PARTNER, ""))


def _remove_and_exit(databases: Databases) -> None:
    databases.remove()
    raise SystemExit


def _start(setup: dict[str, Any]) -> None:
    *option, program = setup["program"]
    sys.argv[:] = [program, *setup["args"]]
    if setup["top"] != ".":
        sys.path.insert(1, os.path.abspath(setup["top"]))
    if option:
        runpy.run_module(program, run_name="__main__")
        return
    # Under its own name, the script would count as the project's caller of all that the libraries do.
    with open(program, "rb") as script:
        code = compile(script.read(), f"<{program}>", "exec", dont_inherit=True)
    exec(code, {"__name__": "__main__", "__file__": os.path.abspath(program)})


def _cases(suite: Any) -> Iterator[Any]:
    if isinstance(suite, unittest.TestCase):
        yield suite
    else:
        for each in suite:
            yield from _cases(each)
