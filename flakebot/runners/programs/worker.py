"""The worker of every runner whose trial is one run of a program."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from flakebot.model.errors import CannotRun
from flakebot.model.failure import BUILD, Failure, Signature
from flakebot.model.profile import Profile
from flakebot.model.trial import Outcome, Seeds, Trial
from flakebot.reports.report import clip, outcome_of
from flakebot.reports.sites import Source, files_of
from flakebot.runners.launcher import run_to_end
from flakebot.runners.programs.builds import Builds, DoesNotBuild
from flakebot.runners.programs.session import SessionStopped, ShellSession
from flakebot.runners.protocol import Checkout, Request


@dataclass(frozen=True, slots=True)
class TrialSetting:
    """Where one request's trials run."""

    request: Request
    session: ShellSession
    root: Path
    """The project's folder in the worker's own tree."""
    env: dict[str, str]
    temporary: Path
    """A folder of the worker's own."""


Prepare = Callable[[TrialSetting], Callable[[Seeds], Trial]]


class SessionWorker:
    def __init__(
        self,
        checkout: Checkout,
        profile: Profile,
        builds: Builds,
        prepare: Prepare,
        tree: Path,
        scratch: Path,
    ) -> None:
        self._profile, self._prepare = profile, prepare
        self._root, self._temporary = tree / checkout.root, scratch / "tmp"
        make_folder(checkout, self._temporary)
        self._session = ShellSession(checkout.launcher, tree, threading.Event(), 0.0)
        self._last: tuple[object, Callable[[Seeds], Trial]] | None = None
        self._builds: Builds | None = builds
        builds.join()

    def run(self, request: Request) -> Iterator[Trial]:
        """A request may be for a single trial, so the shell and what was prepared serve the next one too."""
        key = request.test, request.condition, request.timeout, request.core
        try:
            for seeds in request.seeds:
                self._session.renew(request.stop, request.deadline, request.core)
                self._session.check()
                if self._last is None or self._last[0] != key:
                    env = {"TMPDIR": str(self._temporary), **self._profile.env, **request.condition.env}
                    setting = TrialSetting(request, self._session, self._root, env, self._temporary)
                    self._last = key, self._prepared(setting)
                yield self._last[1](seeds)
        except SessionStopped:
            return

    def close(self) -> None:
        self._session.close()
        if self._builds:
            self._builds.leave()
            self._builds = None

    def _prepared(self, setting: TrialSetting) -> Callable[[Seeds], Trial]:
        try:
            return self._prepare(setting)
        except DoesNotBuild as error:
            failure = Failure(Signature(setting.request.test, BUILD), clip(str(error)))
            return lambda seeds: Trial(Outcome.FAILED, seeds, failure=failure)
        except CannotRun as error:
            note = str(error)
            return lambda seeds: Trial(Outcome.NOT_RUN, seeds, note=note)


def make_folder(checkout: Checkout, folder: Path) -> None:
    """The project's code can plant links on the way there, so only its own launcher follows them."""
    done = run_to_end(checkout.launcher, ["mkdir", "-p", str(folder)], cwd=checkout.tree, env={}, timeout=60)
    if done.status != 0:
        raise CannotRun(f"cannot make a folder for temporary files: {done.output.strip()}")


def failed(failure: Failure, seeds: Seeds, seconds: float, siblings: Sequence[str] = ()) -> Trial:
    return Trial(outcome_of(failure), seeds, seconds, failure, siblings=tuple(siblings))


def source_of(checkout: Checkout) -> Source:
    return cache(files_of(checkout.tree, checkout.root))
