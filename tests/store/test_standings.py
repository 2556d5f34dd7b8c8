from dataclasses import replace
from datetime import timedelta

import pytest

from flakebot.ci.cases import CaseState
from flakebot.model.result import Cause, Verdict
from flakebot.model.trial import Tally
from flakebot.store import Store
from flakebot.store.flaky_tests import FlakeSign, FlakyTests
from tests.support.history import Scribe
from tests.support.results import FLAKE, TEST


@pytest.fixture
def store(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/db")
    yield store
    store.close()


@pytest.fixture
def ci(store):
    return Scribe(store)


def ranked(ci, since=None):
    return {each.test: each for each in FlakyTests(ci.store.db, 4).ranked([ci.repo], since or ci.start)}


def test_a_test_is_listed_only_with_a_sign_of_flakiness(ci):
    ci.run(again=ci.run("rerun", pull=1))
    ci.run("cured by a newer base", sha="a", pull=6)
    ci.run(sha="a", pull=6)
    ci.run("retried", retried=True)
    ci.run("recurs", "broken once")
    ci.run()
    ci.run("recurs", "still broken")
    ci.run("still broken")
    ci.run("fixed by a push", sha="b", pull=2)
    ci.run(sha="c", pull=2)
    ci.run(name="lint", again=ci.run("another job passed", pull=3))
    ci.run("only the merge fails", sha="e", pull=4)
    ci.run(sha="e")
    ci.run(passed=["other"], again=ci.run("skipped on the rerun", pull=5))
    ci.result(FLAKE)
    assert {test: each.evidence for test, each in ranked(ci).items()} == {
        "rerun": FlakeSign.RERUN,
        "retried": FlakeSign.RERUN,
        "recurs": FlakeSign.RECURS,
        TEST: FlakeSign.EXPERIMENT,
    }


def test_a_pass_counts_even_in_a_job_that_another_test_failed(ci):
    ci.run("a", passed=["b"], sha="same")
    ci.run("b", passed=["a"], sha="same")
    assert ranked(ci).keys() == {"a", "b"}


def test_an_outage_says_nothing_of_its_tests(ci):
    ci.run("a", "b", "c", "d", sha="crowd")
    ci.run(sha="crowd")
    ci.run("e", sha="disk", infrastructure="disk full")
    ci.run(sha="disk")
    assert ranked(ci) == {}


def test_blocked_pull_requests_rank_before_time_which_tests_share(ci):
    for number, test in enumerate(("slow", "blocker", "twin"), 1):
        ci.issue(replace(FLAKE, test=test), number)
    ci.run("slow", "twin", seconds=1000)
    ci.run("slow", seconds=100)
    ci.run("slow", seconds=9999, pull=9, retried=True)
    for pull in (7, 7, 8):
        ci.run("blocker", pull=pull, seconds=10)
    assert [(each.test, each.pulls, each.seconds) for each in ranked(ci).values()] == [
        ("blocker", (7, 8), 30),
        ("slow", (), 600),
        ("twin", (), 500),
    ]
    assert ranked(ci, ci.now + timedelta(minutes=1))["blocker"].pulls == ()


def test_a_change_at_fault_is_not_charged_to_the_flake(ci):
    ci.result(FLAKE, ci.run(TEST, pull=1))
    ci.result(replace(FLAKE, verdict=Verdict.REGRESSION, findings=()), ci.run(TEST, pull=2))
    standing = ranked(ci)[TEST]
    assert (standing.pulls, standing.verdict, standing.causes) == ((1,), Verdict.FLAKE, (Cause.TOLERANCE,))


def test_an_open_issue_speaks_for_a_test_that_has_several(ci):
    ci.issue(FLAKE, 1)
    ci.run()
    ci.issue(FLAKE, 2, CaseState.CLOSED)
    assert ranked(ci)[TEST].case.number == 1


def test_commits_count_reports_and_silently_green_jobs(ci):
    ci.run(sha="before the test")
    failed = ci.run(TEST, sha="a")
    ci.run(sha="a")
    ci.run(passed=[TEST], sha="b", pull=4)
    ci.run(passed=["other"], sha="not run")
    ci.run("other", sha="unknown")
    ci.run(sha="a", name="lint")
    Scribe(ci.store, "owner/other", days_ago=1).run(sha="elsewhere")
    commits = FlakyTests(ci.store.db, 4).commits(ci.repo, TEST)
    assert [(each.sha, each.pull, each.tally) for each in commits] == [
        ("b", 4, Tally(0, 1)),
        ("a", None, Tally(1, 2)),
    ]
    assert commits[1].url == failed.url
