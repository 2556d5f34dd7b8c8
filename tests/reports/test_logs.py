import io
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.model.failure import CRASH, HANG, Signature
from flakebot.model.question import NEXTEST
from flakebot.reports import log
from flakebot.reports.sites import files_of
from flakebot.runners.reading import parse_log, read_files, resolve

SAMPLES = Path(__file__).with_name("samples")
LINES = sorted(
    {line for name in ("nextest.log", "xdist.log") for line in (SAMPLES / name).read_bytes().split(b"\n")}
)
LINES += [
    b"--- FAIL: TestA/b (0.00s)",
    b"FAIL\tm/a\t0.1s",
    b"panic: x [recovered]",
    b'{"Time":1,"Output":2}',
    b"\xff",
]
LINES += [b"running 2 tests", b"test a ... FAILED", b"=== FAIL: . TestA (0.0s)", b"=== RUN   TestA"]


def parse(text):
    return parse_log(io.BytesIO(text.encode()))


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("##[error]Process completed with exit code 137.", "out of memory"),
        ("OSError: [Errno 28] No space left on device", "disk full"),
        ("##[error]The runner has received a shutdown signal.", "runner lost"),
        ("fatal: unable to access 'https://git.example.test/': Could not resolve host: x", "name resolution"),
        ("npm error code E503", "registry error"),
        ("WARNING: Retrying after connection broken by Temporary failure in name resolution", None),
        ("t.py::test_error[No space left on device] PASSED [ 50%]", None),
    ],
)
def test_infrastructure(line, kind):
    report = parse(f"2026-01-02T03:04:05.1Z {line}\n")
    assert [incident.kind for incident in report.infrastructure] == [kind] * bool(kind)
    assert not report.failures


def test_a_cancelled_job_was_cut_short():
    assert parse("##[error]The operation was canceled.").cut_short


@pytest.mark.parametrize("name", ["nextest.log", "nextest.xml"])
def test_nextest(name):
    report = read_files([SAMPLES / name])
    assert {case.failure.signature for case in report.failures} == {
        Signature("b_eq", "panic"),
        Signature("b_abort", CRASH),
        Signature("h_hang", HANG),
    }
    assert ([case.test for case in report.cases if case.flaky], len(report.cases)) == (["g_flaky"], 7)
    assert (report.failures[0].failure.file, report.failures[0].failure.line) == ("tests/t.rs", 3)
    assert all(case.replay.variables == NEXTEST for case in report.failures)


def test_the_panics_of_older_compilers():
    text = (
        "running 1 test\ntest a ... FAILED\n---- a stdout ----\nthread 'a' panicked at 'it's 1', src/a.rs:7:5"
    )
    [case] = parse(text).failures
    assert (case.failure.message, case.failure.line) == ("it's 1\nat src/a.rs:7", 7)


@pytest.mark.parametrize(
    ("others", "documented", "cut"),
    [("tests/a.rs", False, False), ("tests/z.rs", False, True), ("a", True, True)],
)
def test_cargo_leaves_later_binaries_unrun(others, documented, cut):
    text = (
        "     Running tests/m.rs (target/debug/deps/m-1)\nrunning 1 test\ntest a ... FAILED\n"
        "test result: FAILED.\nerror: test failed, to rerun pass `--test m`"
    )
    files = ["Cargo.toml", "src/lib.rs", "tests/m.rs", others]
    assert bool(resolve(parse(text), files, source=lambda _: "/// ```" * documented).cut_short) == cut


def test_gotestsums_summary():
    text = "=== FAIL: a/b TestX/y (0.00s)\n    x_test.go:3: no\n\n=== FAIL: a/b TestX (0.00s)\n\nDONE 2 tests"
    [case] = resolve(parse(text), ["a/b/x_test.go"]).failures
    assert (case.test, case.failure.message) == ("a/b::TestX/y", "x_test.go:3: no")


def test_source_is_never_read_from_outside_the_tree(tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "outside").write_text("private")
    (tmp_path / "tree" / "link.rs").symlink_to(tmp_path / "outside")
    assert (
        list(map(files_of(tmp_path / "tree"), ["link.rs", "../outside", str(tmp_path / "outside")]))
        == [None] * 3
    )


@given(st.lists(st.sampled_from(LINES) | st.binary(max_size=20), max_size=40), st.integers(1, 200))
def test_any_mixture_is_read_and_blocks_make_no_difference(lines, block):
    content = b"\n".join(lines)
    whole = parse_log(io.BytesIO(content))
    assert all(case.failure.signature.test == case.test for case in resolve(whole, ["t.py"]).failures)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "BLOCK", block)
        assert parse_log(io.BytesIO(content)) == whole


@pytest.mark.parametrize("noise", [b"x" * 999 + b"\n", b"x"], ids=["lines", "one line"])
def test_memory_does_not_grow_with_a_tests_output(noise):
    stream = io.BytesIO(
        b"= FAILURES =\n_ test_a _\n" + noise * (30_000_000 // len(noise)) + b"\nt.py:1: KeyError\n"
    )
    tracemalloc.start()
    [case] = parse_log(stream).failures
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert case.failure.signature == Signature("t.py::test_a", "KeyError")
    assert peak < 15_000_000


def test_the_command_counts_what_it_can_and_names_the_rest(tmp_path):
    command = [sys.executable, "-m", "flakebot", "reports", SAMPLES / "nextest.xml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "7 cases, 3 failed, 0 skipped, 1 flaky")
    done = subprocess.run([*command, tmp_path / "absent.xml", "--json"], capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)["cases"]) == (2, 7)
    assert done.stderr == f"flakebot: {tmp_path}/absent.xml: No such file or directory\n"
