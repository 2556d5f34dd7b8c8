"""`flakebot triage`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flakebot.cli import options
from flakebot.model.errors import UserError

if TYPE_CHECKING:
    from flakebot.cli.local import Local
    from flakebot.model.question import Question
    from flakebot.triage.engine import Engine


def triage(
    tests: options.Tests = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="REF", help="The commit to compare with. Default: the merge base with the default branch."
        ),
    ] = None,
    junit: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Triage the failures in this report or log.")
    ] = None,
    python: options.Python = None,
    profile: options.ProfileName = "default",
    environment: options.EnvironmentName = None,
    budget: options.Budget = None,
    timeout: options.Timeout = None,
    jobs: options.Jobs = None,
    seed: options.Seed = None,
    as_json: options.AsJson = False,
    html: options.Html = None,
) -> None:
    """Say whether a failure is a regression or a flake, and why.

    With no test and no report, run the suite once and triage what fails.
    """
    from flakebot.cli.local import Local
    from flakebot.model.question import Question

    local = Local(tests or (), profile, python, environment)
    local.override(budget=budget, timeout=timeout, jobs=jobs, seed=seed)
    commit = local.base(base)
    reported = _reported(junit, local) if junit else None
    with local.engine(commit) as engine:
        if reported is None and tests:
            results = local.each_test(engine.tests, lambda test: engine.triage(Question(test)))
        else:
            questions = _failing(engine) if reported is None else reported
            if tests:
                wanted = engine.tests(local.tests)
                questions = [
                    next((q for q in questions if q.test == test), Question(test)) for test in wanted
                ]
            results = [engine.triage(question) for question in questions if not local.stop.is_set()]
    if not results and not local.stop.is_set():
        print("No test failed.", file=sys.stderr)
    own_base = not local.like.flaws and not (commit and local.repository.changed_since(commit))
    local.finish(results, as_json, html, alone=own_base)


def _failing(engine: "Engine") -> list["Question"]:
    from flakebot.model.question import Question
    from flakebot.model.trial import Order

    # A module that does not import stands among the tests under its own name.
    broken = [Question(test) for test in engine.tests() if test.endswith(".py")]
    sweep = engine.sweep(Order.SUITE, rounds=1)
    if not sweep.rounds and not broken:
        raise UserError("the suite did not run to its end; name a test, or raise --budget")
    return broken + [Question(failure.signature.test, failure.signature) for failure in sweep.failures]


def _reported(files: list[Path], local: "Local") -> list["Question"]:
    from flakebot.reports.ids import resolve
    from flakebot.reports.read import read_files
    from flakebot.reports.sites import files_of

    report = read_files(files)
    if report.unreadable and not report.cases:
        raise UserError("\n".join(map(str, report.unreadable)))
    for problem in report.unreadable:
        print(f"flakebot: {problem}", file=sys.stderr)
    if report.infrastructure and not report.failures:
        raise UserError(f"CI died of infrastructure ({report.infrastructure[0].kind}), and no test failed")
    repository = local.repository
    report = resolve(report, repository.files(), local.like.root, files_of(repository.top))
    unrun = [f"Some tests never ran: {report.cut_short}."] if report.cut_short else []
    unrun += [f"A report may hide failures: {each}." for each in report.unreadable if not each.foreign]
    return [replace(case.question(), unrun=tuple(unrun)) for case in report.failures]
