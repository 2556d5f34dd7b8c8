"""What a failed test kept from running, from workflow files alone."""

import json
import random
import subprocess

import pytest

from flakebot.ci.expressions import UNKNOWN, evaluate, holds
from flakebot.ci.untested.jobs import Trigger, UnrunFinder
from flakebot.ci.untested.script import after, commands
from flakebot.ci.untested.steps import GREEN, Failed
from flakebot.ci.workflows import load_workflow
from flakebot.server.ci.never_ran import steps_in

PULL = Trigger("github", "o/r", "main", "pull_request", "change", 7, "main")
MAIN = Trigger("github", "o/r", "main", "push", "main")
FAILED = Failed("test", ("tests/unit/test_a.py::test_a",))
TESTS = {"steps": [{"uses": "actions/checkout@v4"}, {"run": "pip install pytest && pytest"}]}
CHECK = {"needs": "test", "steps": [{"run": "make e2e"}]}


def workflow(jobs, **more):
    return load_workflow(
        json.dumps({"name": "CI", "on": "pull_request", "jobs": jobs, **more}).encode(), "ci"
    )


def unrun(jobs, occasion=PULL, failed=FAILED, files=(), **more):
    files = {path: json.dumps(content).encode() for path, content in dict(files).items()}
    return " ".join(UnrunFinder(occasion, workflow(jobs), files.get, **more).unrun(failed))


def of_steps(*steps, job=(), **more):
    listed = [{"run": step} if isinstance(step, str) else step for step in steps]
    return unrun({"test": {"steps": listed, **dict(job)}}, **more)


@pytest.mark.parametrize(
    "script",
    [
        "pip install -r requirements.txt && pytest --junitxml=junit.xml",
        "ruff check\nmypy \\\n  src\npytest -k 'a && b; c' 2>&1 | tee log  # ; mypy",
        "coverage run -m pytest\npython -m coverage xml\nbash <(curl -s https://codecov.io/bash)",
        "pytest || (cat log; exit 1)",
        "pytest || pytest --last-failed",
        'if [ -n "$A" ]; then\n  pytest -m a\nelse\n  pytest -m b\nfi\necho done',
        "case $A in\n  a) pytest -m a ;;\n  *) pytest -m b ;;\nesac",
        "pytest\ncat <<EOF >> $SUMMARY\nmypy\nEOF\nif [ -f log ]; then cp log out; fi",
        "pytest tests/slow\npytest tests/unit",
        "./configure && make && ./run_tests.sh",
        "pytest -x",
    ],
)
def test_a_script_in_which_no_check_follows_the_tests(script):
    assert of_steps(script) == ""


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("pytest && mypy src", "`mypy src` in `test` never ran."),
        ("pytest &&\n  uv run mypy", "`uv run mypy` in `test` never ran."),
        ("pytest tests/unit\npytest tests/slow", "`pytest tests/slow` in `test` never ran."),
        ("pytest -m a; pytest -m b", "`pytest -m b` in `test` may never have run."),
        ("pytest --ignore tests/slow\npytest tests", "`pytest tests` in `test` may never have run."),
        ("./ci.sh\n./more.sh", "`./more.sh` in `test` may never have run."),
        ("tox\ntox -e doctest", "`tox -e doctest` in `test` may never have run."),
        ("./run_tests.sh\npytest --doctest-modules", "--doctest-modules` in `test` may never have run."),
        ("pytest\ncoverage report --fail-under=90", "--fail-under=90` in `test` never ran."),
        ("pytest\ncat log | grep -q OK", "`cat log | grep -q OK` in `test` never ran."),
        ("pytest\npython - <<EOF\nprint(1)\nEOF", "`python - <<EOF` in `test` never ran."),
        ("pytest\n${{ inputs.more }}", "never ran."),
        ("pytest || true\nmypy", "`mypy` in `test` is not known to have passed."),
        ("set +e\npytest\nmypy", "`mypy` in `test` is not known to have passed."),
        ("for d in a b; do\n  pytest $d\ndone", "Later rounds of the loop"),
        ("go test -failfast ./...", "stops at a failure"),
    ],
)
def test_a_script_in_which_one_does(script, said):
    assert said in of_steps(script)


@pytest.mark.parametrize(
    ("step", "blocks"),
    [
        ({"run": "mypy"}, True),
        ({"uses": "pre-commit/action@v3"}, True),
        ({"run": "assert 1", "shell": "python"}, True),
        ({"run": "mypy", "if": "env.FULL"}, True),
        ({"run": "mypy", "if": "success() && matrix.python == 3.12"}, True),
        ({"run": "mypy", "if": "always() && steps.tests.outcome == 'success'"}, True),
        ({"run": "mypy", "if": "matrix.python == '3.9'"}, False),
        ({"run": "mypy", "if": "matrix.types"}, False),
        ({"run": "mypy", "if": "runner.os == 'Windows'"}, False),
        ({"run": "mypy", "if": "${{ !cancelled() && env.FULL }}"}, False),
        ({"run": "mypy", "if": "success() || failure()"}, False),
        ({"run": "./debug.sh", "if": "failure()"}, False),
        ({"run": "mypy", "continue-on-error": True}, False),
        ({"run": "coverage report"}, False),
        ({"uses": "actions/upload-artifact@v4"}, False),
        ({"uses": "actions/cache/save@v4"}, False),
        ({"uses": "codecov/codecov-action@v5"}, False),
    ],
)
def test_a_later_step(step, blocks):
    job = {"runs-on": "ubuntu-latest", "strategy": {"matrix": {"python": ["3.9", "3.12"]}}}
    assert bool(of_steps("pytest", step, job=job, failed=Failed("test (3.12)", FAILED.tests))) is blocks


def test_a_coverage_report_is_a_check_where_the_settings_give_it_a_floor():
    assert "coverage report" in of_steps("pytest", "coverage report", coverage_has_floor=True)


def test_the_log_says_which_step_failed_and_whether_another_did(tmp_path):
    def said(*lines):
        (tmp_path / "log").write_text("".join(f"2026-01-01T00:00:00.0Z {line}\n" for line in lines))
        failed = Failed("test", FAILED.tests, True, *steps_in(tmp_path / "log"))
        return of_steps("pytest -m a", "pytest -m b", {"run": "mypy", "if": "always()"}, failed=failed)

    ended = "##[error]Process completed with exit code 1."
    assert said("##[group]Run pytest -m a", ended) == "The step `pytest -m b` in `test` may never have run."
    assert said("##[group]Run pytest -m a", "##[group]Run pytest -m b", ended) == ""
    assert "failed too" in said("##[group]Run pytest -m b", ended, "##[group]Run mypy", ended)


def test_a_report_alone_does_not_show_that_a_runner_which_stops_early_got_to_the_end():
    assert "stops at a failure" in of_steps("pytest -x", failed=Failed("test", FAILED.tests, False))


@pytest.mark.parametrize(
    ("condition", "on_pull", "on_main"),
    [
        ("", True, True),
        ("vars.FULL == 'yes'", True, True),
        ("not an ( expression", True, True),
        ("github.ref == 'refs/heads/main'", False, True),
        ("${{ github.event_name == 'push' && contains(github.ref, 'main') }}", False, True),
        ("gitea.ref_name == github.event.repository.default_branch && secrets.KEY", False, True),
        ("startsWith(github.ref, 'refs/tags/')", False, False),
        ("""contains(fromJSON('["schedule", "release"]'), github.event_name)""", False, False),
        ("contains(github.event.pull_request.labels.*.name, 'full')", True, False),
        ("github.repository != 'O/R'", False, False),
        ("failure()", False, False),
        ("always()", False, False),
        ("always() && needs.test.result == 'success'", True, True),
        ("always() && !contains(needs.*.result, 'failure')", True, True),
        (False, False, False),
    ],
)
def test_a_job_that_needs_the_failed_one(condition, on_pull, on_main):
    jobs = {"test": TESTS, "e2e": CHECK | {"if": condition}}
    assert (bool(unrun(jobs, PULL)), bool(unrun(jobs, MAIN))) == (on_pull, on_main)


def test_needs_are_followed_through_jobs_that_check_nothing_and_not_through_those_that_would_not_run():
    jobs = {
        "test": TESTS,
        "upload": {"needs": ["test"], "steps": [{"uses": "codecov/codecov-action@v5"}]},
        "e2e": CHECK | {"needs": "upload"},
        "deploy": CHECK | {"if": "github.ref_type == 'tag'"},
        "smoke": CHECK | {"needs": "deploy"},
        "tidy": CHECK | {"if": "always()"},
        "last": CHECK | {"needs": "tidy"},
        "lint": {"steps": [{"run": "ruff check"}]},
    }
    assert unrun(jobs) == "The job `e2e` never ran. The job `last` never ran."
    assert unrun(jobs, ran=["last"]) == "The job `e2e` never ran."


def test_a_matrix_that_was_given_up():
    jobs = {"test": TESTS | {"strategy": {"matrix": {"n": [1, 2]}}}}
    said = unrun(jobs, failed=Failed("test (1)", FAILED.tests), skipped=["test (2)", "other"])
    assert said == "The job `test (2)` never ran."


def test_the_repository_s_own_workflows_and_actions_are_read_and_another_s_are_not_known():
    files = {
        "called.yml": {"jobs": {"test": {"steps": [{"uses": "./tests"}]}, "e2e": CHECK}},
        "tests/action.yml": {"runs": {"steps": [{"run": "pytest"}, {"run": "mypy"}]}},
    }
    failed = Failed("ci / test", FAILED.tests)
    said = unrun(
        {"ci": {"uses": "./called.yml"}, "last": CHECK | {"needs": "ci"}}, failed=failed, files=files
    )
    assert all(f"`{name}`" in said for name in ("mypy", "e2e", "last"))
    assert "is not known" in unrun({"ci": {"uses": "o/shared/ci.yml@v1"}}, failed=failed)


@pytest.mark.parametrize(
    ("trigger", "condition", "blocks"),
    [
        ({"workflows": ["CI"]}, "github.event.workflow_run.conclusion == 'success'", True),
        ({"workflows": ["CI"]}, "github.event.workflow_run.conclusion == 'failure'", False),
        ({"workflows": ["CI"]}, "vars.FULL", False),
        ({"workflows": ["Docs"]}, "github.event.workflow_run.conclusion == 'success'", False),
        (
            {"workflows": ["CI"], "branches": ["main"]},
            "github.event.workflow_run.conclusion != 'failure'",
            False,
        ),
    ],
)
def test_a_workflow_that_follows_this_one(trigger, condition, blocks):
    later = workflow({"e2e": {"if": condition, "steps": CHECK["steps"]}}, on={"workflow_run": trigger})
    assert bool(unrun({"test": TESTS}, others=[later])) is blocks


def test_an_expression_with_an_unknown_is_decided_only_if_its_value_cannot_matter():
    chance = random.Random(1)

    def expression(depth):
        if not depth:
            return chance.choice(["true", "false", "x", "x == 'a'", "'a' != 'A'"])
        one, other = expression(depth - 1), expression(chance.randrange(depth))
        return chance.choice([f"{one} && {other}", f"({one}) || {other}", f"!({one})", f"({one}) == 'a'"])

    texts = [expression(3) for _ in range(500)]
    decided = {text: said for text in texts if (said := holds(text, GREEN)) is not None}
    assert len(decided) > 100
    for text, said in decided.items():
        assert {holds(text, GREEN | {"x": value}) for value in ("", "a", "b")} == {said}, text


def test_no_text_breaks_the_readers():
    chance = random.Random(2)
    words = [
        "(",
        ")",
        "'",
        '"',
        "\n",
        " ",
        "&&",
        "||",
        "|",
        ";",
        ";;",
        "!",
        "==",
        "[",
        "]",
        ".",
        ",",
        "$(",
        "\\",
        "1",
    ]
    words += [
        "if ",
        "else ",
        "fi",
        "case ",
        "for ",
        "<<A",
        "A",
        "contains(",
        "fromJSON(",
        "${{",
        "}}",
        "pytest ",
    ]
    for _ in range(1000):
        text = "".join(chance.choices(words, k=chance.randrange(12)))
        assert holds(text, GREEN) in (True, False, None)
        assert isinstance(of_steps(text, {"run": text, "if": text}), str)
    assert evaluate("(" * 3000, GREEN) is UNKNOWN


def test_what_follows_a_command_is_what_the_shell_runs_after_it():
    chance = random.Random(3)
    shapes = ["{}", "{} | cat", "({})", "{{ {}; }}", "A='; b' {}", "if true; then {}; fi"]
    for _ in range(30):
        lines = [chance.choice(shapes).format(f"echo {n}") for n in range(5)]
        script = "".join(line + chance.choice(["\n", "; ", " && ", " &&\n", " # echo 9\n"]) for line in lines)
        ran = subprocess.run(["sh", "-ec", f"{script} :"], capture_output=True, text=True, check=True)
        found = [each for each in commands(script) if "echo" in str(each)]
        assert [str(each).partition("echo ")[2][0] for each in after(found, 1)] == ran.stdout.split()[2:]
