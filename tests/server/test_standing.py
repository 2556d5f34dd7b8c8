"""What a commit's runs add up to, and which failures get experiments."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from flakebot.ci.attribution import attribute
from flakebot.ci.cases import IssueCase as Filed
from flakebot.ci.commit_status import CLOSED, FORK, ONE_OF_MANY, commit_status, counted
from flakebot.ci.environments import environment_named, environment_of
from flakebot.ci.replays import MAX_REPLAYS, replay_of, without_repeats
from flakebot.ci.runs import CiFailure, CiJob, CiRun
from flakebot.ci.suspects import choose, is_mass, suspects
from flakebot.forges.values import Artifact, Job
from flakebot.model.errors import CannotRun
from flakebot.model.failure import Failure, Signature
from flakebot.model.gap import Gap, Requirement
from flakebot.model.question import Replay
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Outcome
from flakebot.reports.report import Case, Report
from flakebot.server.ci.comment import triage_comment
from flakebot.server.ci.report import only_flakes
from flakebot.settings.project import ProjectSettings, parse_project

NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)


def failure(verdict=None, test="a.py::test_a", **changes):
    result = verdict and Result(test, Verdict(verdict))
    return CiFailure(Failure(Signature(test)), result=result, result_id=hash((test, verdict)), **changes)


def red(*failures, name="test", **changes):
    return CiJob(name, "default", "failure", failures=failures, **changes)


def run(*jobs, forge_id=1, **changes):
    made = CiRun("o/r", forge_id, 1, "ci.yml", "sha", "failure", NOON, event="pull_request", jobs=jobs)
    return replace(made, **changes)


GREEN = CiJob("test", "default", "success")
FLAKE = red(failure("flake"))
CANCELLED = CiJob("other", "default", "cancelled")
GAP = Gap(Requirement.ENOUGH, "Too few trials.", "Give it longer.")
GATED = replace(failure("flake"), result=Result("a.py::test_a", Verdict.FLAKE, gaps=(GAP,)))


@pytest.mark.parametrize(
    ("runs", "state"),
    [
        ([run(GREEN)], "success"),
        ([run(FLAKE)], "success"),
        ([run(red(failure("broken"), failure("flake", "b")))], "success"),
        *(([run(red(failure(v), failure("flake", "b")))], "failure") for v in ("regression", "new-flake")),
        *(([run(red(failure(verdict)))], "failure") for verdict in ("inconclusive", "not-reproduced")),
        ([run(red(failure("error")))], "error"),
        ([run(red(failure(), failure("flake", "b")))], "pending"),
        ([run(red(failure(), failure("regression", "b")))], "failure"),
        ([run(red(failure(untried=FORK)))], "failure"),
        ([run(FLAKE, red(name="lint"))], "failure"),
        ([run(red(failure("flake", retried=True)))], "failure"),
        ([run(red(infrastructure="disk full: x"))], "error"),
        ([run(replace(FLAKE, cut_short="-x"))], "failure"),
        ([run(FLAKE, CANCELLED)], "failure"),
        ([run(red(name="lint"), workflow="lint.yml"), run(GREEN, forge_id=2)], "failure"),
        # Reruns
        ([run(red(failure("new-flake"))), run(GREEN)], "failure"),
        ([run(red(failure())), run(GREEN)], "pending"),
        ([run(red(failure("regression"))), run(red(failure("flake", "b")))], "failure"),
        ([run(red(failure("error"))), run(GREEN)], "success"),
        ([run(red(failure("not-reproduced"), infrastructure="disk full: x")), run(GREEN)], "success"),
        ([run(replace(FLAKE, cut_short="-x")), run(GREEN)], "success"),
        ([run(FLAKE, CANCELLED), run(GREEN)], "failure"),
        ([run(FLAKE, CANCELLED), run(GREEN, replace(GREEN, name="other"))], "success"),
        ([run(red(failure("new-flake"))), run(FLAKE)], "failure"),
        ([run(red(failure("inconclusive"))), run(FLAKE)], "success"),
        ([run(red(failure("regression", untried=ONE_OF_MANY))), run(GREEN)], "failure"),
        # Jobs that share a name
        ([run(red(), GREEN)], "failure"),
        ([run(red(failure(untried=FORK)), GREEN)], "failure"),
        ([run(red(), red()), run(GREEN)], "failure"),
        ([run(GREEN, red()), run(GREEN)], "success"),
        # A run that failed outside its jobs
        ([run(GREEN, CANCELLED)], "failure"),
        ([run(GREEN, red(name="ci.yml"))], "failure"),
        ([run(red(name="ci.yml")), run(GREEN)], "success"),
        # A fresh run of the same commit, as after closing and reopening
        *(
            ([run(red(failure(verdict))), run(later, forge_id=2)], "failure")
            for verdict in ("regression", "new-flake")
            for later in (GREEN, FLAKE)
        ),
        ([run(red(failure("not-reproduced"))), run(GREEN, forge_id=2)], "failure"),
        ([run(red(failure(untried=FORK))), run(GREEN, forge_id=2)], "failure"),
        ([run(red(failure(untried=CLOSED))), run(GREEN, forge_id=2)], "failure"),
        ([run(red(failure("flake"), failure(test="b", untried=ONE_OF_MANY))), run(GREEN)], "success"),
        ([run(red(failure("inconclusive")), base="main"), run(FLAKE, forge_id=2, base="other")], "failure"),
        # The gate
        ([run(red(GATED))], "failure"),
        ([run(red(GATED)), run(GREEN)], "failure"),
        ([run(replace(FLAKE, unrun=("The job `e2e` never ran.",)))], "failure"),
        ([run(replace(FLAKE, unrun=("The job `e2e` never ran.",))), run(GREEN)], "success"),
        ([run(red(failure("broken")), on_default=True)], "failure"),
        ([run(red(failure("broken")), on_default=True, base="green")], "success"),
    ],
)
def test_the_status_is_green_only_when_every_failed_job_is_explained(runs, state):
    assert commit_status(runs).state == state


@pytest.mark.parametrize(
    ("jobs", "rerun"),
    [
        ([FLAKE], True),
        ([replace(FLAKE, cut_short="-x")], True),
        ([GREEN], False),
        ([red(GATED)], False),
        ([red(failure("broken"))], False),
        ([FLAKE, red(name="lint")], False),
        ([red(failure("flake"), failure(test="b"))], False),
    ],
)
def test_a_run_is_worth_a_rerun_only_if_all_its_failures_are_flakes(jobs, rerun):
    assert only_flakes(run(*jobs)) is rerun


def test_a_green_workflow_does_not_hide_one_that_was_cancelled():
    hung = run(CANCELLED, conclusion="cancelled", pull=1)
    lint = run(GREEN, workflow="lint.yml", forge_id=2, conclusion="success", pull=1)
    again = replace(lint, workflow="ci.yml", forge_id=3)
    assert counted([hung]) == []
    assert commit_status(counted([hung, lint])).state == "failure"
    assert commit_status(counted([hung, lint, again])).state == "success"


def test_a_namesake_s_pass_is_no_pass_of_the_job_that_failed():
    assert run(FLAKE, GREEN, replace(GREEN, name="lint")).green == {"lint"}


def test_a_comment_does_not_open_by_clearing_a_change_that_is_still_blocked():
    comment = triage_comment(
        commit_status([run(replace(FLAKE, cut_short="-x"))]), "sha", lambda _: None, "/bot"
    )
    assert comment.startswith("**Some tests in `test` never ran")


@pytest.mark.parametrize(
    ("verdicts", "said"), [(["flake"], True), (["regression"], False), (["flake", "new-flake"], False)]
)
def test_no_known_flake_is_named_under_a_failure_that_the_change_is_blamed_for(verdicts, said):
    case = Filed("k", NOON, NOON, environments=("default",), verdict=Verdict.FLAKE, number=7)
    now = commit_status([run(red(*map(failure, verdicts)))])
    assert ("Matches known flake #7" in triage_comment(now, "sha", lambda _: case, "/bot")) is said


def test_a_summary_claims_no_comparison_that_was_not_made():
    assert commit_status([run(FLAKE, on_default=True, base="green")]).summary.startswith("Not caused by")
    assert commit_status([run(FLAKE, on_default=True)]).summary == "No green commit to compare with: 1 flake"


def test_every_failure_of_a_long_list_keeps_ci_s_order_or_is_not_excused():
    tests = [f"a.py::test_{n}" for n in range(3 * MAX_REPLAYS)]
    orders = [Replay(tuple(tests[:n]), seed=3, options=("-Werror",), seconds=n) for n in range(len(tests))]
    failures = [failure("flake", test, replay=order) for test, order in zip(tests, orders, strict=True)]
    job = red(*without_repeats(failures))
    assert sum(bool(each.replay.before) for each in job.failures) == MAX_REPLAYS
    assert [replay_of(job, each) for each in job.failures] == orders
    assert commit_status([run(job)]).state == "success"
    assert commit_status([run(red(*job.failures[:-1]))]).state == "failure"


def test_a_mass_failure_is_sampled_across_files():
    found = suspects(run(red(*(failure(test=f"{file}.py::test_{n}") for file in "abcd" for n in range(100)))))
    assert [each.signature.test for each in choose(found, 10)] == [f"{file}.py::test_0" for file in "abc"]


def test_variants_and_a_matrix_are_no_mass_failure():
    variants = suspects(run(red(*(failure(test=f"a.py::test_a[{n}]") for n in range(500)))))
    assert not is_mass(variants, 10) and len(choose(variants, 10)) == 1
    matrix = suspects(run(*(replace(red(failure()), environment=str(n)) for n in range(12))))
    assert not is_mass(matrix, 10) and len(choose(matrix, 10)) == 12


def report(*failing):
    cases = (Case(test, Outcome.FAILED, failure=Failure(Signature(test))) for test in failing)
    return Report((*cases, Case("a.py::ok", Outcome.PASSED)))


@pytest.mark.parametrize(
    ("jobs", "logs", "artifact", "owner"),
    [
        ({"lint": "failure", "test": "failure"}, {}, "junit", "test"),
        ({"lint": "failure", "test": "success"}, {}, "junit", "test"),
        ({"py (3.9)": "failure", "py (3.12)": "failure"}, {}, "results-3.12", "py (3.12)"),
        ({"one": "failure", "two": "failure"}, {"two": report("x/a.py::t")}, "junit", "two"),
        ({"one": "success", "two": "failure"}, {}, "junit", "two"),
        ({"one": "failure", "two": "failure"}, {}, "junit", None),
    ],
)
def test_an_artifact_goes_to_the_job_that_made_it(jobs, logs, artifact, owner):
    listed = [Job(name, name, 1, result, NOON, NOON, "") for name, result in jobs.items()]
    given = attribute(listed, logs, [(Artifact(1, artifact, 1, NOON), report("a.py::t"))])
    assert [name for name, reports in given.items() if reports] == ([owner] if owner else [])


def test_an_earlier_attempt_s_artifact_goes_to_no_job():
    stale = Artifact(1, "junit", 1, NOON - timedelta(minutes=5))
    assert attribute([Job(1, "test", 2, "failure", NOON, NOON, "")], {}, [(stale, report("t"))]) == {1: []}


@pytest.mark.parametrize(
    ("job", "name", "python"),
    [
        ("test", "default", None),
        ("test-gpu", "test-gpu", None),
        ("test (3.9, ubuntu-22.04)", "test (3.9, ubuntu-22.04)", "python3.9"),
        ("test (1.23.1)", "test (1.23.1)", None),
        ("test (3.12, macOS-14)", None, None),
    ],
)
def test_environments_without_a_mapping(job, name, python):
    assert environment_of(ProjectSettings(), job) == name
    assert not name or environment_named(ProjectSettings(), name).python == python


def test_environments_with_a_mapping():
    project = parse_project(b'[environments.gpu]\njobs = ["gpu *"]\nroot = "ml"')
    assert [environment_of(project, job) for job in ("GPU (a100)", "test")] == ["gpu", None]
    assert environment_named(project, "gpu (a100)").root == "ml"
    with pytest.raises(CannotRun, match="no environment `test`"):
        environment_named(project, "test")
