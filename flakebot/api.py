"""Triage, soak, verify and scan: what the command line, the server and Python programs all call.

Each function works on a git checkout, and returns one `Result` for each test. Bad input raises `UserError`.
A test that cannot be run gets the verdict `error`.
"""

import posixpath
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from flakebot.executors.local import LocalExecutor
from flakebot.method.changed_tests import affected
from flakebot.method.engine import Engine
from flakebot.model.errors import UserError
from flakebot.model.failure import BUILD, HANG
from flakebot.model.profile import Profile, for_bisection
from flakebot.model.question import Question
from flakebot.model.result import Progress, Result, Verdict
from flakebot.model.scan import Scan
from flakebot.model.trial import Isolation, Order, Seeds
from flakebot.runners.protocol import Checkout
from flakebot.trials.commit_source import CommitSource
from flakebot.workspaces import applying
from flakebot.workspaces.lineage import lineage
from flakebot.workspaces.local import LocalProject


class Options(TypedDict, total=False):
    """What all of them take. Each that is left out or None comes from the profile, or has its default."""

    folder: str | Path | None
    """A folder in the checkout, to which ids are relative. Default: the current one."""
    python: str | None
    """The tests' interpreter."""
    profile: str | None
    environment: str | None
    """One from `.flakebot.toml`."""
    budget: float | None
    """Wall-clock seconds for each test, or for a whole scan."""
    timeout: float | None
    """Seconds after which a trial is a hang."""
    jobs: int | None
    seed: int | None
    watch: Callable[[Progress], None] | None
    """Called as the work goes on."""
    say: Callable[[str], None] | None
    """Called with what a person should know meanwhile, such as that base is being installed."""
    stop: threading.Event | None
    """Set it from another thread, and the call returns what is known."""


def triage(
    *tests: str, base: str | None = None, reports: Sequence[str | Path] = (), **options: Unpack[Options]
) -> list[Result]:
    """Say whether each failure is a regression or a flake, and why.

    `base` is the commit to compare with: by default, the merge base with the default branch. `reports` are
    JUnit files, archives or logs from CI. With neither tests nor reports, the suite runs once and its
    failures are triaged.
    """
    project = _project(tests, options)
    project, commit = project.with_base(base)
    reported = _reported(reports, project) if reports else None
    with _opened(project, commit, options) as engine:
        if reported is None and tests:
            results = _each(project, engine.tests, lambda test: engine.triage(Question(test)))
        else:
            questions = _failing(engine) if reported is None else reported
            if tests:
                by_test = {question.test: question for question in reversed(questions)}
                questions = [by_test.get(test, Question(test)) for test in engine.tests(project.tests)]
            results = [engine.triage(question) for question in questions if not project.stop.is_set()]
    own_base = not project.like.flaws and not (commit and project.repository.changed_since(commit))
    return [replace(result, own_base=own_base) for result in results]


def soak(
    *tests: str,
    runs: int | None = None,
    until_fail: bool = False,
    load: int | None = None,
    threads: int | None = None,
    isolation: str | None = None,
    order: str | None = None,
    command: str | None = None,
    junit: str | None = None,
    replay: Seeds | None = None,
    **options: Unpack[Options],
) -> list[Result]:
    """Run each test many times, and count its failures. With `runs` and no budget, exactly that many.

    `command` is shell text to soak in place of a test, judged by its exit status or by the report `junit`.
    `replay` runs one trial, with the seeds that a soak gave for a failure.
    """
    project = _project(
        tests, options, runs=runs, load=load, threads=threads, order=order and _choice(Order, order)
    )
    if command:
        project = replace(project, like=replace(project.like, runner="command", command=command, junit=junit))
    if not tests and not project.like.command:
        raise UserError("name a test to soak, or give --command")
    profile = project.profile
    if isolation:
        profile = replace(profile, isolation=None if isolation == "auto" else _choice(Isolation, isolation))
    if runs and not options.get("budget"):
        profile = replace(profile, budget=None)
    with _opened(replace(project, profile=profile), None, options) as engine:
        if replay:
            return _each(project, engine.tests, lambda test: engine.replay(test, replay))
        return _each(
            project,
            engine.tests,
            lambda test: engine.soak(test, until_fail),
            lambda tests: engine.soak_all(tests, until_fail),
        )


def verify(*tests: str, base: str, **options: Unpack[Options]) -> list[Result]:
    """Prove that the change since the commit `base` fixes each test, or say that it does not."""
    if not tests:
        raise UserError("name the test that the change should fix")
    project = _project(tests, options)
    with _opened(project, project.repository.commit(base), options) as engine:
        # The change may have deleted the test.
        return _each(project, lambda names: engine.tests(names, on_base=True), engine.verify)


def bisect(test: str, *, good: str | None = None, **options: Unpack[Options]) -> Result:
    """Name the commit that made the test flaky, or flakier: the result's `first_bad`, if there is one.

    `good` is a commit from before that. With none, the search steps back until it finds one.
    """
    project = _project([test], options)
    repository, line = project.repository, project.line(good)
    profile = project.profile if options.get("budget") else for_bisection(project.profile)
    with project.copies(None) as copies:

        @contextmanager
        def source(commit: str) -> Iterator[LocalExecutor]:
            with (
                copies.other(commit) as (checkout, changed),
                closing(LocalExecutor(checkout, None, profile, changed, project.stop)) as opened,
            ):
                yield opened

        def only(names: Sequence[str]) -> list[str]:
            if len(tests := engine.tests(names)) > 1:
                raise UserError(f"{test} stands for {len(tests)} tests; name one, such as {tests[0]}")
            return tests

        history = CommitSource(
            line, partial(lineage, repository.ask), source, bool(good), repository.is_shallow()
        )
        with open_engine(copies.head, None, profile, watch=options.get("watch"), stop=project.stop) as engine:
            results = _each(project, only, lambda name: engine.bisect(name, history))
    return results[0] if results else Result(test, Verdict.ERROR, "interrupted", interrupted=True)


def fix(test: str, *, apply: bool = False, base: str | None = None, **options: Unpack[Options]) -> Result:
    """Write a patch for a flaky test, and prove it. `Result.patch` is its diff, or None.

    With `apply`, it is written to the checkout. `base` is as for a triage: no patch hides a change's fault.
    """
    started = time.monotonic()
    project, commit = _project([test], options).with_base(base)
    with _opened(project, commit, options) as engine:
        tests = engine.tests(project.tests)
        if len(tests) != 1:
            raise UserError(f"{test} stands for {len(tests):,} tests; name one")
        result = engine.fix(Question(tests[0]), spent=time.monotonic() - started)
    own_base = not project.like.flaws and not (commit and project.repository.changed_since(commit))
    if apply and result.repair and (patch := result.repair.patch) and not result.interrupted:
        applying.apply(project.repository.top, patch.changes)
        result = replace(result, repair=replace(result.repair, patch=replace(patch, applied=True)))
    return replace(result, own_base=own_base)


def scan(*paths: str, changed: bool = False, base: str | None = None, **options: Unpack[Options]) -> Scan:
    """Find the flaky tests of the whole suite, or of these files and folders, with their causes.

    With `changed`, only among those that differ from `base`: by default, the merge base with the default
    branch.
    """
    started, project = time.monotonic(), _project(paths, options)
    narrow = _changed_tests(project, base) if changed or base else None
    with _opened(project, None, options) as engine:
        return engine.scan(project.tests, narrow, spent=time.monotonic() - started)


@contextmanager
def open_engine(
    head: Checkout,
    base: Checkout | None,
    profile: Profile,
    *,
    changed: Sequence[str] = (),
    watch: Callable[[Progress], None] | None = None,
    stop: threading.Event | None = None,
) -> Iterator[Engine]:
    """For a caller that makes its own checkouts. With no `base`, head is itself the base."""
    with closing(LocalExecutor(head, base, profile, changed, stop)) as source:
        yield Engine(source, watch)


def _project(tests: Sequence[str], options: Options, **settings: Any) -> LocalProject:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    settings |= {name: options.get(name) for name in ("budget", "timeout", "jobs", "seed")}
    for name in ("runs", "threads", "budget", "timeout", "jobs"):
        if (value := settings.get(name)) is not None and not value > 0:
            raise UserError(f"{name} must be more than 0, and is {value!r}")
    project = LocalProject.at(
        Path(options.get("folder") or "."),
        tests,
        options.get("profile") or "default",
        options.get("python"),
        options.get("environment"),
        options.get("say"),
        options.get("stop"),
    )
    return project.overridden(**settings)


def _choice(kind: type[Order] | type[Isolation], value: str) -> Any:
    if value.lower() not in list(kind):
        raise UserError(f"{kind.__name__.lower()} must be one of {', '.join(kind)}, and is {value!r}")
    return kind(value.lower())


@contextmanager
def _opened(project: LocalProject, base: str | None, options: Options) -> Iterator[Engine]:
    with project.copies(base) as copies:
        changed, watch = copies.changed, options.get("watch")
        with open_engine(
            copies.head, copies.base, project.profile, changed=changed, watch=watch, stop=project.stop
        ) as engine:
            yield engine


def _each(
    project: LocalProject,
    expand: Callable[[Sequence[str]], list[str]],
    ask: Callable[[str], Result],
    ask_all: Callable[[list[str]], list[Result]] | None = None,
) -> list[Result]:
    """Collecting takes as long as a trial, so one full id is tried before it is looked up."""
    tests = list(project.tests)
    if len(tests) == 1 and "::" in tests[0]:
        result = ask(tests[0])
        if result.verdict is not Verdict.ERROR or result.interrupted or expand(tests) == tests:
            return [result]
    if ask_all:
        return ask_all(expand(tests))
    return [ask(test) for test in expand(tests) if not project.stop.is_set()]


def _changed_tests(project: LocalProject, base: str | None) -> Callable[[list[str]], list[str]]:
    repository, root, commit = project.repository, project.like.root, project.with_base(base)[1]
    if commit is None:
        raise UserError("there is no default branch to compare with; name a commit with --base")
    paths = [posixpath.relpath(path, root) for path in repository.changed_since(commit)]

    def before(path: str) -> str:
        name = posixpath.normpath(posixpath.join(root, path))
        return repository.blob(f"{commit}:{name}").decode(errors="replace")

    def after(path: str) -> str:
        file = repository.top / root / path
        return file.read_text(errors="replace") if file.is_file() else ""

    return lambda tests: affected(tests, [p for p in paths if not p.startswith("../")], before, after)


def _failing(engine: Engine) -> list[Question]:
    if (failures := engine.failures()) is None:
        raise UserError("the suite did not run to its end; name a test, or raise --budget")
    # A test that outlasted the limit of that run may only be slow.
    signatures = (failure.signature for failure in failures)
    return [Question(each.test, None if each.kind in (BUILD, HANG) else each) for each in signatures]


def _reported(files: Sequence[str | Path], project: LocalProject) -> list[Question]:
    # Late, because the XML parser takes longer to import than many a soak to run.
    from flakebot.reports.sites import files_of
    from flakebot.runners.reading import read_files, resolve

    report = read_files([Path(file) for file in files])
    if report.unreadable and not report.cases:
        raise UserError("\n".join(map(str, report.unreadable)))
    for problem in report.unreadable:
        project.options.say(str(problem))
    if report.infrastructure and not report.failures:
        raise UserError(f"CI died of infrastructure ({report.infrastructure[0].kind}), and no test failed")
    repository, by_command = project.repository, project.like.runner in (None, "command")
    report = resolve(
        report, repository.files(), project.like.root, files_of(repository.top), by_command=by_command
    )
    unrun = [f"Some tests never ran: {report.cut_short}."] if report.cut_short else []
    unrun += [f"A report may hide failures: {each}." for each in report.unreadable if not each.foreign]
    return [replace(case.question(), unrun=tuple(unrun)) for case in report.failures]
