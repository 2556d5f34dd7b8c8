"""A repro counts as checked only if its own output shows this very failure."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from flakebot.model.condition import Condition
from flakebot.model.failure import BUILD, CRASH, HANG, Failure, Signature
from flakebot.reports.sites import files_of
from flakebot.runners.cargo.expected import ExpectedOfCargo
from flakebot.runners.command.expected import shown_by
from flakebot.runners.go.expected import ExpectedOfGo
from flakebot.runners.launcher import Finished
from flakebot.runners.pytest.expected import PYTEST_OUTPUT, ExpectedOfPytest
from tests.support.trials import write

SAMPLES = Path(__file__).parents[1] / "reports" / "samples"
TESTS = """
    import os
    def test_key():
        assert 1 == 1
        {}["a"]
    def test_exit():
        os._exit(3)
    def check():
        __tracebackhide__ = True
        assert 1 == 2
    def test_hidden():
        check()
"""


def shows(runner, signature, finished, source=lambda _: None):
    if runner == "command":
        return shown_by(signature, finished, None, source)
    expected = {"pytest": ExpectedOfPytest, "cargo": ExpectedOfCargo, "go": ExpectedOfGo}[runner]
    return expected(Failure(signature), Condition(), source).shown_by(finished)


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        (
            "test_key",
            ("KeyError", "test_key", '{}["a"]'),
            [
                ("AssertionError", "test_key", "assert 1 == 1"),
                ("KeyError", "test_key", "x"),
                (CRASH,),
                (HANG,),
            ],
        ),
        ("test_exit", (CRASH,), [(HANG,), (BUILD,), ("KeyError",)]),
        ("test_hidden", ("AssertionError", "check", "assert 1 == 2"), [("KeyError",)]),
        ("test_absent", None, [(CRASH,), (HANG,), (BUILD,), ()]),
    ],
)
def test_pytest(tmp_path, name, right, wrong):
    write(tmp_path, {"test_it.py": TESTS, "pytest.ini": "[pytest]\naddopts = -q --tb=no -rN"})
    test = f"test_it.py::{name}"
    env = {**os.environ, "PYTEST_ADDOPTS": PYTEST_OUTPUT, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run([sys.executable, "-m", "pytest", test], cwd=tmp_path, env=env, capture_output=True)
    finished, source = Finished(done.returncode, (done.stdout + done.stderr).decode()), files_of(tmp_path)
    assert not right or shows("pytest", Signature(test, *right), finished, source)
    assert not right or not shows("pytest", Signature("test_it.py::test_other", *right), finished, source)
    assert not any(shows("pytest", Signature(test, *parts), finished, source) for parts in wrong)


@pytest.mark.parametrize(
    ("runner", "test", "kind", "shown"),
    [
        ("go", "TestTable", "fail", True),
        ("go", "TestTable", "panic", False),
        ("go", "TestOk", CRASH, False),
        ("cargo", "differs", "panic", True),
        ("cargo", "ok", "panic", False),
        ("cargo", "differs", HANG, False),
    ],
)
def test_compiled(runner, test, kind, shown):
    assert shows(runner, Signature(test, kind), Finished(1, (SAMPLES / f"{runner}.log").read_text())) == shown


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("exit 1", ""),
        ("sh -c 'kill -SEGV $$' || exit 1", CRASH),
        ("timeout -v .05 sleep 9", HANG),
        ("./no", None),
    ],
)
def test_a_plain_command(command, kind):
    done = subprocess.run(["sh", "-c", command], env={**os.environ, "LC_ALL": "C"}, capture_output=True)
    finished = Finished(done.returncode, done.stderr.decode())
    shown = [each for each in ("", CRASH, HANG) if shows("command", Signature("it", each), finished)]
    assert shown == ([] if kind is None else [kind])
