"""What is read from a JavaScript project's files and logs, with no tool running."""

import io
import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakebot.model.failure import BUILD
from flakebot.runners.node.packages import Package, Tool, packages_in, scripted
from flakebot.runners.reading import parse_junit, parse_log, resolve
from flakebot.runners.registry import detect
from flakebot.server.onboarding.checkout import find_jobs
from flakebot.server.onboarding.starter import starter
from tests.support.trials import write

JEST_LOG = """\
FAIL src/cart.test.js
  ● cart › adds

    expect(received).toBe(expected)

      at Object.toBe (src/cart.test.js:1:9)

Test Suites: 1 failed, 1 total
Tests:       1 failed, 1 total
"""
VITEST_LOG = """\
 RUN  v4.1.12 /home/ci/shop

 FAIL  src/cart.test.js [ src/cart.test.js ]
Error: Cannot find module './cart.js'
⎯⎯⎯⎯[1/1]⎯

 Test Files  1 failed (1)
      Tests  no tests
   Duration  1s
"""
VITEST_JUNIT = b"""<testsuites name="vitest tests"><testsuite name="src/cart.test.js">
<testcase classname="src/cart.test.js" name="cart &gt; adds"><failure>AssertionError: no</failure></testcase>
</testsuite></testsuites>"""
CART = {"src/cart.test.js": "expect(sum).toBe(3);"}


def manifest(**scripts):
    return json.dumps({"scripts": scripts})


def read(log, files=CART, **more):
    return resolve(parse_log(io.BytesIO(log.encode())), files, source=files.get, **more)


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        (
            {"test": "tsc && c8 node --test --import tsx test/*.ts"},
            (Tool.NODE, ("--import", "tsx"), (), ("test/*.ts",)),
        ),
        (
            {"test": "cross-env TZ=UTC jest --coverage -c a.js src"},
            (Tool.JEST, ("-c", "a.js"), (("TZ", "UTC"),), ("src",)),
        ),
        (
            {"test": "run-s lint unit", "unit": "vitest run --bail 1 --pool=forks"},
            (Tool.VITEST, ("--pool=forks",)),
        ),
        (
            {"test": "node --experimental-vm-modules node_modules/jest/bin/jest.js"},
            (Tool.JEST, (), (("NODE_OPTIONS", "--experimental-vm-modules"),)),
        ),
    ],
)
def test_trials_keep_what_the_script_sets(scripts, expected):
    assert scripted({"package.json": manifest(**scripts)}.get, ".") == [Package(".", *expected)]


@pytest.mark.parametrize(
    ("files", "folders"),
    [
        ({"package.json": '{"workspaces": ["apps/*"]}'}, ["apps/a", "apps/b"]),
        ({"package.json": "{}", "pnpm-workspace.yaml": "packages: ['apps/*', '!apps/b']"}, ["apps/a"]),
        ({}, ["apps/a", "apps/b", "example"]),
        ({"package.json": manifest(test="borp"), "a.test.js": "require('node:test')"}, ["."]),
        ({"package.json": manifest(test="mocha")}, []),
    ],
)
def test_the_packages_of_a_project(files, folders):
    files |= {f"{each}/package.json": manifest(test="jest") for each in ("apps/a", "apps/b", "example")}
    assert [package.folder for package in packages_in(files.get, list(files))] == folders


@pytest.mark.parametrize(
    ("files", "test", "runner"),
    [
        ("package.json", "", "node"),
        ("package.json", "cart > adds", "node"),
        ("package.json tests/test_a.py", "", "pytest"),
        ("package.json pyproject.toml", "", "pytest"),
        ("pyproject.toml web/package.json", "web", "node"),
        ("pyproject.toml web/a.test.ts", "web/a.test.ts::adds", "node"),
        ("package.json go.mod", "TestParse/a.js", "go"),
    ],
)
def test_a_package_json_beside_another_language(tmp_path, files, test, runner):
    assert detect(write(tmp_path, dict.fromkeys(files.split(), "")), test) == runner


@pytest.mark.parametrize(
    ("command", "script", "runner"),
    [("npm test", "jest", "node"), ("npx vitest run", "", "node"), ("npm test", "mocha", "command")],
)
def test_init_looks_behind_npm_test(tmp_path, command, script, runner):
    workflow = json.dumps({"jobs": {"test": {"steps": [{"run": command}]}}})
    write(tmp_path, {"package.json": manifest(test=script), ".github/workflows/ci.yml": workflow})
    jobs = find_jobs(tmp_path, "github")
    assert [job.runner for job in jobs] == [runner]
    assert ("profiles" in tomllib.loads(starter(jobs, lambda _: []))) == (runner == "node")


def test_pnpms_prefixes_tell_namesakes_apart():
    files = {f"apps/{app}/{path}": text for app in "ab" for path, text in CART.items()}
    lines = ["apps/b test$ jest", *(f"apps/b test: {line}" for line in JEST_LOG.splitlines())]
    [case] = read("\napps/a test: PASS src/cart.test.js\n".join(lines), files).failures
    assert case.test == "apps/b/src/cart.test.js::cart > adds"
    assert case.failure.signature.statement == "expect(sum).toBe(3);"


def test_a_name_that_jest_prints_on_two_lines_is_read_whole():
    log = "FAIL cart.test.js\n  ● cart › adds\n  twice\n\n    Error: no\n\nTests:       1 failed, 1 total\n"
    (case,) = parse_log(io.BytesIO(log.encode())).failures
    assert case.test == "cart.test.js::cart > adds twice" and "no" in case.failure.message


def test_a_file_that_does_not_load_is_a_failure_to_build():
    [case] = read(VITEST_LOG).failures
    assert (case.test, case.failure.signature.kind) == ("src/cart.test.js", BUILD)


@pytest.mark.parametrize(
    ("log", "scripts", "reason"),
    [
        ("> shop@1.0.0 test\n> eslint . && jest\n" + JEST_LOG, {}, ""),
        ("> shop@1.0.0 test\n> jest && eslint .\n" + JEST_LOG, {}, "eslint ."),
        (JEST_LOG, {"posttest": "eslint ."}, "posttest"),
        (JEST_LOG.replace("1 failed, 1 total", "1 failed, 1 of 9 total", 1), {}, "--bail"),
        (JEST_LOG.partition("Test Suites")[0], {}, "ends before"),
        (VITEST_LOG.replace("failed (1)", "failed (9)"), {}, "--bail"),
        (VITEST_LOG.replace("[1/1]", " Unhandled Errors "), {}, "belong to no test"),
    ],
)
def test_what_a_failure_kept_from_running(log, scripts, reason):
    report = read(log, {**CART, "package.json": manifest(**scripts)})
    assert report.failures
    assert reason in report.cut_short and bool(report.cut_short) == bool(reason)


def test_a_project_with_a_command_keeps_the_ids_of_its_report():
    report = parse_junit(io.BytesIO(VITEST_JUNIT), "junit.xml")
    ids = [resolve(report, CART, by_command=own).failures[0].test for own in (False, True)]
    assert ids == ["src/cart.test.js::cart > adds", "src/cart.test.js > cart > adds"]
    assert not read(JEST_LOG, by_command=True).failures


OTHER_LINES = """TAP version 13|# Subtest: a|not ok 1 - a|  failureType: 'x'|  ...|✖ failing tests:
|▶ a|  ✖ a (1ms)|test at a.js:1:1|  test did not finish before its parent|✖ a
|> a@1 test|>  |a test$ |a test: FAIL a.js"""
LINES = st.sampled_from([*(JEST_LOG + VITEST_LOG).splitlines(), *OTHER_LINES.split("|")])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(LINES | st.text(max_size=8), max_size=25))
def test_no_mixture_of_lines_hides_a_later_failure(lines):
    log = "\n".join([*lines, "", *(f"own test: {line}" for line in ["", *JEST_LOG.splitlines()])])
    assert any(case.name == "cart > adds" for case in read(log).failures)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.sampled_from(["node", "--test", "jest", "-c", "&&", "'", "A=1", "test", "--", "1", "-"])))
def test_any_script_can_be_read(words):
    for package in scripted({"package.json": manifest(test=" ".join(words))}.get, "."):
        assert package.tool in words or "--test" in words
