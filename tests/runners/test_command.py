"""The command runner with CTest, as docs/runners.md shows, and with Node's test runner."""

from flakebot.model.condition import After, Condition
from flakebot.model.trial import Outcome
from flakebot.runners.command.runner import CommandRunner
from flakebot.runners.protocol import Recipe
from tests.support.programs import need
from tests.support.trials import Project

CTEST = """
build="${TMPDIR:-.}/build"
cmake -B "$build" && cmake --build "$build" &&
ctest --test-dir "$build" -R "$FLAKEBOT_PATTERN" --output-on-failure --output-junit "$PWD/report.xml"
"""
NODE = """
node --test --test-name-pattern="$FLAKEBOT_PATTERN" \\
  --test-reporter=spec --test-reporter-destination=stdout \\
  --test-reporter=junit --test-reporter-destination=report.xml
"""


def outcomes(trials):
    return [trial.outcome for trial in trials]


def test_ctest(tmp_path):
    need("ctest")
    lists = """
        cmake_minimum_required(VERSION 3.21)
        project(demo NONE)
        enable_testing()
        add_test(NAME solver.odd COMMAND sh -c "exit $((FLAKEBOT_SEED % 2))")
        add_test(NAME solver-odd COMMAND false)
    """
    project = Project(CommandRunner, tmp_path, {"CMakeLists.txt": lists}, command=CTEST, junit="report.xml")
    assert project.runner.tests([]) == ["solver.odd", "solver-odd"]
    trials = project.trials("solver.odd", runs=2)
    assert outcomes(trials) == [Outcome.FAILED, Outcome.PASSED]
    assert trials[0].siblings == ()
    assert project.trial("solver").outcome is Outcome.NOT_RUN
    repros = (project.runner.repro(Recipe("solver.odd", Condition(), trial.seeds)) for trial in trials)
    assert [project.shell(repro).returncode != 0 for repro in repros] == [True, False]


def test_nodes_test_runner(tmp_path):
    need("node")
    script = """
        const { test } = require("node:test"), assert = require("node:assert");
        let total = 0;
        test("adds (once)", () => { total += 1; });
        test("starts at 0", () => {
            assert.equal(total, 0);
        });
    """
    project = Project(CommandRunner, tmp_path, {"cart.test.js": script}, command=NODE, junit="report.xml")
    assert project.trial("starts at 0").outcome is Outcome.PASSED
    trial = project.trial("starts at 0", Condition().plus(After(("adds (once)",))))
    assert (trial.failure.signature.statement, trial.siblings) == (
        "assert.equal(total, 0);",
        ("adds (once)",),
    )


def test_without_a_report_the_status_decides(tmp_path):
    project = Project(CommandRunner, tmp_path, {"empty": ""}, command="exit $((FLAKEBOT_SEED * 63 - 63))")
    [test] = project.runner.tests([])
    assert outcomes(project.trials(test, runs=3)) == [Outcome.PASSED, Outcome.FAILED, Outcome.NOT_RUN]


def test_a_stale_report_is_not_read(tmp_path):
    files = {"r.xml": '<testsuite><testcase name="a"/></testsuite>'}
    project = Project(CommandRunner, tmp_path, files, command="true", junit="r.xml")
    assert project.trial("a").outcome is Outcome.NOT_RUN
