"""The options that a log's own commands give."""

import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.runners.reading import parse_log, resolve
from flakebot.runners.registry import formats

PYTEST = "= test session starts =\nt.py::test_a FAILED\n= 1 failed in 0.1s =\n"
CARGO = "running 1 test\ntest a ... FAILED\ntest result: FAILED.\n"
GO = "--- FAIL: TestB (0.00s)\nFAIL\nFAIL\tm\t0.1s\n"


def parse(text):
    return parse_log(io.BytesIO(text.encode()))


@pytest.mark.parametrize(
    ("echo", "output", "options"),
    [
        ("+ python -m pytest -W error::UserWarning -x tests", PYTEST, "-Werror::UserWarning"),
        ("py311: commands[0]> .tox/bin/pytest --import-mode importlib", PYTEST, "--import-mode=importlib"),
        ("$ cd api && A=1 uv run pytest --runxfail | tee --timeout=1", PYTEST, "--runxfail"),
        ("##[group]Run make test\nmake test\n##[endgroup]\npytest --runxfail", PYTEST, "--runxfail"),
        ("##[group]Run pytest \\\npytest \\\n  -Werror \\\n  --runxfail", PYTEST, "-Werror --runxfail"),
        ("##[group]Run pytest\nenv:\n  PYTEST_ADDOPTS: -W error", PYTEST, "-Werror"),
        ("$ pytest -Werror\n$ ./test.sh", PYTEST, ""),
        ("$ pip install pytest --timeout 5", PYTEST, ""),
        ("$ pytest -p evil -c x.ini --basetemp=/ -o cache_dir=/ -W error::evil.Warning", PYTEST, ""),
        ("$ pytest -W error -W ignore::some.Warning", PYTEST, ""),
        ("+ cargo +beta test -r -F 'a b/c' --config x -- --release", CARGO, "--release --features=a,b/c"),
        ("Run a\ncargo test --all-features\ncargo test --all-features --release", CARGO, "--all-features"),
        ("$ go test -race -tags db -exec evil -short=false ./...", GO, "-race -tags=db"),
        ("$ gotestsum -- -race", GO, "-race"),
    ],
)
def test_options(echo, output, options):
    [case] = parse(f"{echo}\n{output}").failures
    assert case.replay.options == tuple(options.split())


def test_each_run_of_a_script_has_its_own_options():
    second = PYTEST.replace("test_a", "test_b")
    report = parse(f"Run pytest a\npytest a\npytest -Werror b\n{PYTEST}{second}")
    assert [case.replay.options for case in report.failures] == [(), ("-Werror",)]


LINES = [format.command_line for format in formats() if format.command_line]
NAMES = [name for line in LINES for name in line.allowed]
PIECES = st.sampled_from([*NAMES, "=", "error", "::", "a.B", "/", "..", "\n", "$(x)", "@f", "no:"])


@given(st.sampled_from(LINES), st.lists(st.lists(PIECES | st.text(max_size=3)).map("".join)))
def test_no_option_holds_a_path_or_shell_text(runner, arguments):
    for word in runner.options(arguments):
        assert word.startswith(tuple(runner.allowed))
        assert not re.search(r"[$@\n;]|[=,]/|\.\./|::a\.B$", word)


@pytest.mark.parametrize(("order", "cut"), [("AB", False), ("BA", True)])
@pytest.mark.parametrize(
    "text",
    [f"$ go test -failfast\n{GO}", "--- FAIL: TestB (0.00s)\npanic: no [recovered]\nFAIL\tm\t0.1s"],
    ids=["failfast", "panic"],
)
def test_go_stops_short_unless_the_test_was_the_last(text, order, cut):
    files = {"go.mod": "module m", "a_test.go": "".join(f"func Test{n}(t *T) {{}}\n" for n in order)}
    assert bool(resolve(parse(text), files, source=files.get).cut_short) == cut


def test_an_error_of_make_leaves_nothing_unrun():
    assert not parse(f"{PYTEST}{GO}make: *** [Makefile:2: test] Error 1\n").cut_short
