"""Reports and logs that a real pytest wrote."""

import io
import subprocess
import sys
from pathlib import Path

import pytest

from flakebot.model.failure import BUILD, CRASH, Signature
from flakebot.runners.pytest.runner import PytestRunner
from flakebot.runners.reading import parse_junit, parse_log, read_junit, read_log, resolve
from tests.support.trials import Project, write

FILES = {
    "conftest.py": "",
    "library.py": "def boom(): raise ValueError('two\\nlines')",
    "tests/Api.v2/test_b.py": "import absent",
    "tests/test_a.py": """
        import json, pytest
        from library import boom
        def helper(x):
            assert x == (
                2
            )
        def test_ok(): pass
        def test_deep():
            helper(1)
        def test_inside_a_statement():
            print("FAILED tests/test_a.py::test_ok - No space left on device")
            x = dict(
                a=boom(),
            )
        def test_chained():
            try:
                boom()
            except ValueError:
                json.loads("x")
        @pytest.fixture
        def bad():
            raise KeyError("k")
        def test_fixture(bad): pass
        class TestK:
            @pytest.mark.parametrize("p", ["a - b.c::d[0]"])
            def test_p(self, p):
                pytest.fail("no - never")
    """,
}
A = "tests/test_a.py::"
EXPECTED = {
    Signature("tests/Api.v2/test_b.py", BUILD),
    Signature(A + "test_deep", "AssertionError", "helper", "assert x == ("),
    Signature(A + "test_inside_a_statement", "ValueError", "test_inside_a_statement", "x = dict("),
    Signature(A + "test_chained", "JSONDecodeError", "test_chained", 'json.loads("x")'),
    Signature(A + "test_fixture", "KeyError", "bad", 'raise KeyError("k")'),
    Signature(A + "TestK::test_p[a - b.c::d[0]]", "Failed", "test_p", 'pytest.fail("no - never")'),
}


def run_pytest(folder, *args):
    command = [sys.executable, "-m", "pytest", "--junitxml=report.xml", *args]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ).stdout


def signatures(report, files=FILES):
    return {case.failure.signature for case in resolve(report, files).failures}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("project"), FILES)


def test_long_tracebacks_give_whole_signatures_through_all_that_a_forge_adds(folder):
    lines = run_pytest(folder, "--continue-on-collection-errors", "-v", "--color=yes").splitlines()
    stamped = b"".join(
        b"2026-01-02T03:04:05.1234567Z " + line + b"\r\n" for line in [b"##[group]Run", *lines]
    )
    log = parse_log(io.BytesIO(b"\xef\xbb\xbf" + stamped))
    assert signatures(log) == signatures(read_junit(folder / "report.xml")) == EXPECTED
    assert (log.infrastructure, log.cut_short, len(log.cases)) == ((), "", 7)
    [chained] = (case for case in log.cases if case.test.endswith("chained"))
    assert chained.replay.before == (A + "test_ok", A + "test_deep", A + "test_inside_a_statement")


@pytest.mark.parametrize(
    "args", [["--tb=short", "-q"], ["--tb=native"], ["--tb=no"], ["-rN", "-l"]], ids=" ".join
)
def test_other_styles_give_fewer_parts_and_no_wrong_one(folder, args):
    log = parse_log(io.BytesIO(run_pytest(folder, "--continue-on-collection-errors", *args)))
    for found in signatures(log), signatures(read_junit(folder / "report.xml")):
        assert {signature.test for signature in found} == {signature.test for signature in EXPECTED}
        assert all(any(map(signature.matches, EXPECTED)) for signature in found)


def test_trials_give_the_same_signatures(tmp_path):
    project = Project(PytestRunner, tmp_path, FILES, python=sys.executable)
    for expected in sorted(EXPECTED, key=str)[:4]:
        assert project.trial(expected.test).failure.signature == expected


def test_a_run_that_stopped_early_says_so(folder):
    assert "stopping after 1" in parse_log(io.BytesIO(run_pytest(folder, "-x", "tests/test_a.py"))).cut_short
    assert "during collection" in parse_log(io.BytesIO(run_pytest(folder))).cut_short
    assert "during collection" in read_junit(folder / "report.xml").cut_short


@pytest.mark.parametrize("verbosity", ["-v", "-q"])
def test_a_crash_of_the_interpreter_is_pinned_on_its_test(tmp_path, verbosity):
    files = {"test_c.py": "import os\ndef test_a(): pass\ndef test_b(): os.abort()"}
    log = parse_log(io.BytesIO(run_pytest(write(tmp_path, files), verbosity)))
    assert signatures(log, files) == {Signature("test_c.py::test_b", CRASH, "test_b")}
    assert bool(log.cut_short) == (verbosity == "-q")  # Only the count shows that it was the last.


def test_xdist_with_reruns_and_a_seed():
    log = read_log(Path(__file__).with_name("samples") / "xdist.log")
    failures = {case.test.rpartition("::")[2]: case for case in log.failures}
    kinds = {name: case.failure.signature.kind for name, case in failures.items()}
    assert kinds == {"test_always": "AssertionError", "test_grouped": "AssertionError", "test_crash": CRASH}
    assert {case.replay.seed for case in failures.values()} == {7}
    assert [case.test for case in log.cases if case.flaky] == ["tests/test_c.py::test_retry"]


@pytest.mark.parametrize(
    ("header", "distribution"),
    [
        ("collected 2 items", "no"),
        ("1 worker [2 items]\nscheduling tests via LoadFileScheduling", "no"),
        ("4 workers [2 items]", "load"),
        ("4 workers [2 items]\n\nscheduling tests via LoadFileScheduling", "loadfile"),
        ("", ""),
    ],
)
def test_the_log_says_how_tests_were_shared_among_workers(header, distribution):
    text = f"=== test session starts ===\n{header}\n=== short test summary info ===\nFAILED t.py::a - no\n"
    [failure] = parse_log(io.BytesIO(text.encode())).failures
    assert failure.replay.distribution == distribution


def test_only_the_same_workers_tests_are_replayed():
    lines = [
        "PYTHONHASHSEED='42'",
        "[gw0] [ 30%] PASSED t.py::a",
        "[gw1] [ 60%] PASSED t.py::b@g",
        "[gw1] [100%] FAILED t.py::c",
    ]
    [failure] = parse_log(io.BytesIO("\n".join(lines).encode())).failures
    assert (failure.replay.before, failure.replay.hash_seed) == (("t.py::b",), 42)


@pytest.mark.parametrize(
    ("classname", "root", "test"),
    [
        ("tests.test_a.checks", "api", "tests/test_a.py::checks::test_x"),
        ("api.tests.test_a", "api", "tests/test_a.py::test_x"),
        ("api.tests.test_a", ".", "api/tests/test_a.py::test_x"),
        ("tests.test_only", ".", "web/tests/test_only.py::test_x"),
        ("tests.test_a", ".", "tests/test_a.py::test_x"),
        ("web.tests.test_a", "api", "web/tests/test_a.py::test_x"),
    ],
    ids=["lower-case class", "from the top", "whole tree", "from below", "ambiguous", "another project"],
)
def test_monorepos(classname, root, test):
    xml = f'<testsuite name="pytest"><testcase classname="{classname}" name="test_x"/></testsuite>'
    files = ["api/tests/test_a.py", "web/tests/test_a.py", "web/tests/test_only.py"]
    assert resolve(parse_junit(io.BytesIO(xml.encode()), ""), files, root).cases[0].test == test
