"""The worker of every runner whose trial is one run of a program."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from flakebot.model.errors import CannotRun
from flakebot.model.failure import BUILD, Failure, Signature
from flakebot.model.profile import Profile
from flakebot.model.trial import Outcome, Seeds, Trial
from flakebot.reports.report import clip, outcome_of
from flakebot.reports.sites import Source, files_of
from flakebot.runners.builds import Builds, DoesNotBuild
from flakebot.runners.protocol import Checkout, Request
from flakebot.runners.session import Over, Session


@dataclass(frozen=True, slots=True)
class Bench:
    """Where one request's trials run."""

    request: Request
    session: Session
    root: Path
    """The project's folder in the worker's own tree."""
    env: dict[str, str] = field(default_factory=dict)


Prepare = Callable[[Bench], Callable[[Seeds], Trial]]
"""Does what a request's trials share, and gives the function that runs one."""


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
        self._checkout, self._profile, self._prepare = checkout, profile, prepare
        self._tree, self._temporary = tree, scratch / "tmp"
        self._temporary.mkdir(parents=True, exist_ok=True)
        self._session: Session | None = None
        self._builds: Builds | None = builds
        builds.join()

    def run(self, request: Request) -> Iterator[Trial]:
        launcher = self._checkout.launcher
        env = {"TMPDIR": str(self._temporary), **self._profile.env, **request.condition.env}
        with Session(launcher, self._tree, request.stop, request.deadline, request.core) as session:
            self._session = session
            try:
                run_one = self._prepared(Bench(request, session, self._tree / self._checkout.root, env))
                for seeds in request.seeds:
                    session.check()
                    yield run_one(seeds)
            except Over:
                return

    def close(self) -> None:
        if self._session:
            self._session.end_processes()
        if self._builds:
            self._builds.leave()
            self._builds = None

    def _prepared(self, bench: Bench) -> Callable[[Seeds], Trial]:
        try:
            return self._prepare(bench)
        except DoesNotBuild as error:
            failure = Failure(Signature(bench.request.test, BUILD), clip(str(error)))
            return lambda seeds: Trial(Outcome.FAILED, seeds, failure=failure)
        except CannotRun as error:
            note = str(error)
            return lambda seeds: Trial(Outcome.NOT_RUN, seeds, note=note)


def failed(failure: Failure, seeds: Seeds, seconds: float, siblings: Sequence[str] = ()) -> Trial:
    return Trial(outcome_of(failure), seeds, seconds, failure, siblings=tuple(siblings))


def source_of(checkout: Checkout) -> Source:
    return cache(files_of(checkout.tree / checkout.root))
