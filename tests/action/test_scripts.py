"""What the action makes of its inputs."""

import json
import random
import subprocess
import sys

import pytest

from tests.support.composite import BASH, clean_environment, run_action

SHELL = list(BASH[:1] + BASH[3:])


@pytest.fixture
def started(tmp_path):
    """The arguments and variables with which the action starts its program."""
    program = tmp_path / "show"
    shown = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    program.write_text(f"#!{sys.executable} -IS\n{shown}\n")
    program.chmod(0o755)

    def start(env=(), matrix=None, **inputs):
        variables = clean_environment() | dict(env)
        status, log = run_action({"program": str(program), **inputs}, tmp_path, variables, "s3cret", matrix)
        assert status == 0
        return json.loads(log.splitlines()[-1])

    return start


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("git -x tests/a.py::b --n=1\n", ["git", "-x", "tests/a.py::b", "--n=1"]),
        ("""git -k 'a or $b' -m="not slow" ''""", ["git", "-k", "a or $b", "-m=not slow", ""]),
        *(
            (text, [*SHELL, text])
            for text in (
                "git *.py",
                "git $A",
                'git "$A"',
                "A=1 git",
                "git\ngit",
                "git | git",
                "cd a",
                "git ~",
            )
        ),
    ],
)
def test_only_a_plain_command_goes_as_words(started, text, words):
    assert started(run=text)[0] == ["run", "--", *words]


def test_words_are_always_those_that_bash_would_make(started, tmp_path):
    pieces = ["a", " ", " ", "=", "'", '"', "'b c'", '"d e"', "$", "\\", "#", "{a,b}", "*", "\n", "é", ";"]
    draw, plain = random.Random(1), 0
    weights = [4 if piece in ("a", " ", "=", "'b c'", '"d e"') else 1 for piece in pieces]
    for _ in range(25):
        rest = "".join(draw.choices(pieces, weights, k=4))
        words = started(run=f"git {rest}")[0][2:]
        if words[0] == "git":
            plain += 1
            bash = subprocess.check_output([*BASH, f"printf '%s\\0' git {rest}"], cwd=tmp_path, text=True)
            assert words == bash.split("\0")[:-1]
    assert plain >= 3


def test_inputs_stay_text_and_leave_no_variable_behind(started):
    given = {"base": "a b; $(c)", "time-limit": "5", "report": "*.json"}
    matrix = {"python": "3.10", "os": "ubuntu-24.04", "shard": 1}
    arguments, variables = started({"INPUT_TOKEN": "s3cret"}, matrix, run="git", **given)
    assert arguments == ["run", "--base=a b; $(c)", "--time-limit=5", "--report=*.json", "--", "git"]
    assert variables["FLAKEBOT_JOB"] == "3.10, ubuntu-24.04, 1"
    assert [name for name, value in variables.items() if value == "s3cret"] == ["FLAKEBOT_TOKEN"]
    assert not [name for name in variables if name.startswith("ACTION_")]
    assert started(run="git")[1]["FLAKEBOT_JOB"] == ""
    assert started(run="git", job="unit", matrix=matrix)[1]["FLAKEBOT_JOB"] == "unit"


def test_a_job_that_may_hold_a_forks_code_and_a_write_token_passes_no_token(started):
    _, variables = started({"GITHUB_EVENT_NAME": "pull_request_target"}, run="git")
    assert "s3cret" not in variables.values()


def test_after_a_failed_install_the_command_decides_and_a_task_fails(tmp_path):
    env = clean_environment() | {"RUNNER_TEMP": str(tmp_path / "missing")}
    (tmp_path / "sub").mkdir()
    inputs = {"run": 'echo "${PWD##*/} [$FLAKEBOT_TOKEN]"\nexit 7', "working-directory": "sub"}
    status, log = run_action(inputs, tmp_path, env, "s3cret")
    assert status == 7
    assert "sub []" in log and "::warning" in log
    assert run_action({"run": "true"}, tmp_path, env)[0] == 0
    for inputs in ({"task": "nightly"}, {}, {"task": "comment", "run": "true"}):
        status, log = run_action(inputs, tmp_path, env)
        assert status == 2 and "::error" in log
