"""`python -m unittest` and `manage.py test`, in the project's own interpreter."""

import secrets
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from flakebot.model.condition import Condition
from flakebot.model.failure import Failure
from flakebot.model.trial import Order
from flakebot.reports.sites import files_of
from flakebot.runners import shell
from flakebot.runners.protocol import Recipe, Shell
from flakebot.runners.pytest.runner import PytestRunner
from flakebot.runners.pytest.worker import PytestWorker, variables
from flakebot.runners.unittest.ids import TOPS, as_typed
from flakebot.runners.unittest.invocation import OPTIONS, SETTINGS, Invocation, invocation_of
from flakebot.runners.unittest.options import COMMAND_LINE
from flakebot.runners.unittest.repro import unittest_repro
from flakebot.runners.unittest.signs import MANAGE


class UnittestWorker(PytestWorker):
    name = "unittest"

    def _command(self, condition: Condition, paths: Sequence[str], basetemp: str) -> dict[str, Any]:
        environ = {**self._checkout.launcher.environ, **variables(condition, self._profile)}
        call = invocation_of(self._root, self._profile.args, environ)
        return {
            "program": call.program,
            "args": call.arguments(paths, ["--noinput", "--parallel=1", "--traceback"] * call.django),
            "django": call.django,
            "top": call.top,
            "pattern": call.pattern,
            "parallel": call.parallel,
            "token": secrets.token_hex(5),
        }


class UnittestRunner(PytestRunner):
    name = "unittest"

    def worker(self, tree: Path, scratch: Path) -> UnittestWorker:
        return UnittestWorker(self._checkout, self._profile, tree, scratch, self._known)

    def tests(self, selection: Sequence[str]) -> list[str]:
        call = self._invocation(self._profile.env)
        tops = (call.top, *TOPS)
        return super().tests([as_typed(name, lambda p: (call.root / p).exists(), tops) for name in selection])

    def with_options(self, options: Sequence[str]) -> dict[str, str]:
        """A log cannot choose the module that Django imports as its settings."""
        if not COMMAND_LINE.knows(options):
            return {}
        call, environ = self._invocation(self._profile.env), self._environ(self._profile.env)
        script = files_of(call.root)(MANAGE) or ""
        for wanted in (word.partition("=")[2] for word in options if word.startswith("--settings=")):
            own = call.settings or environ.get(SETTINGS)
            if wanted != own and (own or not any(f"{q}{wanted}{q}" in script for q in "'\"")):
                return {}
        return {OPTIONS: shlex.join(options)}

    def repro(self, recipe: Recipe) -> str | None:
        if recipe.condition.order is Order.SHUFFLED:
            return None
        env = variables(recipe.condition, self._profile)
        call = self._invocation(env)
        env.pop(OPTIONS, None)
        command = unittest_repro(recipe, self._shown_python(), env, call, self._known)
        return command and shell.in_folder(command, self._checkout.root)

    def shows(self, command: str, failure: Failure, condition: Condition, run: Shell) -> bool:
        from flakebot.runners.unittest.expected import ExpectedOfUnittest

        source = files_of(self._checkout.tree, self._checkout.root)
        return ExpectedOfUnittest(failure, condition, source).shown_by(run(command, {}))

    def _environ(self, env: Mapping[str, str]) -> dict[str, str]:
        return {**self._checkout.launcher.environ, **env}

    def _invocation(self, env: Mapping[str, str]) -> Invocation:
        return invocation_of(
            self._checkout.tree / self._checkout.root, self._profile.args, self._environ(env)
        )
