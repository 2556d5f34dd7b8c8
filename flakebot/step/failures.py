"""The failures of one run of the command: from the recorder if it was there, and else from the log."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from flakebot.model.failure import BUILD, CRASH, Failure, Signature
from flakebot.model.question import SHUFFLED, Question, Replay
from flakebot.model.trial import Outcome
from flakebot.reports.report import Report
from flakebot.reports.sites import files_of
from flakebot.runners.reading import read_log, resolve
from flakebot.runners.unittest.command import folder_of, python_of
from flakebot.step.command import CommandRun
from flakebot.step.records import PytestStart, RecordedProcess, RecordedTest, read_records
from flakebot.workspaces.local import LocalProject

# These differ between any two processes, or belong to the run that set them.
OWN_VARIABLES = re.compile(
    r"_|PWD|OLDPWD|SHLVL|MAKE\w*|MFLAGS|TOX_OVERRIDE|PYTEST_(VERSION|XDIST_\w+)|COV\w+"
)

ProjectAt = Callable[[Path], LocalProject]


@dataclass(frozen=True, slots=True)
class Place:
    """What trials need in order to run a test as the command did."""

    folder: Path
    runner: str | None = None
    python: str | None = None
    args: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    """Those that the command set on its way to the runner."""


@dataclass(frozen=True, slots=True)
class Failed:
    place: Place
    question: Question
    failure: Failure
    worker: str = ""
    time: float = 0.0
    recorded: RecordedTest | None = None

    @property
    def key(self) -> tuple[Place, Signature]:
        """An excuse in one of tox's environments is none in another. One in another order still holds."""
        args = tuple(word for word in self.place.args if not word.startswith(SHUFFLED))
        return replace(self.place, args=args, variables=()), self.failure.signature


class Outcomes:
    def __init__(self, run: CommandRun, project_at: ProjectAt) -> None:
        assert run.folder
        self._run, self._folder, self._project_at = run, run.folder, project_at
        self._processes = read_records(run.folder)

    @cached_property
    def failures(self) -> list[Failed]:
        found = [each for process in self._processes for each in self._recorded(process)]
        # Beside the recorder, pytest's output may be that of a test which runs pytest.
        found += [each for each in self._logged() if not found or each.place.runner != "pytest"]
        distinct: dict[object, Failed] = {}
        for each in found:
            distinct.setdefault(each.key, each)
        return list(distinct.values())

    @property
    def collected(self) -> int:
        """Each of xdist's workers collects all the tests."""
        return sum({each.session: each.collected for each in self._processes if each.collected}.values())

    @property
    def only_tests_failed(self) -> bool:
        """Whether the command is pytest, ran every test, and had no other reason to fail."""
        own = [process for process in self._processes if process.pid == self._run.pid]
        died = any(test.outcome is Outcome.CRASHED for process in self._processes for test in process.tests)
        return bool(own) and own[0].only_tests_failed and not died and self._run.status == 1

    @cached_property
    def log(self) -> Report:
        project, report = self._project_at(folder_of(self._run.command)), read_log(self._folder / "log")
        repository = project.repository
        return resolve(report, repository.files(), project.like.root, files_of(repository.top))

    def tests(self) -> Iterator[tuple[str, Outcome, float]]:
        """Each test that ran, with its seconds."""
        for process in self._processes:
            root = self._root(process.start)
            yield from ((_relative(each.test, root), each.outcome, each.seconds) for each in process.tests)
        if not self._processes:
            yield from ((case.test, case.outcome, case.seconds) for case in self.log.cases if not case.echo)

    def _logged(self) -> Iterator[Failed]:
        for case in self.log.failures:
            assert case.failure
            runner = None if case.runner == "command" else case.runner or None
            python = python_of(self._run.command) if runner == "unittest" else None
            place = Place(folder_of(self._run.command), runner, python, case.replay.options)
            yield Failed(place, case.question(), case.failure)

    def _recorded(self, process: RecordedProcess) -> Iterator[Failed]:
        failed = [(n, t) for n, t in enumerate(process.tests) if t.failure or t.outcome is Outcome.CRASHED]
        if not failed:
            return
        leader = next(each for each in self._processes if each.session == process.session and not each.worker)
        place, root = _place(leader.start), self._root(leader.start)
        names = [_relative(each.test, root) if "::" in each.test else "" for each in process.tests]
        for position, test in failed:
            failure = self._failure(test, process.start.cwd, root)
            before = tuple(filter(None, names[:position]))
            seconds = sum(each.seconds for each in process.tests[:position])
            replay = Replay(
                before,
                test.seed,
                seconds=test.seconds,
                seconds_before=seconds,
                time=test.time or None,
                distribution=leader.distribution,
            )
            name, seeds = failure.signature.test, process.seeds_of(test)
            question = Question(name, failure.signature, replay, message=failure.message, seeds=seeds)
            if failure.signature.kind == BUILD:
                question = Question(name, replay=Replay(time=replay.time))
            yield Failed(place, question, failure, process.worker, test.time, test)

    def _failure(self, test: RecordedTest, cwd: Path, root: Path) -> Failure:
        name = _relative(test.test, root)
        if not (failure := test.failure):
            # Only the log has the stack of a process that died.
            logged = (case.failure for case in self.log.failures if case.test == name and case.failure)
            return next(logged, Failure(Signature(name, CRASH), "The test's process died."))
        file = failure.file and os.path.relpath(cwd / failure.file, root)
        return replace(failure, signature=replace(failure.signature, test=name), file=file)

    def _root(self, start: PytestStart) -> Path:
        project = self._project_at(start.cwd)
        return project.repository.top / project.like.root


def _place(start: PytestStart) -> Place:
    variables = {
        name: value
        for name, value in start.environ.items()
        if value != os.environ.get(name, "")
        and not OWN_VARIABLES.fullmatch(name)
        and not (name == "PYTHONHASHSEED" and start.drawn_hash_seed)
    }
    return Place(start.cwd, "pytest", start.python, start.args, tuple(sorted(variables.items())))


def _relative(test: str, root: Path) -> str:
    file, separator, rest = test.partition("::")
    return os.path.relpath(file, root) + separator + rest


def for_recorder(excused: Sequence[Failed]) -> dict[str, list[list[str]]]:
    orders: dict[str, list[list[str]]] = {}
    for each in excused:
        if each.recorded:
            signature = each.failure.signature
            parts = [signature.kind, signature.function, signature.statement]
            orders.setdefault(each.recorded.test, []).append(parts if each.recorded.failure else ["died"])
    return orders
