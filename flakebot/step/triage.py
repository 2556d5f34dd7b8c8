"""Triaging a command's failures, within one limit of time."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from flakebot.api import open_engine
from flakebot.model.errors import UserError
from flakebot.model.quarantine import Quarantine
from flakebot.model.result import Result, Verdict
from flakebot.model.step import Triaged
from flakebot.render.progress import with_verdicts
from flakebot.settings.quarantine import QUARANTINE_FILE, parse_quarantine
from flakebot.signals import on_stop_signal
from flakebot.step.base import Base, file_at, find_base
from flakebot.step.failures import Failed, Place
from flakebot.step.job import CiJob
from flakebot.workspaces.fetching import FetchingRepository
from flakebot.workspaces.local import SETTINGS_FILE, LocalProject
from flakebot.workspaces.repository import Repository

# More failures than this are one event. A few of different kinds then stand for it.
MANY, EXAMPLES = 10, 3


@dataclass
class Triager:
    repository: Repository
    base: Base
    settings: bytes
    quarantine: Quarantine
    """Base's, as the settings are, so that a change cannot excuse itself."""
    overrides: Mapping[str, object]
    """Of the profile."""
    seconds_left: float
    say: Callable[[str], None]
    notes: tuple[str, ...] = ()
    stop: threading.Event = field(default_factory=threading.Event)

    def project_at(self, folder: Path, python: str | None = None) -> LocalProject:
        inside = folder if folder.resolve().is_relative_to(self.repository.top) else Path.cwd()
        project = LocalProject.at(
            inside, (), "default", python, None, self.say, self.stop,
            repository=self.repository, settings=self.settings,
        )  # fmt: skip
        return project.overridden(**self.overrides)

    def triage(self, failures: Sequence[Failed]) -> list[Triaged]:
        entries = {each.key: self.quarantine.entry_for(each.failure.signature) for each in failures}
        chosen = list(failures)
        if sum(not entry for entry in entries.values()) > MANY:
            by_kind = {
                each.failure.signature.kind: each for each in reversed(failures) if not entries[each.key]
            }
            chosen = [each for each in failures if each in by_kind.values()][:EXAMPLES]
        results: dict[object, Result] = {}
        with self._within_the_limit():
            for place in dict.fromkeys(each.place for each in chosen):
                here = [
                    replace(each, question=replace(each.question, quarantine=entries[each.key]))
                    for each in chosen
                    if each.place == place
                ]
                results.update(zip((each.key for each in here), self._results(place, here), strict=False))
        roots = {place: self.project_at(place.folder).like.root for place in {f.place for f in failures}}
        return [Triaged(f.failure, results.get(f.key), roots[f.place], f.worker, f.time) for f in failures]

    def _results(self, place: Place, failures: Sequence[Failed]) -> list[Result]:
        results: list[Result] = []
        if self.stop.is_set():
            return results
        try:
            project = self._project(place)
            with (
                project.copies(self.base.commit) as copies,
                open_engine(
                    copies.head, copies.base, project.profile,
                    changed=copies.changed, watch=with_verdicts(self.say), stop=self.stop,
                ) as engine,
            ):  # fmt: skip
                for each in (each for each in failures if not self.stop.is_set()):
                    self.say(f"triaging {each.question.test}")
                    result = engine.triage(each.question)
                    own_base = not copies.base and not self.base.gap
                    notes = (*result.notes, *(_about_variables(place) if result.repro else ()))
                    results.append(replace(result, own_base=own_base, in_step=True, notes=notes))
        except UserError as error:
            results += (Result(f.question.test, Verdict.ERROR, str(error)) for f in failures[len(results) :])
        return results

    def _project(self, place: Place) -> LocalProject:
        project = self.project_at(place.folder, place.python)
        profile, like = project.profile, project.like
        if place.runner:
            like = replace(like, runner=place.runner, command=None, junit=None)
        return replace(
            project,
            like=replace(like, flaws=(self.base.gap,) if self.base.gap else ()),
            # The command's own arguments take the place of those that imitate CI elsewhere.
            profile=replace(profile, args=place.args or profile.args),
            options=replace(project.options, variables=dict(place.variables)),
        )

    @contextmanager
    def _within_the_limit(self) -> Iterator[None]:
        began, timer = time.monotonic(), threading.Timer(self.seconds_left, self.stop.set)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            self.seconds_left -= time.monotonic() - began


@contextmanager
def open_triager(
    job: CiJob,
    folder: Path,
    token: str,
    named_base: str | None,
    overrides: Mapping[str, object],
    seconds: float,
    say: Callable[[str], None],
) -> Iterator[Triager]:
    """`folder` is for what is fetched. Meanwhile SIGINT and SIGTERM end the triage."""
    # In CI, what is not committed was made by the job, and is no part of the change.
    in_ci = bool(job.system or os.environ.get("CI"))
    repository = FetchingRepository(
        Path.cwd(),
        folder,
        ignore_untracked=in_ci,
        server=os.environ.get("GITHUB_SERVER_URL", ""),
        token=token,
    )
    base = find_base(repository, job, named_base)
    settings, listed = (file_at(repository, base.commit, name) for name in (SETTINGS_FILE, QUARANTINE_FILE))
    try:
        quarantine, notes = parse_quarantine(listed), []
    except UserError as error:
        quarantine, notes = parse_quarantine(b""), [f"Base's quarantine was not used: {error}"]
    triager = Triager(repository, base, settings, quarantine, overrides, seconds, say, tuple(notes))
    with on_stop_signal(lambda _: triager.stop.set()):
        yield triager


def _about_variables(place: Place) -> list[str]:
    """Their values may be secrets."""
    names = ", ".join(f"`{name}`" for name, _ in place.variables[:8])
    return [f"The repro ran with the variables that the command sets: {names}."] if names else []
