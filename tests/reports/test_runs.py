"""What real runs of pytest say of their order, their hangs, and the tests that they never reached."""

import io
from pathlib import Path

import pytest

from flakebot.model.failure import HANG, Signature
from flakebot.reports.report import combine
from flakebot.runners.reading import parse_log, read_files, read_junit, resolve
from tests.reports.test_pytest import run_pytest
from tests.support.trials import write

SAMPLES = Path(__file__).with_name("samples")
FILES = {
    "test_a.py": "import time\ndef test_slow(): time.sleep(0.02)\n",
    "test_b.py": "def test_ok(): pass\ndef helper():\n    raise KeyError(1)\ndef test_bad():\n    helper()\n",
    "test_c.py": "def test_ok(): pass\n",
    "hangs.py": "import time\nclass TestK:\n    def test_hang(self):\n        time.sleep(60)\n",
    "leaves.py": "import os, pytest\ndef test_dies(): os.abort()\ndef test_exits(): pytest.exit('no')\n",
    "untidy.py": "import pytest\n@pytest.fixture\ndef f():\n    yield\n    1 / 0\ndef test_it(f): pass\n",
}
BAD = Signature("test_b.py::test_bad", "KeyError", "helper", "raise KeyError(1)")
XDIST = "-p", "xdist.plugin", "-n1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("project"), FILES)


def log_of(folder, *args):
    return parse_log(io.BytesIO(run_pytest(folder, *args)))


def failures(*reports):
    return resolve(combine(reports), FILES, source=FILES.get).failures


def test_a_log_and_a_report_each_give_what_they_know(folder):
    log = log_of(folder, "--tb=line", "--durations=0")
    [alone] = failures(log)
    assert (alone.failure.signature, alone.replay.before) == (BAD, ("test_a.py", "test_b.py"))
    assert alone.replay.seconds_before >= 0.02
    junit = read_junit(folder / "report.xml")
    for [case] in failures(log, junit), failures(junit, log):
        assert case.failure.signature == BAD
        assert case.replay.before == ("test_a.py::test_slow", "test_b.py::test_ok")
        assert case.replay.seconds_before >= 0.02
        assert case.question().message == "KeyError: 1"


def test_the_order_of_a_verbose_log_survives_the_tests_own_output():
    text = "t.py::a hello\nPASSED\nt.py::b bye\nFAILED\n= short test summary info =\nFAILED t.py::b"
    [case] = parse_log(io.BytesIO(text.encode())).failures
    assert case.replay.before == ("t.py::a",)


@pytest.mark.parametrize("name", ["timeout-signal.log", "timeout-signal.xml", "timeout-thread.log"])
def test_pytest_timeout_is_a_hang(name):
    report = read_files([SAMPLES / name])
    [case] = report.failures
    assert case.failure.signature == Signature("test_h.py::TestK::test_hang[1]", HANG, "wait")
    assert bool(report.cut_short) == ("thread" in name)


def test_faulthandlers_time_limit_is_a_hang(folder):
    limit = "-o", "faulthandler_timeout=0.2", "-o", "faulthandler_exit_on_timeout=true"
    log = log_of(folder, *limit, "hangs.py", "test_c.py")
    [case] = failures(log)
    assert case.failure.signature == Signature("hangs.py::TestK::test_hang", HANG, "test_hang")
    assert log.cut_short


@pytest.mark.parametrize(
    ("args", "cut"),
    [
        (["--sw"], True),
        (["-x", "test_a.py", "test_b.py"], False),
        (["-x", "untidy.py", "test_c.py"], True),
        (["test_c.py", "leaves.py::test_dies"], False),
        (["leaves.py::test_dies", "test_c.py"], True),
        ([*XDIST, "leaves.py::test_dies", "test_c.py"], False),
        ([*XDIST, "--max-worker-restart=0", "leaves.py::test_dies", "test_c.py"], True),
        (["--tb=no", "-rN"], True),
    ],
    ids=str,
)
def test_cut_short_only_if_something_was_left(folder, args, cut):
    assert bool(log_of(folder, *args).cut_short) == cut


def test_an_interrupted_run_shows_in_its_report_too(folder):
    assert log_of(folder, "test_c.py", "leaves.py::test_exits").cut_short
    assert read_junit(folder / "report.xml").cut_short


def test_fewer_results_than_were_collected():
    text = "= test session starts =\ncollected 5 items / 1 deselected / 4 selected\n= 3 passed in 0.1s ="
    assert parse_log(io.BytesIO(text.encode())).cut_short.startswith("1 of the 4 tests")


def test_an_error_that_the_summary_leaves_out_is_still_a_failure(folder):
    found = failures(log_of(folder, "-rf", "untidy.py", "test_b.py"))
    assert {case.failure.signature.kind for case in found} == {"KeyError", "ZeroDivisionError"}
