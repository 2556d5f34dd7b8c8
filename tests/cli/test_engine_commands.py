import os
import signal
import subprocess
import sys
import time

import pytest

from tests.cases.case import TEST
from tests.support.projects import ENVIRON, FLAKEBOT, Project

FILES = {
    "test_it.py": """
    import os
    import pytest

    def test_it():
        assert os.environ.get("MODE") != "strict"

    @pytest.mark.parametrize("name", ["a b", "c::d"])
    def test_names(name):
        assert name != "c::d"

    @pytest.mark.skip(reason="needs a GPU")
    def test_skipped():
        pass
    """
}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project", FILES)


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["triage", "test_it.py::test_ti"], "test_it.py::test_ti; did you mean test_it.py::test_it?"),
        (["soak", "test_absent.py::test_it"], "test_absent.py"),
        (["soak", "test_it.py::test_skipped"], "needs a GPU"),
        (["triage", TEST, "--base", "no-such-ref"], "no-such-ref"),
        (["verify", TEST, "--base", "HEAD"], "no change"),
        (["soak", TEST, "--profile", "quik"], "'quik'"),
        (["soak", TEST, "--python", "/no/python"], "/no/python"),
        (["soak", TEST, "--runs", "0"], "--runs"),
        (["soak", TEST, "--replay", "1.2"], "1.2"),
        (["soak"], "name a test"),
        (["triage", "--junit", "absent.xml"], "absent.xml"),
    ],
)
def test_bad_input_is_named(project, args, named):
    ran = project.flakebot(*args)
    assert ran.status == 2
    assert named in ran.err
    assert "Traceback" not in ran.err


def test_a_folder_that_is_no_repository(tmp_path):
    env = {**ENVIRON, "GIT_CEILING_DIRECTORIES": str(tmp_path.parent)}
    done = subprocess.run([FLAKEBOT, "soak", TEST], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 2
    assert f"{tmp_path} is not in a git repository" in done.stderr


def test_an_interpreter_without_pytest(project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    ran = project.flakebot("triage", TEST, "--python", tmp_path / "bare/bin/python")
    assert ran.status == 2
    assert "bare/bin/python has no pytest" in ran.err


def test_a_profile_from_the_settings_file_as_windows_saves_it(project):
    settings = '\ufeff[profiles.Strict]\r\nruns = 5\r\norder = "Suite"\r\nenv = { MODE = "strict" }\r\n'
    (project.folder / ".flakebot.toml").write_bytes(settings.encode())
    ran = project.flakebot("soak", TEST, "--profile", "strict", "--json")
    assert (ran.status, ran.result["head"]) == (1, {"runs": 5, "failures": 5})


def test_a_wrong_setting_is_named(project):
    project.write({".flakebot.toml": "[profiles.mine]\nrnus = 5\n"})
    ran = project.flakebot("soak", TEST)
    assert ran.status == 2
    assert "profiles.mine.rnus; did you mean runs?" in ran.err


def test_a_name_stands_for_all_its_parameters(project):
    ran = project.flakebot("soak", "./test_it.py::test_names", "--runs", 500, "--until-fail")
    assert ran.status == 1
    assert "test_names[a b]" in ran.out
    assert "0/500" in ran.out
    assert "test_names[c::d]" in ran.out


@pytest.mark.parametrize("source", ["suite", "report"])
def test_with_no_test_named_the_failures_are_triaged(project, tmp_path, source):
    project.sh(f"python -m pytest -p no:cacheprovider --junitxml={tmp_path}/junit.xml")
    report = ["--junit", tmp_path / "junit.xml"] if source == "report" else []
    ran = project.flakebot("triage", "--jobs", 1, "--json", *report, few_trials=True)
    assert (ran.result["test"], ran.result["verdict"]) == ("test_it.py::test_names[c::d]", "broken")
    assert project.sh(ran.result["repro"]).status == 1


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_stopping_flakebot_leaves_no_trial_or_burner_and_ctrl_c_prints_the_counts(tmp_path, how):
    pids = tmp_path / "pids"
    source = f"""
    import os, time

    def test_it():
        with open({str(pids)!r}, "a") as file:
            file.write(f"{{os.getpid()}} ")
        if len(open({str(pids)!r}).read().split()) > 3:
            time.sleep(300)
    """
    project = Project(tmp_path / "project", {"test_it.py": source})
    argv = [FLAKEBOT, "soak", TEST, "--runs", "9999", "--load", "1", "--jobs", "1"]
    env = {**ENVIRON, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(argv, cwd=project.folder, env=env, stdout=subprocess.PIPE, text=True) as soak:
        wait_for(lambda: pids.exists() and len(pids.read_text().split()) > 3)
        started = subprocess.check_output(["pgrep", "-P", str(soak.pid)], text=True) + pids.read_text()
        soak.send_signal(how)
        out = soak.communicate(timeout=60)[0]

    def running(pid):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
        return state.strip()[:1] not in ("", "Z")

    wait_for(lambda: not any(map(running, started.split())))
    if how == signal.SIGINT:
        assert soak.returncode == 130
        assert "0/2" in out or "0/3" in out  # One trial may only have warmed a process up.


def test_triage_loads_nothing_that_only_the_server_needs(project):
    ran = project.flakebot("triage", TEST, "--jobs", 1, env={"PYTHONPROFILEIMPORTTIME": "1"}, few_trials=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.err.splitlines()}
    libraries = "alembic apscheduler dbos fastapi github httpx prometheus_client psycopg sqlalchemy uvicorn"
    assert "flakebot.method.triage" in imported and TEST in ran.out
    assert not imported & {*libraries.split(), "matplotlib", "flakebot.server", "flakebot.store"}


def test_help_loads_neither_the_engine_nor_the_server():
    env = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    imported = subprocess.run(
        [FLAKEBOT, "--help"], env=env, capture_output=True, text=True, check=True
    ).stderr
    assert not [
        name for name in ("flakebot.method", "pydantic", "sqlalchemy", "rich.") if f" {name}" in imported
    ]
