"""What the JavaScript runner does beyond the contract, with each of the real tools."""

import io
import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from flakebot.model.ambient import Clock, Glance
from flakebot.model.condition import After, Condition, InOrder, Variables
from flakebot.model.interventions import SlowClock, WatchDraws, WholeSuite
from flakebot.model.trial import Isolation, Outcome
from flakebot.reports.sites import files_of
from flakebot.runners.launcher import Finished
from flakebot.runners.node.runner import NodeRunner
from flakebot.runners.protocol import Recipe
from flakebot.runners.reading import parse_junit, parse_log, resolve
from tests.support.programs import lend_node_modules, need
from tests.support.trials import Project

IMPORTS = {
    "node": 'const { describe, test } = require("node:test"), expect = require("./expect.js");',
    "vitest": 'import { describe, expect, test } from "vitest"; type Unused = number;',
    "jest": "",
}
EXPECT = 'module.exports = (a) => ({ toBe: (b) => require("node:assert").strictEqual(a, b) });'
TESTS = """
const cart = [];
describe("cart", () => {
  test("is empty (a + b)?", () => {
    expect(cart.length).toBe(0);
  });
  describe("sums", () => {
    test("adds #1", () => {
      expect(1 + 1).toBe(3);
    });
  });
});
describe("shop", () => {
  test("fills", () => { cart.push(1); });
});
test("throws", async () => {
  await null;
  null.total;
});
test("is too slow", LIMIT);
test("draws", () => {
  throw new RangeError(`drew ${Math.random()} on ${new Date().toISOString().slice(0, 10)}!`);
});
test("counts its runs", () => {
  cart.runs = (cart.runs ?? 0) + 1;
  const tool = process.env.VITEST ? process.ppid : process.pid;
  if (process.env.COIN && Math.random() < 0.5)
    throw new Error(`run ${cart.runs} in ${tool} drew ${Math.random()}`);
});
test("waits", async () => {
  const began = process.hrtime.bigint();
  await new Promise((done) => setTimeout(done, 1));
  if (process.env.SLOWED) expect(process.hrtime.bigint() - began > 90e6).toBe(true);
});
"""
NEVER = "() => new Promise((done) => setTimeout(done, 300))"
FAILING = {"cart > sums > adds #1": "AssertionError", "throws": "TypeError", "is too slow": "Timeout"}
JUNIT = "--test-reporter=junit --test-reporter-destination=junit.xml"
COMMANDS = {
    "node": [
        "node --test --test-reporter=tap",
        f"node --test --test-reporter=spec --test-reporter-destination=stdout {JUNIT}",
    ],
    "vitest": ["FORCE_COLOR=1 npm test -- --reporter=default --reporter=junit --outputFile=junit.xml"],
    "jest": ["FORCE_COLOR=1 npm test"],
}


@pytest.fixture(scope="module", params=IMPORTS)
def project(request, tmp_path_factory):
    """A workspace, whose tests are in one of its packages."""
    need("npm")
    tool = request.param
    file = f"packages/shop/cart.test.{'ts' if tool == 'vitest' else 'js'}"
    limit = f"{NEVER}, 1" if tool == "jest" else f"{{ timeout: 1 }}, {NEVER}"
    script = "node --test" if tool == "node" else tool
    files = {
        "package.json": '{"workspaces": ["packages/*"]}',
        "packages/shop/package.json": json.dumps({"name": "shop", "scripts": {"test": script}}),
        "packages/shop/expect.js": EXPECT,
        file: IMPORTS[tool] + TESTS.replace("LIMIT", limit),
    }
    project = Project(NodeRunner, tmp_path_factory.mktemp("shop"), files)
    if tool != "node":
        lend_node_modules(project.tree)
    project.tool, project.files, project.file = tool, list(files), file
    project.id = f"{file}::{{}}".format
    return project


def shows(project, trial, condition, **recipe):
    """The repro's output, once it has been seen to be the trial's failure."""
    command = project.runner.repro(Recipe(trial.failure.signature.test, condition, trial.seeds, **recipe))
    done = project.shell(command)
    finished = Finished(done.returncode, done.stdout)
    assert project.runner.shows(command, trial.failure, condition, lambda *_: finished), done.stdout
    return done.stdout


def test_logs_and_reports_give_the_ids_and_signatures_that_trials_do(project):
    tests = tuple(map(project.id, [*FAILING, "draws"]))
    whole = project.trial("", Condition().plus(InOrder(scope=(".",)), WholeSuite({1: tests})))
    expected = {part.failure.signature for _, part in whole.parts}
    assert {each.test: each.kind for each in expected} == dict(
        zip(tests, [*FAILING.values(), "RangeError"], strict=True)
    )
    assert {each.statement for each in expected} >= {"expect(1 + 1).toBe(3);", "null.total;"}

    def signatures(report):
        report = resolve(report, project.files, source=files_of(project.tree))
        assert not report.cut_short
        return {case.failure.signature for case in report.failures}

    for command in COMMANDS[project.tool]:
        log = project.shell(f"cd packages/shop && {command}").stdout
        stamped = "".join(f"2026-01-02T03:04:05.0000000Z {line}\n" for line in f"Run\n{log}".splitlines())
        for text in (log, stamped):
            assert signatures(parse_log(io.BytesIO(text.encode()))) == expected, text
    if project.tool == "vitest":
        with (project.tree.with_name("user") / "packages/shop/junit.xml").open("rb") as stream:
            assert signatures(parse_junit(stream, "junit.xml")) == expected


def test_a_test_is_found_by_the_names_that_tools_print(project):
    test = project.id("cart > sums > adds #1")
    names = [
        f"{project.file} > cart > sums > adds #1",
        "cart › sums › adds #1",
        "cart sums adds #1",
        "adds #1",
    ]
    for name in (*names, project.id("cart > sums")):
        assert project.runner.tests([name]) == [test]


def test_a_polluter_of_a_later_suite_can_run_first(project):
    condition = Condition().plus(After((project.id("shop > fills"),)))
    trial = project.trial(project.id("cart > is empty (a + b)?"), condition)
    assert trial.siblings == (project.id("shop > fills"),)
    shows(project, trial, condition)


def test_the_seed_and_the_clock_are_the_same_in_a_repro(project):
    condition = Condition().plus(Clock(datetime(2024, 2, 29, 9, tzinfo=UTC)), WatchDraws(), Glance())
    first, other = project.trials(project.id("draws"), condition, runs=2)
    assert first.failure.message != other.failure.message
    assert first.failure.message.endswith("on 2024-02-29!")
    place = f"{project.file}:{first.failure.line}"
    assert [draw["site"] for draw in first.seen["draws"]["draws"]] == [place]
    assert place in first.seen["ambient"]["places"]["clock"]
    drawn = first.failure.message.removeprefix("RangeError: ")
    assert drawn in shows(project, first, condition, pins=frozenset({"Math.random"}))


def test_a_tool_that_is_kept_runs_the_file_anew_and_as_a_fresh_process_would(project):
    if project.tool == "node":
        assert project.runner.isolations == (Isolation.PROCESS,)
        return
    test = project.id("counts its runs")
    coin = Condition().plus(Variables({"COIN": "1"}))
    trials = project.trials(test, replace(coin, isolation=Isolation.FORK), runs=8)
    assert {trial.outcome for trial in trials} == {Outcome.PASSED, Outcome.FAILED}
    failed = [trial for trial in trials if trial.failure]
    words = [trial.failure.message.split() for trial in failed]
    assert len(failed) > 1 and len({(said[2], said[4]) for said in words}) == 1 and words[0][2] == "1"
    assert f"drew {words[-1][-1]}" in shows(project, failed[-1], coin, pins=frozenset({"Math.random"}))


def test_slow_motion_lengthens_the_projects_timers(project):
    trial = project.trial(project.id("waits"), Condition().plus(SlowClock(100), Variables({"SLOWED": "1"})))
    assert trial.outcome is Outcome.PASSED
    assert [site.partition(":")[0] for site in trial.seen["slow_clock"]] == [project.file]
