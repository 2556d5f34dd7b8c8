import io
import subprocess

import pytest

from flakebot.model.condition import Condition, InOrder, Threads, Variables
from flakebot.model.trial import Outcome
from flakebot.reports.sites import files_of
from flakebot.runners.go.build import split_args
from flakebot.runners.go.runner import GoRunner
from flakebot.runners.protocol import Recipe
from flakebot.runners.reading import parse_log, resolve
from tests.support.programs import need
from tests.support.trials import GO_MOD, Project

MODULE = {
    "go.mod": GO_MOD,
    "demo/a_test.go": """
        package demo
        import ("os"; "runtime"; "testing")
        func TestTable(t *testing.T) {
            t.Run("a (b)", func(t *testing.T) {
                t.Log("about to compare")
                t.Errorf("got %v", 1)
            })
            t.Run("fine", func(t *testing.T) {})
        }
        func TestParallel(t *testing.T) {
            t.Parallel()
            if runtime.GOMAXPROCS(0) != 7 { t.Fatal("not seven") }
        }
        func TestPanics(t *testing.T) {
            if os.Getenv("PANIC") != "" { var m map[int]int; m[1] = 1 }
        }
        func TestPanicsElsewhere(t *testing.T) {
            if os.Getenv("ELSEWHERE") != "" { go func() { panic("lost") }(); select {} }
        }
        func TestLast(t *testing.T) { if _, err := os.Stat("a_test.go"); err != nil { t.Fail() } }
    """,
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    need("go")
    return Project(GoRunner, tmp_path_factory.mktemp("module"), MODULE)


def logged(project, *flags, env=()):
    command = ["env", *env, "go", "test", "-vet=off", *flags, "./..."]
    done = subprocess.run(command, cwd=project.tree, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return resolve(parse_log(io.BytesIO(done.stdout)), MODULE, source=files_of(project.tree))


def test_ids(project):
    assert project.runner.tests(["TestTable/a (b)"]) == ["demo::TestTable/a_(b)"]
    assert project.runner.tests(["./demo/..."]) == project.runner.tests(["demo/a_test.go"])
    assert project.trial("TestLast").outcome is Outcome.PASSED


def test_subtests_are_judged_one_by_one(project):
    suite = Condition().plus(InOrder())
    assert project.trial("demo::TestTable/fine", suite).outcome is Outcome.PASSED
    assert project.trial("demo::TestTable/absent").outcome is Outcome.NOT_RUN
    assert project.trial("demo::TestTable").failure.signature.statement == 't.Errorf("got %v", 1)'


def test_threads_set_the_processors(project):
    assert project.trial("demo::TestParallel", Condition().plus(Threads(7))).outcome is Outcome.PASSED


@pytest.mark.parametrize("flags", [[], ["-v", "-shuffle=5"], ["-json"]], ids=" ".join)
def test_logs_and_trials_agree(project, flags):
    report = logged(project, "-cpu=1", *flags)
    assert {case.test for case in report.failures} == {"demo::TestTable/a_(b)", "demo::TestParallel"}
    for case in report.failures:
        assert (
            project.trial(case.test, Condition().plus(Threads(1))).failure.signature == case.failure.signature
        )
        assert case.replay.seed == (5 if "-v" in flags else None)
    assert not report.cut_short


@pytest.mark.parametrize(
    ("test", "variable"), [("TestPanics", "PANIC"), ("TestPanicsElsewhere", "ELSEWHERE")]
)
def test_a_panic_is_pinned_on_its_test_and_cuts_the_run_short(project, test, variable):
    condition = Condition().plus(InOrder(), Variables({variable: "1"}))
    signature = project.trial(f"demo::{test}", condition).failure.signature
    assert (signature.kind, signature.function) == ("panic", test)
    assert project.trial("demo::TestLast", condition).note == f"the binary died in {test}"
    report = logged(project, env=[f"{variable}=1"])
    assert [case.failure.signature for case in report.failures if "Table" not in case.test] == [signature]
    assert report.cut_short


def test_the_race_detector_is_searched_last_and_is_in_the_repro(project):
    racing = project.runner.amplifiers(Condition())[-1]
    assert project.runner.repro(Recipe("TestLast", racing)).startswith("go test -race -count=1 ./demo ")


def test_arguments_go_to_the_build_or_the_binary():
    args = ["-race", "-count", "3", "-tags", "gpu", "--short", "-cpu=1,2", "-args", "-mine"]
    assert split_args(args) == (
        ("-race", "-tags", "gpu"),
        ("-test.count=3", "-test.short", "-test.cpu=1,2", "-mine"),
    )
