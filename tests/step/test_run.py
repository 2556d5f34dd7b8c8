"""`flakebot run` on pytest, in a checkout of one commit."""

import json
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support.ci_job import ADD, FLAKY, HARMLESS, SUBTRACT, Job, unlucky
from tests.support.programs import need
from tests.support.projects import ENVIRON, FLAKEBOT


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_green_run_passes_through_and_its_tests_see_nothing_of_us(tmp_path):
    source = """
    import os, sys
    def test_it():
        assert not {"PYTHONPATH", "PYTHONHASHSEED", "PYTEST_PLUGINS", "FLAKEBOT_TOKEN"} & set(os.environ)
        assert not any("flakebot-run-" in entry for entry in sys.path)
        print("to the error stream", file=sys.stderr)
    """
    job = Job(tmp_path, {"test_it.py": source}, {})
    step = job.run("pytest", "-s", options=["--junit", tmp_path / "junit.xml"], FLAKEBOT_TOKEN="secret")
    assert (step.status, step.verdicts, step.summary) == (0, {}, "")
    assert "1 passed" in step.out and step.err == "to the error stream\n"
    assert [case.get("name") for case in ElementTree.parse(tmp_path / "junit.xml").iter("testcase")] == [
        "test_it"
    ]


def test_a_flake_is_let_through_with_no_rerun_and_git_is_left_alone(tmp_path):
    job = Job(tmp_path, FLAKY, HARMLESS)
    before = files(job.check_out().folder / ".git")
    step = job.run(options=["--junit", tmp_path / "junit.xml"])
    assert (step.status, step.verdicts, step.reruns) == (0, {"test_a": "flake"}, 0)
    assert "The step passes: 1 flake." in step.summary and "unseeded-rng" in step.summary
    assert "Rerun" not in step.summary
    assert "\n::warning file=test_a.py,line=8,title=flake%3A test_a.py%3A%3Atest_a::" in step.out
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "flakes")] == ["2", "0", "1"]
    assert files(job.work.folder / ".git") == before


def test_what_x_left_out_is_run_and_its_regression_blocks(tmp_path):
    step = Job(tmp_path, FLAKY, SUBTRACT).run("pytest", "-xq")
    assert (step.status, step.verdicts) == (1, {"test_a": "flake", "test_add": "regression"})
    assert "::error file=test_calc.py,line=3" in step.out


def test_a_rerun_that_chooses_fewer_tests_proves_nothing(tmp_path):
    step = Job(tmp_path, FLAKY, SUBTRACT).run("pytest", "-x", "--last-failed")
    assert step.status == 1 and "chose fewer tests" in step.gaps


def test_what_a_crash_left_out_is_run(tmp_path):
    crashes = unlucky(fails="luck >= RATE or os._exit(3)")
    step = Job(tmp_path, {**ADD, "test_a.py": crashes}, SUBTRACT).run()
    assert (step.status, step.verdicts) == (3, {"test_a": "flake", "test_add": "regression"})


@pytest.mark.parametrize(("following", "status"), [("touch $$OUTSIDE/done", 0), ("false", 2)])
def test_a_recipes_next_command_gets_its_turn(tmp_path, following, status):
    need("make")
    needs = unlucky().replace("    RATE =", '    os.environ["FROM_MAKE"]\n    RATE =')
    recipe = f"test:\n\tFROM_MAKE=secret pytest\n\t{following}\n"
    step = Job(tmp_path, {**ADD, "test_a.py": needs, "Makefile": recipe}, HARMLESS).run(
        "make", "test", plugins=True
    )
    assert (step.status, step.verdicts, step.reruns) == (status, {"test_a": "flake"}, 1)
    assert (tmp_path / "done").exists() == (not status)
    assert ("no test failed" in step.gaps) == bool(status)
    assert "FROM_MAKE" in step.summary and "secret" not in step.summary


def test_a_plugin_that_fails_a_green_run_is_heard(tmp_path):
    floor = "def pytest_sessionfinish(session):\n    session.exitstatus = session.exitstatus or 1\n"
    step = Job(tmp_path, {**FLAKY, "conftest.py": floor}, HARMLESS).run()
    assert (step.status, step.verdicts) == (1, {"test_a": "flake"})
    assert "with the excused failures set aside, and no test failed" in step.gaps


def test_the_commands_own_options_reach_the_trials_under_xdist(tmp_path):
    option = """
    def pytest_addoption(parser):
        parser.addoption("--offset", type=int)
    def pytest_configure(config):
        assert config.option.offset == 3
    """
    job = Job(tmp_path, {**FLAKY, "conftest.py": option}, HARMLESS)
    step = job.run(
        "pytest",
        "-v",
        "-n2",
        "--offset",
        "3",
        "test_a.py",
        "--junitxml",
        "out.xml",
        "test_calc.py",
        plugins=True,
    )
    assert (step.status, step.verdicts, step.reruns) == (0, {"test_a": "flake"}, 0)
    (failure,) = step.report["step"]["failures"]
    assert failure["worker"].startswith("gw") and failure["began"]
    assert '["--offset", "3", "test_a.py::test_a"]' in step.report["results"][0]["repro"]


@pytest.mark.parametrize("generator", ["random", "numpy.random"])
def test_a_failure_too_rare_to_find_is_replayed_from_cis_state(tmp_path, generator):
    source = f"""
    import os, pathlib, {generator}
    def test_it():
        drawn, kept = repr({generator}.random()), pathlib.Path(os.environ["OUTSIDE"], "drawn")
        if not kept.exists():
            kept.write_text(drawn)
        assert drawn != kept.read_text()
    """
    job = Job(tmp_path, {**ADD, "test_it.py": source}, HARMLESS)
    step = job.run()
    (result,) = step.report["results"]
    assert (step.status, result["verdict"], result["causes"]) == (0, "flake", ["unseeded-rng"])
    assert job.work.sh(f"export OUTSIDE={tmp_path}; {result['repro']}").status == 1


def test_many_failures_are_one_event(tmp_path):
    many = """
    import calc, pytest
    @pytest.mark.parametrize("n", range(1, 31))
    def test_n(n):
        assert calc.add(0, n) == n
    """
    step = Job(tmp_path, {"calc.py": ADD["calc.py"], "test_n.py": many}, SUBTRACT).run()
    assert (step.status, step.verdicts) == (1, {"test_n[1]": "regression"})
    assert "30 tests failed" in step.gaps and "29 failures not triaged" in step.summary


def test_the_time_limit_blocks(tmp_path):
    step = Job(tmp_path, FLAKY, HARMLESS).run(options=["--time-limit", 0.1])
    assert step.status == 1 and "The time for triage ended" in step.gaps


def test_a_test_that_always_fails_passes_a_pull_request_and_not_the_default_branch(tmp_path):
    job = Job(tmp_path, ADD | SUBTRACT, {"notes.md": "A note.\n"})
    step = job.run()
    assert (step.status, step.verdicts) == (0, {"test_add": "broken"})
    (tmp_path / "event.json").write_text(json.dumps({"repository": {"default_branch": "change"}}))
    step = job.run(
        GITHUB_BASE_REF="", GITHUB_REF="refs/heads/change", GITHUB_EVENT_PATH=str(tmp_path / "event.json")
    )
    assert (step.status, step.verdicts) == (1, {"test_add": "broken"})


ENTRY = {".flakebot-quarantine.toml": '[[quarantine]]\ntest = "test_a.py::test_a"\nuntil = 2999-01-01\n'}
NEVER_AGAIN = {**ADD, "test_a.py": unlucky(0)}


def test_the_quarantine_is_read_from_base(tmp_path):
    step = Job(tmp_path / "base", NEVER_AGAIN | ENTRY, HARMLESS).run()
    assert (step.status, step.verdicts) == (0, {"test_a": "quarantined"})
    step = Job(tmp_path / "head", NEVER_AGAIN, HARMLESS | ENTRY).run(options=["--budget", 3])
    assert step.status == 1


def test_with_no_base_nothing_is_excused(tmp_path):
    job = Job(tmp_path, FLAKY, HARMLESS)
    job.check_out().git("remote", "set-url", "origin", str(tmp_path / "gone"))
    step = job.run()
    assert (step.status, step.verdicts) == (1, {"test_a": "inconclusive"})
    assert "could not be fetched" in step.summary


def step_in(folder, *command, **more):
    return subprocess.Popen([FLAKEBOT, "run", "--", *command], cwd=folder, env=ENVIRON, text=True, **more)


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        (["sh", "-c", "exit 7"], 7, "not in a git repository"),
        (["sh", "-c", "kill -9 $$"], 137, "the command's own"),
        (["no-such-program"], 127, "cannot run no-such-program"),
    ],
)
def test_when_flakebot_cannot_help_the_status_is_the_commands(tmp_path, command, status, said):
    step = step_in(tmp_path, *command, stderr=subprocess.PIPE)
    assert said in step.communicate()[1] and step.returncode == status


def test_a_cancelled_job_ends_the_command_and_triages_nothing(tmp_path):
    waits = "import time; print('ready', flush=True); time.sleep(300)"
    step = step_in(tmp_path, sys.executable, "-c", waits, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert step.stdout.readline() == "ready\n"
    step.terminate()
    assert step.communicate()[1] == "" and step.returncode == 128 + signal.SIGTERM


def test_a_server_that_the_command_leaves_running_is_not_waited_for(tmp_path):
    step = step_in(
        tmp_path,
        "sh",
        "-c",
        "exec 3<&0; cat <&3 & echo started",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    assert step.wait() == 0 and step.stdout.read() == "started\n"
    step.stdin.close()


def test_a_green_run_imports_no_engine(tmp_path):
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "flakebot", "run", "--", "true"],
        cwd=tmp_path, capture_output=True, text=True, check=True,
    )  # fmt: skip
    assert not [name for name in ("flakebot.method", "typer", "rich") if f" {name}" in ran.stderr]
